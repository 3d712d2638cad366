"""Silero: how likely it is that 32 ms of audio hold speech."""

from pathlib import Path

import numpy as np

from .mel import SAMPLE_RATE
from .onnx import Floats, Network

FRAME = 512
CONTEXT = 64
"""Samples from before each frame. Without them the model silently hears nothing."""


class Silero:
    """Keeps no state: each stream passes its own, so one call can serve many streams."""

    def __init__(self, folder: Path) -> None:
        # The work is too small to gain from being split.
        self._network = Network(folder / "model.onnx", threads=1)
        self._rate = np.array(SAMPLE_RATE, np.int64)

    @staticmethod
    def new_state() -> Floats:
        return np.zeros((2, 128), np.float32)

    def __call__(self, frames: Floats, states: Floats) -> tuple[Floats, Floats]:
        """From (streams, CONTEXT + FRAME) and (streams, 2, 128) to probabilities and new states."""
        inputs = {"input": frames, "state": states.transpose(1, 0, 2), "sr": self._rate}
        probabilities, states = self._network.session.run(None, inputs)
        return probabilities[:, 0], states.transpose(1, 0, 2)
