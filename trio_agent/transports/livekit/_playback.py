"""The agent's audio that has not left yet. The SDK plays its queue, but reports no position."""

from collections.abc import Callable

import numpy as np
import trio

from ...actors.messages.audio import Samples
from ._messages import OUTPUT_RATE

PATH_DELAY = 0.1
"""An estimate of the encoder, the network and the listener's jitter buffer. Rooms report none."""
MAX_QUEUED = 20
"""Seconds. It is also the size of the SDK's queue, so a write never has to wait."""


class Playback:
    """While nobody can hear, audio is held back and the latency grows, so no word counts as heard.

    `write` is given audio for the SDK's queue, or None to empty it.
    """

    def __init__(self, write: Callable[[bytes | None], None]) -> None:
        self._write = write
        self._queued: Samples = np.zeros(0, np.int16)
        self._queued_at = 0.0
        self._due_until = 0.0
        self._is_held = False

    def play(self, samples: Samples) -> None:
        now = self._advance()
        self._due_until = max(self._due_until, now) + len(samples) / OUTPUT_RATE
        self._queued = np.concatenate([self._queued, samples])[-MAX_QUEUED * OUTPUT_RATE :]
        if not self._is_held:
            self._write(samples.tobytes())

    def retract(self) -> float:
        self._advance()
        seconds, self._queued = len(self._queued) / OUTPUT_RATE, self._queued[:0]
        if seconds:
            self._due_until -= seconds
            self._write(None)
        return seconds

    def hold(self, is_held: bool) -> None:
        if is_held != self._is_held:
            self._advance()
            self._is_held = is_held
            self._write(None if is_held else self._queued.tobytes())

    @property
    def latency(self) -> float:
        if not (queued := len(self._queued) / OUTPUT_RATE):
            return PATH_DELAY
        since = trio.current_time() if self._is_held else self._queued_at
        return PATH_DELAY + max(0.0, round(since + queued - self._due_until, 3))

    def _advance(self) -> float:
        now = trio.current_time()
        if not self._is_held:
            self._queued = self._queued[round((now - self._queued_at) * OUTPUT_RATE) :]
        self._queued_at = now
        return now
