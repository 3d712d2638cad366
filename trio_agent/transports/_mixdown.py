"""From a recording's channels to one, at a level that a VAD can hear. Levels are in dBFS."""

from collections.abc import Iterable

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

_WINDOWS_PER_SECOND = 50
_SILENCE = -120
_LOUDEST = 200
_SHORTEST_WORD = 6
"""In windows. The voice's level is the loudest that lasts this long, so a click does not count."""
_QUIET_VOICE = -30
_WANTED_VOICE = -20
_LOUDEST_NOISE = -40
_LEAST_CONTRAST = 10
_MOST_GAIN = 30


@frozen(eq=False)
class Mixdown:
    weights: NDArray[np.float32]
    offset: float

    def apply(self, block: NDArray[np.float32]) -> NDArray[np.float32]:
        mono: NDArray[np.float32] = np.einsum("fc,c->f", block, self.weights)
        return mono - np.float32(self.offset)


def plan_mixdown(blocks: Iterable[NDArray[np.float32]], rate: int, channels: int) -> Mixdown:
    """Survey a whole recording, in constant memory."""
    count, sums, products = 0, np.zeros(channels), np.zeros((channels, channels))
    histogram = np.zeros(_LOUDEST - _SILENCE + 1, np.int64)
    for block in blocks:
        by_channel = np.ascontiguousarray(block.T, np.float64)
        count += len(block)
        sums += by_channel.sum(axis=1)
        products += np.einsum("af,bf->ab", by_channel, by_channel)
        levels = _window_levels(by_channel, rate // _WINDOWS_PER_SECOND)
        histogram += np.bincount(levels - _SILENCE, minlength=len(histogram))
    means = sums / count
    gain = _gain(histogram)
    weights = _weights(products / count - np.outer(means, means)) * 10 ** (gain / 20)
    # A constant offset would be raised along with the voice.
    return Mixdown(weights.astype(np.float32), float(means @ weights) if gain else 0.0)


def _window_levels(by_channel: NDArray[np.float64], window: int) -> NDArray[np.int64]:
    channels, windows = len(by_channel), by_channel.shape[1] // window
    power = by_channel[:, : windows * window].reshape(channels, windows, window).var(axis=2)
    levels = 10 * np.log10(power.max(axis=0) + 1e-20)
    return np.asarray(np.clip(np.round(levels), _SILENCE, _LOUDEST), np.int64)


def _weights(covariance: NDArray[np.float64]) -> NDArray[np.float64]:
    """Add all channels, in phase with the loudest one, and come out as loud as it is."""
    loudest = int(covariance.diagonal().argmax())
    opposed = covariance[loudest] < -0.1 * np.abs(covariance.diagonal())
    signs = np.where(opposed, -1.0, 1.0)
    power, wanted = signs @ covariance @ signs, covariance[loudest, loudest]
    scale = float(np.sqrt(wanted / power)) if power > wanted > 0 else 1.0
    return signs * scale


def _gain(histogram: NDArray[np.int64]) -> int:
    # Digital silence is left out: it says nothing of the noise in the rest.
    at_or_below = np.cumsum(histogram[1:])
    windows = int(at_or_below[-1])
    if windows < _SHORTEST_WORD:
        return 0

    def level(rank: int) -> int:
        return _SILENCE + 1 + int(np.searchsorted(at_or_below, rank, side="right"))

    voice = level(windows - _SHORTEST_WORD)
    if voice > 0:
        # Floats that were saved on an integer's scale.
        return _WANTED_VOICE - voice
    is_one_word_in_silence = windows < _WINDOWS_PER_SECOND and histogram[0] > windows
    noise = _SILENCE if is_one_word_in_silence else level(windows // 10)
    if voice >= _QUIET_VOICE or voice - noise < _LEAST_CONTRAST:
        return 0
    return max(0, min(_WANTED_VOICE - voice, _LOUDEST_NOISE - noise, _MOST_GAIN))
