"""Options and markers for the whole test run."""

import pytest

MARKERS = {
    "browser": "drives Chromium",
    "programs": "needs a system program, such as HAProxy or PulseAudio",
    "realtime": "depends on keeping up with the real clock, so a busy CPU can fail it",
}
MARKER_OF_FIXTURE = {"launch_chromium": "browser", "system_program": "programs"}


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="count a skipped test as failed")


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKER_OF_FIXTURE.keys() & getattr(item, "fixturenames", ()):
            item.add_marker(MARKER_OF_FIXTURE[fixture])


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
