"""Explain a recorded call, decide it again, and turn it into a test."""

from ._explain import Decision
from ._reader import Trace, read_trace
from ._replay import Replay, replay
from ._stage import Unknown

__all__ = ["Decision", "Replay", "Trace", "Unknown", "read_trace", "replay"]
