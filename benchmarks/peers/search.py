"""Finds the most calls that hold, in a few trials."""

import math
from collections.abc import Callable

CLOSE_ENOUGH = 0.06
_FULL = 0.9
"""The share of the core that the next size is expected to fill."""
_LEAST_STEP = 1.12
_DOUBTFUL = 0.6
"""A size that fails with less of the core in use may have met a stall of the machine."""


def find_limit(
    run: Callable[[int], dict],
    first: int,
    *,
    most_trials: int,
    most_calls: int,
    has_time: Callable[[], bool] = lambda: True,
) -> dict:
    """`held` is the largest size that was seen to hold, and `failed` the least above it, if any."""
    trials: list[dict] = []
    best, failed, retried = None, None, False
    size = min(first, most_calls)
    while size and len(trials) < most_trials + retried and (not trials or has_time()):
        trials.append(trial := run(size))
        if trial["holds"]:
            best = trial
        elif not retried and (trial.get("cpu_share") or 1) < _DOUBTFUL:
            retried = True
            continue
        else:
            failed = size
        size = _next_size(best, failed, most_calls)
    return {"held": best["calls"] if best else 0, "failed": failed, "trials": trials}


def _next_size(best: dict | None, failed: int | None, most_calls: int) -> int | None:
    held = best["calls"] if best else 0
    if failed is not None:
        return (held + failed) // 2 if failed - held > max(1, CLOSE_ENOUGH * held) else None
    predicted = min(held * _FULL / best["cpu_share"], 4 * held)
    size = min(math.ceil(max(predicted, held * _LEAST_STEP)), most_calls)
    return size if size > held else None
