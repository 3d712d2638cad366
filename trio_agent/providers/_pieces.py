"""Where to cut long speech."""

import numpy as np
from numpy.typing import NDArray

from trio_agent.actors.messages.audio import LISTENING_RATE


def piece_length(samples: NDArray[np.float32], longest: float) -> int:
    """How many samples to take, up to ``longest`` seconds, so as to cut at the quietest moment."""
    limit, step = int(longest * LISTENING_RATE), LISTENING_RATE // 10
    if len(samples) <= limit:
        return len(samples)
    first, last = limit // step // 2, limit // step
    energy = np.square(samples[first * step : last * step]).reshape(-1, step).sum(axis=1)
    return (first + int(energy.argmin())) * step + step // 2
