"""Explain a recorded call, decide it again, and turn it into a test."""

from ._explain import Decision
from ._export.scenario import export_scenario
from ._reader import Trace, read_trace
from ._replay.compare import Replay, replay
from ._replay.context import Unknown
from ._report.call_page import write_report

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
