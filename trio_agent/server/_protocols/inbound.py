"""Turns whatever a client sends into a stream that keeps pace with the clock.

The session times audio as it arrives. So a gap is filled with silence, and a burst is let through
at the speed of speech. When the burst was only held up, its quiet parts are left out to catch up.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from ...actors.messages.audio import AudioFrame
from ...actors.messages.caller import CallerInput

GAP = 0.3
"""After this long without audio, the caller counts as silent."""
_FRAME, _LONGEST_FRAME = 0.04, 0.1
_JITTER = 0.2
"""How far the stream may be from the clock, either way."""
_DRIFT = 0.02
_MAX_OWED = 10.0
_QUIET, _NOISY = 500, 2500


class Inbound:
    """Pure: bytes and times go in, and the caller's input comes out through `deliver`, in order."""

    def __init__(self, sample_rate: int, deliver: Callable[[CallerInput], None]) -> None:
        self._rate, self._deliver = sample_rate, deliver
        self._partial = b""
        self._queue = deque[CallerInput]()
        self._queued = 0.0
        self._started = False
        self._covered = self._fed_at = 0.0
        self._patience = GAP
        self._owed = 0.0
        """Seconds by which the client's audio is late through no fault of its own."""
        self._noise = 0
        """The least recent peak. It rises slowly, so that soft speech does not pass for noise."""

    @property
    def ahead(self) -> float:
        """Seconds of audio that came faster than real time, and still wait."""
        return self._queued - self._owed if self._started else 0.0

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def start(self, now: float) -> None:
        self._started, self._covered, self._fed_at, self._owed = True, now, now, self._queued
        self._release(now)

    def push(self, data: bytes, now: float) -> None:
        """Take 16-bit PCM. A sample may be split between two messages."""
        self._partial += data
        # A client that sends long messages leaves long gaps between them.
        self._patience = GAP + min(len(data) / 2 / self._rate, 1.0)
        if len(self._partial) >= int(_FRAME * self._rate) * 2:
            self._cut_frames()
            self._release(now)

    def push_control(self, item: CallerInput, now: float) -> None:
        self._cut_frames()
        self._queue.append(item)
        self._release(now)

    def poll(self, now: float) -> float:
        """Deliver what is due, or silence if audio has stopped. Return when to call again."""
        stopped_at = max(self._covered, self._fed_at)
        if not self._queue and now >= stopped_at + self._patience:
            self._cut_frames()
            self._release(stopped_at)
            self._fill_gap(now)
        self._release(now)
        return now + _FRAME if self._queue else max(self._covered, self._fed_at) + self._patience

    def _fill_gap(self, now: float) -> None:
        length = now - self._covered
        self._deliver(AudioFrame(np.zeros(round(length * self._rate), np.int16), self._rate))
        self._owed = min(self._owed + length, _MAX_OWED)
        self._covered, self._patience = now, 2 * _FRAME

    def _cut_frames(self) -> None:
        samples = np.frombuffer(self._partial, "<i2", len(self._partial) // 2)
        self._partial = self._partial[len(samples) * 2 :]
        step = int(_LONGEST_FRAME * self._rate)
        for at in range(0, len(samples), step):
            self._queue.append(AudioFrame(samples[at : at + step], self._rate))
        self._queued += len(samples) / self._rate

    def _release(self, now: float) -> None:
        if not self._started:
            return self._forget_oldest()
        while self._queue:
            item = self._queue[0]
            if not isinstance(item, AudioFrame):
                self._deliver(item)
            elif self._covered + item.duration <= now + _JITTER:
                self._pass_on(item, now)
            elif self._owed >= item.duration and self._is_quiet(item):
                self._owed -= item.duration
                self._queued -= item.duration
            else:
                return None
            self._queue.popleft()
        return None

    def _pass_on(self, frame: AudioFrame, now: float) -> None:
        end = self._covered + frame.duration
        self._covered, self._fed_at = max(end, now - _JITTER), now
        self._owed = min(self._owed + self._covered - end + _DRIFT * frame.duration, _MAX_OWED)
        self._queued -= frame.duration
        self._deliver(frame)

    def _is_quiet(self, frame: AudioFrame) -> bool:
        peak = max(int(frame.samples.max()), -int(frame.samples.min()))
        self._noise = min(self._noise + 5, peak, _NOISY)
        return peak <= min(max(2 * self._noise, _QUIET), _NOISY)

    def _forget_oldest(self) -> None:
        while self._queued > _MAX_OWED + _FRAME:
            oldest = next(each for each in self._queue if isinstance(each, AudioFrame))
            self._queue.remove(oldest)
            self._queued -= oldest.duration
