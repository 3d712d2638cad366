"""Places arriving audio on the session's clock."""

import math

from attrs import define

_MAX_AHEAD = 0.25
_MAX_BEHIND = 1.0
_STEADY_LAG = 0.1
_WINDOW = 1.0


@define
class AudioClock:
    """Counts samples, so that jitter changes nothing, and follows real time through gaps."""

    _next: float | None = None
    _last_start: float = 0.0
    _least_lag: float = math.inf
    _window_ends: float = 0.0

    def place(self, duration: float, now: float) -> float:
        """The start time of a frame that has just arrived."""
        latest = max(now - duration, 0.0)
        start = self._next
        if start is None or latest - start > _MAX_BEHIND:
            start, self._least_lag, self._window_ends = latest, math.inf, now + _WINDOW
        elif start - latest > _MAX_AHEAD:
            start = max(latest + _MAX_AHEAD, self._last_start)
        self._least_lag = min(self._least_lag, latest - start)
        if now >= self._window_ends:
            # A lag that no frame of the window made up for is lost audio, not jitter.
            start += self._least_lag if self._least_lag > _STEADY_LAG else 0.0
            self._least_lag, self._window_ends = math.inf, now + _WINDOW
        self._last_start, self._next = start, start + duration
        return start
