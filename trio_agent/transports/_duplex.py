"""The buffers between a sound card's thread and the event loop."""

import threading
from collections import deque
from typing import Any

import numpy as np

from trio_agent.actors.messages.audio import Samples

_MOST_SECONDS_QUEUED = 5
_MOST_BLOCKS_CAPTURED = 250


class DuplexBuffer:
    """Both directions are bounded: when one is full, its oldest audio goes."""

    def __init__(self, rate: int) -> None:
        self.glitches = 0
        """How often the card has run dry or overflowed."""
        self._capacity = _MOST_SECONDS_QUEUED * rate * 2
        self._lock = threading.Lock()
        self._queued = bytearray()
        self._captured: deque[tuple[bytes, bytes]] = deque(maxlen=_MOST_BLOCKS_CAPTURED)

    def exchange(self, microphone: Any, speaker: Any, _count: int, _time: Any, fault: Any) -> None:
        """The card's callback. It does no more than copy, so that it is never late."""
        self.glitches += bool(fault)
        size = len(speaker)
        with self._lock:
            played = bytes(self._queued[:size]).ljust(size, b"\0")
            del self._queued[:size]
        speaker[:] = played
        self._captured.append((bytes(microphone), played))

    def queue(self, samples: Samples) -> None:
        with self._lock:
            self._queued += samples.tobytes()
            del self._queued[: -self._capacity]

    def retract(self) -> int:
        """Drop what the card has not taken yet, and return how many samples that was."""
        with self._lock:
            count = len(self._queued) // 2
            self._queued.clear()
        return count

    def take_captured(self) -> tuple[Samples, Samples] | None:
        """The microphone's audio since the last time, and what the speaker was given meanwhile."""
        blocks = [self._captured.popleft() for _ in range(len(self._captured))]
        if not blocks:
            return None
        heard, played = (bytearray().join(side) for side in zip(*blocks, strict=True))
        return np.frombuffer(heard, np.int16), np.frombuffer(played, np.int16)
