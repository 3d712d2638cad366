"""Smart Turn: whether the speaker sounds finished."""

from pathlib import Path

import numpy as np

from .mel import SAMPLE_RATE, LogMel
from .onnx import Floats, Network, Stop

_WINDOW = 8 * SAMPLE_RATE


class SmartTurnNetwork:
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        self._network = Network(folder / "model.onnx", threads)
        self._mel = LogMel()

    def __call__(self, samples: Floats, stop: Stop | None = None) -> float:
        """The probability that the turn that ends with these 16 kHz samples is complete."""
        window = np.pad(samples[-_WINDOW:], (max(0, _WINDOW - len(samples)), 0))
        window = (window - window.mean()) / np.sqrt(window.var() + 1e-7)
        return float(self._network.run({"input_features": self._mel(window)}, stop)[0].item())
