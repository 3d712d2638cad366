"""The caller's voice. It is synthesised on the spot, so the package holds no audio."""

import numpy as np

from ..actors.core.channels import CallbackChannel
from ..actors.core.runtime import Runtime
from ..actors.messages.audio import AudioFrame
from ..actors.messages.transcripts import Word
from ..providers.local import PiperTTS

VOICE = "en_US-john-medium"
_MUFFLED_ABOVE_HZ = 450
"""Much lower, and the VAD loses the voice at times. Much higher, and Whisper finds words."""


async def make_clip(words: str | None, runtime: Runtime) -> AudioFrame:
    """The words spoken, or for None a laugh."""
    if words is not None:
        return await _speak(words, runtime, speed=1.0)
    return _laugh(await _speak("Ha ha ha ha ha ha ha ha!", runtime, speed=0.6))


async def _speak(words: str, runtime: Runtime, *, speed: float) -> AudioFrame:
    frames: list[AudioFrame] = []

    async def keep(chunk: AudioFrame | Word) -> None:
        if isinstance(chunk, AudioFrame):
            frames.append(chunk)

    voice = PiperTTS(model=VOICE, speed=speed, variation=0)
    await voice.prepare(runtime)
    await voice.speak(words, CallbackChannel(keep), None)
    return AudioFrame(np.concatenate([each.samples for each in frames]), frames[0].sample_rate)


def _laugh(spoken: AudioFrame) -> AudioFrame:
    """About two seconds, as if through closed lips: plainly a voice, and plainly no word."""
    samples = spoken.to_floats()
    loud = np.flatnonzero(np.abs(samples) > 0.05 * np.abs(samples).max())
    twice = np.tile(samples[loud[0] : loud[-1]], 2)
    hertz = np.fft.rfftfreq(len(twice), 1 / spoken.sample_rate)
    muffled = np.fft.irfft(np.fft.rfft(twice) / (1 + (hertz / _MUFFLED_ABOVE_HZ) ** 6))
    return AudioFrame.from_floats(0.3 * muffled / np.abs(muffled).max(), spoken.sample_rate)
