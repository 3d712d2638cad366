"""Turns the bytes that a client sends into frames, and counts how far ahead of time it is.

Gaps, bursts and drift are the mic's business, as on every transport.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from ...actors.messages.audio import AudioFrame
from ...actors.messages.caller import CallerInput

_FRAME = 0.04
_DRIFT = 1.02
_LONGEST_STALL = 30.0
"""So much audio may come in one burst after a gap, without counting as too fast."""
_KEPT_BEFORE_ANSWER = 10.0


class Inbound:
    """Pure: bytes and times go in, and the caller's input comes out through `deliver`, in order."""

    def __init__(self, sample_rate: int, deliver: Callable[[CallerInput], None]) -> None:
        self._rate, self._deliver = sample_rate, deliver
        self._least_bytes = int(_FRAME * sample_rate) * 2
        self._partial = b""
        self._early = deque[CallerInput]()
        self._early_seconds = 0.0
        self._counted_at: float | None = None
        self.ahead = 0.0
        """Seconds of audio that came faster than real time."""

    @property
    def waiting(self) -> int:
        return len(self._early)

    def start(self, now: float) -> None:
        self._counted_at = now
        while self._early:
            self._deliver(self._early.popleft())

    def push(self, data: bytes, now: float) -> None:
        """Take 16-bit PCM. A sample may be split between two messages."""
        self._partial += data
        if len(self._partial) >= self._least_bytes:
            self._cut_frame(now)

    def push_control(self, item: CallerInput, now: float) -> None:
        self._cut_frame(now)
        (self._early.append if self._counted_at is None else self._deliver)(item)

    def _cut_frame(self, now: float) -> None:
        if not (count := len(self._partial) // 2):
            return
        frame = AudioFrame(np.frombuffer(self._partial, "<i2", count), self._rate)
        self._partial = self._partial[count * 2 :]
        if self._counted_at is None:
            return self._keep(frame)
        earned = (now - self._counted_at) * _DRIFT
        self.ahead = max(self.ahead - earned, -_LONGEST_STALL) + count / self._rate
        self._counted_at = now
        self._deliver(frame)

    def _keep(self, frame: AudioFrame) -> None:
        kept = int(_KEPT_BEFORE_ANSWER * self._rate)
        self._early.append(frame := AudioFrame(frame.samples[-kept:], self._rate))
        self._early_seconds += frame.duration
        while self._early_seconds > _KEPT_BEFORE_ANSWER + _FRAME:
            oldest = next(each for each in self._early if isinstance(each, AudioFrame))
            self._early.remove(oldest)
            self._early_seconds -= oldest.duration
