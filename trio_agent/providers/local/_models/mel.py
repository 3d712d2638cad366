"""The log-mel spectrogram that Whisper and Smart Turn were trained on, and its parts."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16000
_WINDOW = 400
_HOP = 160


class LogMel:
    def __init__(self, bands: int = 80) -> None:
        self._filters = slaney_filters(bands, _WINDOW)
        self._taper = np.hanning(_WINDOW + 1)[:-1].astype(np.float32)

    def __call__(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        """Shaped (1, bands, one frame for each 10 ms)."""
        padded = np.pad(samples, _WINDOW // 2, mode="reflect")
        levels = np.log10(np.maximum(mel_power(padded, self._taper, self._filters), 1e-10))
        levels = np.maximum(levels, levels.max() - 8)
        return np.asarray((levels[None] + 4) / 4, np.float32)


def mel_power(
    padded: NDArray[np.float32], taper: NDArray[np.float32], filters: NDArray[np.float32]
) -> NDArray[np.float32]:
    frames = np.lib.stride_tricks.sliding_window_view(padded, len(taper))[::_HOP][:-1]
    spectrum = np.fft.rfft(frames * taper)
    power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
    # Not `@`: that wakes BLAS threads, which then spin while the model wants the cores.
    return np.asarray(np.einsum("bf,tf->bt", filters, power), np.float32)


def slaney_filters(bands: int, window: int) -> NDArray[np.float32]:
    """Triangles of equal area, evenly spaced below 1 kHz (15 mel) and logarithmically above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))[:, None]
    low, centre, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, SAMPLE_RATE / 2, window // 2 + 1)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return np.asarray(np.maximum(triangles, 0) * 2 / (high - low), np.float32)
