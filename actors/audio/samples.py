"""Checks the audio that providers and users give us to play."""

import numpy as np

from ..errors import ProviderError
from ..messages.audio import AudioFrame, Samples
from .resample import Resampler

_LOUDEST_FLOAT = 8.0
"""A model's output can overshoot 1 a little. Far more means that it has another scale."""


def playable(frame: object) -> AudioFrame:
    """`frame` with 16-bit samples. Floats between -1 and 1 are converted."""
    if not isinstance(frame, AudioFrame):
        raise _refusal(f"an AudioFrame, not {type(frame).__name__}")
    samples, rate = frame.samples, frame.sample_rate
    if not isinstance(samples, np.ndarray):
        raise _refusal(f"a numpy array of samples, not {type(samples).__name__}")
    if not rate > 0:
        raise _refusal(f"at a positive sample rate, not {rate}")
    if samples.ndim == 1 and samples.dtype == np.int16:
        return frame
    if samples.size not in samples.shape:
        raise _refusal(f"mono, not of shape {samples.shape}")
    flat = samples.reshape(-1)
    if flat.dtype == np.int16:
        return AudioFrame(flat, rate, frame.start)
    if flat.dtype.kind != "f":
        raise _refusal(f"int16 or floats, not {flat.dtype}")
    if not (peak := np.abs(flat).max(initial=0)) <= _LOUDEST_FLOAT:
        raise _refusal(f"between -1 and 1 if it is floats, not {peak:g}")
    return AudioFrame.from_floats(flat.astype(np.float32), rate, frame.start)


def _refusal(rule: str) -> ProviderError:
    return ProviderError(f"audio must be {rule}", retryable=False)


def at_rate(frame: AudioFrame, rate: int) -> Samples:
    resampler = Resampler(rate)
    return np.concatenate([resampler.push(playable(frame)), resampler.flush()])
