"""Turns whatever audio a client sends into a steady stream of frames."""

from collections.abc import Callable

import numpy as np

from ..actors.messages.audio import AudioFrame

FRAME = 0.04
"""Shorter messages are gathered to this length, as the VAD would gather them anyway."""
GAP = 0.3
"""After this long without audio, the caller counts as silent."""
_EARLY = 2.0
_MAX_GRACE = 1.0


class InboundAudio:
    """Pure: bytes and times go in, and frames come out through `deliver`."""

    def __init__(self, sample_rate: int, deliver: Callable[[AudioFrame], None]) -> None:
        self._rate, self._deliver = sample_rate, deliver
        self._pending = b""
        self._covered: float | None = None
        self._patience = GAP

    def start(self, now: float) -> None:
        self._covered = now
        self.flush(now)

    def push(self, data: bytes, now: float) -> None:
        """Take 16-bit PCM. A sample may be split between two messages."""
        self._pending += data
        # A client that sends long messages leaves long gaps between them.
        self._patience = GAP + min(len(data) / 2 / self._rate, _MAX_GRACE)
        if self._covered is None:
            excess = len(self._pending) // 2 - round(_EARLY * self._rate)
            self._pending = self._pending[max(excess, 0) * 2 :]
        elif len(self._pending) >= int(FRAME * self._rate) * 2:
            self.flush(now)

    def flush(self, now: float) -> None:
        count = len(self._pending) // 2
        if not count or self._covered is None:
            return
        frame = AudioFrame(np.frombuffer(self._pending, "<i2", count), self._rate)
        self._pending = self._pending[count * 2 :]
        self._covered = min(max(self._covered + frame.duration, now), now + _MAX_GRACE)
        self._deliver(frame)

    def fill_gap(self, now: float) -> float:
        """Make up silence if audio has stopped, so that a turn can end. Say when to ask again."""
        assert self._covered is not None
        if now < self._covered + self._patience:
            return self._covered + self._patience
        self.flush(self._covered)
        silence = np.zeros(max(round((now - self._covered) * self._rate), 1), np.int16)
        self._covered, self._patience = now, 2 * FRAME
        self._deliver(AudioFrame(silence, self._rate))
        return now + self._patience
