"""Fades, so that no change of volume clicks."""

import numpy as np
from attrs import frozen

from ..messages.audio import Samples

FADE = 0.005
DUCK_FADE = 0.02


@frozen
class Ramp:
    """The volume at each sample index, so that audio which is taken back can be sent again."""

    start: int = 0
    length: int = 0
    before: float = 1.0
    after: float = 1.0

    def at(self, index: int) -> float:
        if index >= self.start + self.length:
            return self.after
        progress = max(index - self.start, 0) / max(self.length, 1)
        return self.before + (self.after - self.before) * progress

    def towards(self, volume: float, index: int, length: int) -> "Ramp":
        return Ramp(index, length, self.at(index), volume)

    def apply(self, samples: Samples, index: int) -> Samples:
        if index >= self.start + self.length:
            return samples if self.after == 1.0 else (samples * self.after).astype(np.int16)
        indices = np.arange(index, index + len(samples))
        edges = [self.start, self.start + self.length]
        return (samples * np.interp(indices, edges, [self.before, self.after])).astype(np.int16)
