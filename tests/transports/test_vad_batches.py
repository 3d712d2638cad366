import numpy as np
import pytest
import trio

from trio_agent import AudioFrame, SpeechEnded, SpeechStarted, open_runtime
from trio_agent.actors.core.channels import CallbackChannel
from trio_agent.actors.core.runtime import CallContext
from trio_agent.providers.energy import EnergyVAD


async def call(runtime, number, found):
    """Sound from 0.4 s to 0.8 s, a gap in the stream, and the same again."""
    sender, audio = trio.open_memory_channel(100)
    began = trio.current_time()

    async def note(event):
        found.append((event, trio.current_time() - began))

    async with (
        EnergyVAD(min_silence=0.2).open(CallContext(runtime, str(number), [])) as vad,
        trio.open_nursery() as nursery,
        sender,
    ):
        nursery.start_soon(vad.detect, audio, CallbackChannel(note))
        for step in (*range(30), *range(50, 80)):
            await trio.sleep_until(began + (step + 1) * 0.04)
            level = 5000 * (10 <= step % 50 < 20)
            sender.send_nowait(AudioFrame(np.full(640, level, np.int16), 16000, step * 0.04))


@pytest.mark.parametrize(("calls", "delay"), [(7, 0), (8, 0.02), (32, 0.04)])
async def test_a_batch_gets_the_same_events_a_bounded_time_later(calls, delay, autojump_clock):
    alone, together = [], [[] for _ in range(calls)]
    async with open_runtime() as runtime:
        await call(runtime, 0, alone)
        async with trio.open_nursery() as nursery:
            for number, found in enumerate(together):
                await trio.sleep(0.003)
                nursery.start_soon(call, runtime, number, found)
    assert [type(event) for event, _ in alone].count(SpeechEnded) == 2
    assert alone[0] == (SpeechStarted(0.4), pytest.approx(0.48))
    lags = []
    for found in together:
        assert [event for event, _ in found] == [event for event, _ in alone]
        lags += [late - due for (_, late), (_, due) in zip(found, alone, strict=True)]
    assert delay / 2 - 1e-6 <= max(lags) <= delay + 1e-6
