"""Where a remote player has got to in the audio that it was sent."""

from collections import deque

from attrs import define

MAX_LATENCY = 1.5
"""A client that lies or stalls can delay the conversation by no more than this."""


@define
class _Run:
    """Samples from `first` up to `end` play without a gap, from the time `due` on."""

    first: int
    end: int
    due: float


class Playback:
    """Samples are numbered from the start of the call. One that is taken back keeps its number."""

    def __init__(self, sample_rate: int) -> None:
        self.sent = 0
        self._rate = sample_rate
        self._runs = deque[_Run](maxlen=64)
        self._delays = deque[float](maxlen=3)

    @property
    def latency(self) -> float:
        # A report can be held up on its way, but cannot come early.
        return min(self._delays, default=0.0)

    def add(self, count: int, due: float) -> None:
        last = self._runs[-1] if self._runs else None
        if last and last.end == self.sent and abs(self._due(last, last.end) - due) < 0.002:
            last.end += count
        else:
            self._runs.append(_Run(self.sent, self.sent + count, due))
        self.sent += count

    def report(self, sample: int, now: float) -> None:
        """The client is playing this sample. At a run's first it may be only waiting for it."""
        for run in reversed(self._runs):
            if run.first < sample < run.end:
                self._delays.append(min(max(now - self._due(run, sample), 0.0), MAX_LATENCY))
                return

    def take_back(self, since: float) -> tuple[int, float]:
        """Forget what is due from `since` on. Return its first sample, and its length in time."""
        first, count = self.sent, 0
        for run in reversed(self._runs):
            keep = max(run.first, run.first + round((since - run.due) * self._rate))
            if keep < run.end:
                first, count, run.end = keep, count + run.end - keep, keep
        return first, count / self._rate

    def _due(self, run: _Run, sample: int) -> float:
        return run.due + (sample - run.first) / self._rate
