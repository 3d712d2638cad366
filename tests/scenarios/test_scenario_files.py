"""Every scenario file holds, whatever order Trio runs the tasks of one instant in."""

from pathlib import Path

import pytest
import trio
import trio.testing

from trio_agent import SkippingClock
from trio_agent.testing import Scenario, simulate

FILES = sorted(Path(__file__).parent.glob("*.toml"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_scenario_holds(path, monkeypatch):
    scenario = Scenario.load(path)
    # Trio's own switch for a seeded task order, which Hypothesis uses too.
    monkeypatch.setattr(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True)
    for seed in range(3):
        trio._core._run._r.seed(seed)
        clock = SkippingClock() if seed % 2 else trio.testing.MockClock(autojump_threshold=0)
        trio.run(simulate, scenario, clock=clock).check()
