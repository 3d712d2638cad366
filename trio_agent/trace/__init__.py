"""Explain a recorded call, decide it again, and turn it into a test."""

from ._explain import Decision
from ._export import export_scenario
from ._reader import Trace, read_trace
from ._replay import Replay, replay
from ._report import write_report
from ._stage import Unknown

__all__ = [
    "Decision",
    "Replay",
    "Trace",
    "Unknown",
    "export_scenario",
    "read_trace",
    "replay",
    "write_report",
]
