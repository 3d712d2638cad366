import sys
from pathlib import Path

import pytest
import trio
from traced_calls import BARGE_IN, BUSY_CALL, record

sys.path.append(str(Path(__file__).parents[1] / "random_calls"))


@pytest.fixture(scope="session")
def barge_in(tmp_path_factory):
    return record(BARGE_IN, tmp_path_factory.mktemp("barge_in"))[1]


@pytest.fixture(scope="session")
def busy_call(tmp_path_factory):
    return record(BUSY_CALL, tmp_path_factory.mktemp("busy_call"))[1]


@pytest.fixture
def trace_only(monkeypatch):
    """Leave out the audio and the page, which take most of a recorded call's time."""

    async def record_nothing(*_):
        await trio.sleep_forever()

    monkeypatch.setattr("trio_agent.trace._report.write_report", lambda trace: None)
    monkeypatch.setattr("trio_agent.trace._record.recording.record_call", record_nothing)
