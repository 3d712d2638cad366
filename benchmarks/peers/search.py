"""Finds the most calls that hold, in a few trials. Several searches can take turns."""

import math

CLOSE_ENOUGH = 0.06
_FULL = 0.9
"""The share of the core that the next size is expected to fill."""
_LEAST_STEP = 1.12
_DOUBTFUL = 0.6
"""A size that fails with less of the core in use may have met a stall of the machine."""


class Search:
    """Run a trial of `size` calls and `note` it, until `size` is None."""

    def __init__(self, first: int, *, most_trials: int, most_calls: int) -> None:
        self.size: int | None = min(first, most_calls)
        self._most_trials, self._most_calls = most_trials, most_calls
        self._trials: list[dict] = []
        self._best: dict | None = None
        self._failed: int | None = None
        self._retried = False

    def note(self, trial: dict) -> None:
        self._trials.append(trial)
        if trial["holds"]:
            self._best = trial
        elif not self._retried and (trial.get("cpu_share") or 1) < _DOUBTFUL:
            self._retried = True
            return
        else:
            self._failed = self.size
        # A search that has found nothing yet goes on: a limit of zero would say nothing.
        is_over = self._best and len(self._trials) >= self._most_trials + self._retried
        self.size = None if is_over else self._next_size() or None

    def result(self) -> dict:
        """`held` is the largest size that was seen to hold, and `failed` the least above it."""
        held = self._best["calls"] if self._best else 0
        return {"held": held, "failed": self._failed, "trials": self._trials}

    def _next_size(self) -> int | None:
        best, failed = self._best, self._failed
        held = best["calls"] if best else 0
        if failed is None:
            predicted = min(held * _FULL / best["cpu_share"], 4 * held)
            size = min(math.ceil(max(predicted, held * _LEAST_STEP)), self._most_calls)
            return size if size > held else None
        if not best and len(self._trials) <= 2 + self._retried:
            # The first size is often the last round's limit, and then the new one is near it.
            return int(failed / _LEAST_STEP)
        return (held + failed) // 2 if failed - held > max(1, CLOSE_ENOUGH * held) else None
