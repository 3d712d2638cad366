"""What both agents of the room benchmark share. It is imported in both environments."""

import numpy as np
import workload as w


class Finals:
    """Like a hosted STT, it gives a final transcript 0.2 s after the caller's last word."""

    def __init__(self) -> None:
        self._spoken = self._quiet = 0.0

    def is_due(self, samples: np.ndarray, rate: int) -> bool:
        if np.abs(samples).max(initial=0) > 4 * w.LOUD * 32768:
            self._spoken, self._quiet = self._spoken + len(samples) / rate + self._quiet, 0.0
        elif self._spoken:
            self._quiet += len(samples) / rate
        if self._quiet < w.TRANSCRIPT_AFTER * w.FRAME:
            return False
        # A pause inside the sentence is not its end.
        is_whole = self._spoken > 0.8 * w.TALK * w.FRAME
        if is_whole or self._quiet > 1:
            self._spoken = self._quiet = 0.0
        return is_whole
