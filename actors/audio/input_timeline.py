"""Places the caller's audio on the session's clock, through stalls, gaps and a drifting sender.

Late audio is not silence. When frames stop, the timeline waits for them. If they then come faster
than real time they were held up, and take their true place. Only what never comes becomes silence.
"""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from ..messages.audio import AudioFrame

_OVERDUE = 0.15
"""Past this, beyond the sender's own frame length, audio is late rather than jittery."""
_MOST_AHEAD = 0.25
_LITTLE_AHEAD = 0.06
_STEADY_LAG = 0.05
_LAG_WINDOW = 1.0
_CATCHING_UP = 0.25
"""A sender that has gained nothing on the clock for this long has no more late audio."""
_GAIN = 0.02
_LONGEST_SILENCE = 3.0
"""Enough for any VAD or STT to end a turn. The rest of a gap has no frames."""
_DELIBERATE_GAP = 1.0
_UNBROKEN = 20.0
"""A sender that left a gap on purpose is expected to again, until it has left none for so long."""
_RECORDED = 0.5
"""Audio that comes this far ahead is a recording, so when it stops it has ended."""
_STEP = 0.04
_LONGEST_FRAME = 0.1
_MOST_AT_ONCE = 4.0
"""Seconds of audio in one step, which every listener's channel can hold."""
_KEPT_PAUSE = 1.0


class _Pauses:
    """Finds audio that can be left out: the line's own noise, from a second into a pause."""

    _LEAST_NOISE = 100.0
    _NOISE_DOUBLES_IN = 1.0

    def __init__(self) -> None:
        self._noise, self._length = self._LEAST_NOISE, 0.0

    def can_skip(self, frame: AudioFrame) -> bool:
        level = math.sqrt(np.square(frame.samples, dtype=np.float32).mean())
        risen = self._noise * 2 ** (frame.duration / self._NOISE_DOUBLES_IN)
        self._noise = max(min(level, risen), self._LEAST_NOISE)
        self._length = self._length + frame.duration if level <= 2 * self._noise else 0.0
        return self._length > _KEPT_PAUSE

    def reset(self) -> None:
        self._length = 0.0


