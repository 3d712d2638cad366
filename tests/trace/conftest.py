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
def no_audio(monkeypatch):
    """The audio takes most of a recorded call's time."""

    async def record_nothing(*_):
        await trio.sleep_forever()

    monkeypatch.setattr("trio_agent.trace._record.recording.record_call", record_nothing)


@pytest.fixture
def trace_only(no_audio, monkeypatch):
    monkeypatch.setattr("trio_agent.trace._report.write_report", lambda trace: None)


@pytest.fixture
def open_page(launch_chromium):
    """Fails the test on a script error, or on any request but the page's own."""
    page, problems = launch_chromium().new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type != "error" or problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def open_page(path, moment="", size=None):
        page.goto("about:blank")
        if size:
            page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        page.goto(path.as_uri() + moment)
        return page

    yield open_page
    assert not problems
