"""What trials need on disk: our Silero model, and speech for the caller, made with Piper."""

from pathlib import Path

import numpy as np
import soxr
import trio
import workload as w

from trio_agent import AudioFrame, open_runtime


async def _speak() -> AudioFrame:
    from trio_agent.providers.local import PiperTTS

    piper = PiperTTS(variation=0)
    send, receive = trio.open_memory_channel(1000)
    async with open_runtime() as runtime, send:
        await piper.prepare(runtime)
        await piper.speak(w.QUESTION, send, None)
    frames = [each async for each in receive if isinstance(each, AudioFrame)]
    return AudioFrame(np.concatenate([each.samples for each in frames]), frames[0].sample_rate)


async def _fetch_silero() -> None:
    from trio_agent.providers.local import SileroVAD

    async with open_runtime() as runtime:
        await SileroVAD().prepare(runtime)


def ensure_silero() -> None:
    """Trials run offline, so our model must be in its store before them."""
    trio.run(_fetch_silero)


def ensure_voice(path: Path = w.VOICE) -> None:
    """Trim the sentence and stretch it to exactly 2 s, so that it is loud at both ends."""
    if path.exists():
        return
    samples = trio.run(_speak).to_floats()
    loud = np.flatnonzero(np.abs(samples) > 0.2 * np.abs(samples).max())
    samples, length = samples[loud[0] : loud[-1]], w.TALK * w.FRAME_SAMPLES
    samples = np.resize(soxr.resample(samples, len(samples), length), length)
    samples *= 0.7 / np.abs(samples).max()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(AudioFrame.from_floats(samples, w.RATE_IN).samples.astype("<i2").tobytes())


if __name__ == "__main__":
    ensure_voice()
    ensure_silero()
