"""The files in `released/` were written by the first release. Never record them again.

`demo` is the demo's call, with real models on a loaded machine. The others are simulated.
"""

from pathlib import Path

import pytest

from trio_agent.cli import main
from trio_agent.trace import read_trace, replay, write_report

RELEASED = Path(__file__).with_name("released")
CALLS = {
    "busy": ({"pause", "resume", "cut", "handoff"}, "Billing here."),
    "demo": ({"pause", "resume", "cut"}, "cut off"),
    "faults": ({"turn", "finish"}, "scripted fault"),
    "handoff": ({"tool", "handoff"}, "Goodbye."),
    "private": ({"pause", "resume", "cut", "drop"}, "recorded privately"),
    "private_midway": ({"pause", "cut"}, "recorded privately"),
    "task": ({"tool", "handoff"}, "Shall I pay?"),
    "tools": ({"tool", "finish"}, "The stock list is down."),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_released_trace_opens_reports_and_replays(name, tmp_path):
    kinds, on_the_page = CALLS[name]
    trace = read_trace(RELEASED / f"{name}.jsonl")
    assert on_the_page in write_report(trace, tmp_path / "report.html").read_text("utf-8")
    again = replay(trace)
    assert again.same, (again.added, again.removed)
    # The engine now goes on asking about a long sound, where the demo's release had stopped.
    assert len(again.unknowns) == (name == "demo") and not trace.warnings
    assert kinds <= {each.kind for each in again.decisions}


def test_a_corrected_rule_shows_as_a_difference(tmp_path, capsys):
    """The first release dropped a greeting if the caller said "Hello?" before it began."""
    path = str(RELEASED / "dropped_greeting.jsonl")
    assert main(["report", path, "--out", str(tmp_path / "report.html")]) == 0
    assert main(["replay", path]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert any(line[:1] == "-" and "dropped before it is heard" in line for line in lines)
    assert any(line[:1] == "+" and "starts to speak: “Welcome" in line for line in lines)


def test_the_demos_export_passes_simulate(tmp_path):
    scenario = tmp_path / "demo.toml"
    assert main(["replay", str(RELEASED / "demo.jsonl"), "--export", str(scenario)]) == 0
    assert main(["simulate", str(scenario)]) == 0


def test_a_released_export_still_passes():
    assert main(["simulate", str(RELEASED / "handoff.toml")]) == 0