class InputTimeline:
    """Pure: frames and times go in, and frames come out through `deliver`, with their starts.

    No two overlap, and none ends more than a quarter of a second ahead of the clock.
    """

    def __init__(self, deliver: Callable[[AudioFrame, float], None], stall_timeout: float) -> None:
        self._deliver, self._stall_timeout = deliver, stall_timeout
        self._queue = deque[AudioFrame]()
        self.queued = 0.0
        self._rate = 0
        self._end = self._arrived_at = self._flows_since = self._frame_length = 0.0
        self._silence = 0.0
        """How much has been put in since the last frame."""
        self._gained_at: float | None = None
        """Set while frames are held after a gap, to see whether they are late or new."""
        self._least_lag, self._window_ends = math.inf, 0.0
        self._leaves_gaps_until = -math.inf
        self._pauses = _Pauses()
        self._is_live = True

    def late_since(self, now: float) -> float | None:
        """While audio is overdue and may yet come, the time up to which the caller was heard."""
        is_awaited = self._rate and not self._silence
        return self._end if is_awaited and self._is_overdue(now) else None

    @property
    def has_given_up(self) -> bool:
        return bool(self._silence)

    def _is_overdue(self, now: float) -> bool:
        return now >= self._end + self._frame_length + _OVERDUE

    def note(self, frame: AudioFrame, now: float) -> None:
        """Follow a transport that keeps its own time. Its frames need no placing."""
        self._end = frame.end
        self._arrive(frame, now)

    def _arrive(self, frame: AudioFrame, now: float) -> None:
        self._rate, self._frame_length = frame.sample_rate, min(frame.duration, 1.0)
        self._arrived_at, self._silence = now, 0.0

    def push(self, frame: AudioFrame, now: float) -> None:
        duration = frame.duration
        if not self._rate:
            self._end = max(now - duration, 0.0)
        lag = now - self._end - self.queued - duration
        was_filled, was_empty = bool(self._silence), not self._queue
        if now - self._arrived_at > self._frame_length + _OVERDUE:
            self._flows_since = now
        self._arrive(frame, now)
        self._is_live = -lag < _RECORDED and duration <= 2 * _RECORDED
        if was_empty and -_LITTLE_AHEAD <= lag < _OVERDUE:
            self._follow_lag(lag, now)
            self._pauses.reset()
            return self._pass_on(frame)
        self._enqueue(frame)
        if self._gained_at is not None:
            if lag < self._least_lag - _GAIN:
                self._least_lag, self._gained_at = lag, now
        elif not was_empty:
            return None
        elif was_filled and now < self._leaves_gaps_until:
            self._close_gap(now)
        elif lag >= _OVERDUE:
            self._least_lag, self._gained_at = lag, now
        return self._release(now)

    def poll(self, now: float) -> float:
        """Deliver what is due. Returns when to call again, unless a frame comes first."""
        if self._queue:
            self._release(now)
        if self._queue:
            return now + _STEP
        if not self._rate or self._silence >= _LONGEST_SILENCE:
            return math.inf
        if not self._silence and not self._is_overdue(now):
            return self._end + self._frame_length + _OVERDUE
        may_be_stalled = self._is_live and now >= self._leaves_gaps_until
        patience = self._stall_timeout if may_be_stalled else 0.0
        if not self._silence and now < self._arrived_at + patience:
            return self._arrived_at + patience
        self._fill(now)
        return now + 2 * _STEP

    def expect_no_more(self) -> None:
        self._leaves_gaps_until = math.inf

    def flush(self) -> None:
        """The input is over, so nothing is worth holding."""
        while self._queue:
            self._pass_on(self._queue.popleft())
        self.queued, self._gained_at = 0.0, None

    def _enqueue(self, frame: AudioFrame) -> None:
        step = int(_LONGEST_FRAME * frame.sample_rate)
        for at in range(0, len(frame.samples), step):
            self._queue.append(AudioFrame(frame.samples[at : at + step], frame.sample_rate))
        self.queued += frame.duration

    def _follow_lag(self, lag: float, now: float) -> None:
        """A lag that no frame of a whole second made up for is lost audio, or a slow clock."""
        self._least_lag = min(self._least_lag, lag)
        if now >= self._window_ends:
            if self._least_lag > _STEADY_LAG:
                self._end += self._least_lag
            self._least_lag, self._window_ends = math.inf, now + _LAG_WINDOW

    def _release(self, now: float) -> None:
        if self._gained_at is not None:
            if now - self._end - self.queued < _STEADY_LAG:
                self._leaves_gaps_until = -math.inf
            elif self._may_catch_up(self._gained_at, now):
                return
            else:
                self._close_gap(self._arrived_at)
            self._gained_at, self._least_lag = None, math.inf
            self._window_ends = now + _LAG_WINDOW
        limit = min(self._end + _MOST_AT_ONCE, now + _MOST_AHEAD)
        while self._queue and self._end + self._queue[0].duration <= limit:
            is_ahead = self._end + self.queued > now + _LITTLE_AHEAD
            frame = self._queue.popleft()
            self.queued = self.queued - frame.duration if self._queue else 0.0
            if not (is_ahead and self._pauses.can_skip(frame)):
                self._pass_on(frame)

    def _may_catch_up(self, gained_at: float, now: float) -> bool:
        """A burst may itself stall, so only a steady flow with no gain shows that it is over."""
        steady_for = self._arrived_at - max(gained_at, self._flows_since)
        return steady_for < _CATCHING_UP and now < gained_at + self._stall_timeout

    def _close_gap(self, now: float) -> None:
        """The queue holds new audio, which ends now. What is missing before it will never come."""
        start = now - self.queued
        if start - self._end >= _DELIBERATE_GAP or now < self._leaves_gaps_until:
            self._leaves_gaps_until = now + _UNBROKEN
        self._fill(start)
        self._end, self._silence = max(self._end, start), 0.0

    def _fill(self, until: float) -> None:
        length = min(until - self._end, _LONGEST_SILENCE - self._silence)
        self._silence = _LONGEST_SILENCE if length < until - self._end else self._silence + length
        step = int(_LONGEST_FRAME * self._rate)
        samples = np.zeros(max(round(length * self._rate), 0), np.int16)
        for at in range(0, len(samples), step):
            self._pass_on(AudioFrame(samples[at : at + step], self._rate))

    def _pass_on(self, frame: AudioFrame) -> None:
        start = self._end
        self._end += frame.duration
        self._deliver(frame, start)
