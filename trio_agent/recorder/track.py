"""One side of a call, laid out on the session's clock."""

from collections import deque

import numpy as np

from trio_agent.actors.audio.resample import Resampler
from trio_agent.actors.messages.audio import AudioFrame, Samples

_JOIN_TOLERANCE = 0.001
"""A frame that starts this close to the end of the last one continues it."""


class Track:
    """Holds audio until it is read. Gaps are silence, and audio that comes too late is lost."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._pieces: deque[tuple[int, Samples]] = deque()
        self._resampler = Resampler(rate)
        # A run is a series of contiguous frames. Its samples are counted, never placed by time.
        self._run_rate: int | None = None
        self._run_end = 0.0
        self._next_sample = 0

    def add(self, frame: AudioFrame) -> None:
        if (
            frame.sample_rate != self._run_rate
            or abs(frame.start - self._run_end) > _JOIN_TOLERANCE
        ):
            self.end_run()
            self._run_rate, self._run_end = frame.sample_rate, frame.start
            self._next_sample = round(frame.start * self._rate)
        self._run_end += frame.duration
        self._append(self._resampler.push(frame))

    def end_run(self) -> None:
        """Get the last few milliseconds out of the resampler."""
        self._append(self._resampler.flush())
        self._resampler, self._run_rate = Resampler(self._rate), None

    def retract(self, since: float) -> None:
        self.end_run()
        cut = round(since * self._rate)
        self._pieces = deque((at, held[: cut - at]) for at, held in self._pieces if at < cut)

    def read(self, start: int, end: int) -> Samples:
        """The samples from `start` to `end`. Everything before `end` is then forgotten."""
        if self._run_rate is not None and self._next_sample < end:
            self.end_run()
        block = np.zeros(end - start, np.int16)
        for at, held in self._pieces:
            first, last = max(at, start), min(at + len(held), end)
            if first < last:
                block[first - start : last - start] = held[first - at : last - at]
        self._pieces = deque((at, held) for at, held in self._pieces if at + len(held) > end)
        return block

    def _append(self, samples: Samples) -> None:
        if len(samples):
            self._pieces.append((self._next_sample, samples))
            self._next_sample += len(samples)
