"""Uses `LocalAudio` on a virtual device and prints what happened: use_device.py CASE."""

import json
import os
import signal
import sys
from contextlib import asynccontextmanager

import numpy as np
import trio

from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.transports import LocalAudio


@asynccontextmanager
async def opened(**settings):
    async with (
        open_runtime() as runtime,
        LocalAudio(**settings).open(CallContext(runtime, "test", [])) as audio,
    ):
        yield audio


async def listen(audio, seconds):
    heard = np.zeros(0)
    while len(heard) < seconds * audio.sample_rate:
        heard = np.append(heard, (await audio.receive()).samples)
    return heard


async def retract():
    async with opened(echo_cancellation=False) as audio:
        rate = audio.sample_rate
        await listen(audio, 0.5)
        # A ramp, so that the last sample to be heard tells how many were played.
        audio.play(AudioFrame((np.arange(4 * rate) // 8).astype(np.int16), rate))
        before = await listen(audio, 0.5)
        unplayed = audio.retract(seamless=True)
        loudest = max(before.max(), (await listen(audio, 1.5)).max())
        return {"played": 4 - unplayed, "heard": loudest * 8 / rate}


async def unplug():
    async with opened() as audio:
        await listen(audio, 0.2)
        os.kill(int(os.environ["ROOM_PID"]), signal.SIGKILL)
        while isinstance(item := await audio.receive(), AudioFrame):
            pass
        return item.reason


async def choose(device=None):
    try:
        return LocalAudio(input_device=device).sample_rate
    except ConfigError as error:
        return str(error)


if __name__ == "__main__":
    case = {"retract": retract, "unplug": unplug, "choose": choose}[sys.argv[1]]
    print(json.dumps(trio.run(case, *sys.argv[2:])))
