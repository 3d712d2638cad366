"""Silero: how likely it is that 32 ms of audio hold speech."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .mel import SAMPLE_RATE
from .onnx import Floats, Network


class Silero:
    """Keeps no state: each stream passes its own, so one call can serve many streams."""

    def __init__(self, folder: Path) -> None:
        # The work is too small to gain from being split.
        self._network = Network(folder / "model.onnx", threads=1)
        self._rate = np.array(SAMPLE_RATE, np.int64)
        self._fresh = np.zeros((2, 128), np.float32)

    def __call__(self, frames: Floats, states: Sequence[Floats | None]) -> tuple[Floats, Floats]:
        """From a row of 64 + 512 samples and a state for each stream, to scores and new states."""
        state = np.array([self._fresh if each is None else each for each in states]).swapaxes(0, 1)
        inputs = {"input": frames, "state": state, "sr": self._rate}
        probabilities, state = self._network.run(inputs)
        return probabilities[:, 0], state.swapaxes(0, 1)
