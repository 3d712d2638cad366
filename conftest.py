"""Options and markers for the whole test run. The Makefile selects tests by these markers."""

import gc
from fnmatch import fnmatch

import pytest

MARKERS = {
    "browser": "drives Chromium",
    "programs": "needs a system program, such as HAProxy or PulseAudio",
    "realtime": "depends on keeping up with the real clock, so a busy CPU can fail it",
    "servers": "starts another server: a vendor's stand-in, an MCP server, or our own command",
    "slow": "a long search, call or build, which `make test-fast` leaves out",
}
MARKER_OF_FIXTURE = {"launch_chromium": "browser", "system_program": "programs"}
TESTS_OF_MARKER = {
    "realtime": [
        "examples/receptionist/test_receptionist_by_phone.py::*",
        "examples/web_service/*",
        "tests/bench/*::test_our_side_hears_and_answers*",
        "tests/openai_api/test_openai_calls.py::*",
        "tests/server/test_server_processes.py::*",
        "*_in_real_time*",
    ],
    "servers": [
        "tests/cli/test_cli_commands.py::*",
        "tests/hosted/*",
        "tests/openai_api/*",
        "tests/phones/*",
        "tests/server/test_server_embedding.py::*",
        "tests/server/test_server_reload.py::*",
        "tests/tools/test_mcp_*",
    ],
    "slow": [
        "examples/receptionist/test_receptionist_eval.py::*",
        "tests/random_calls/test_random_calls.py::*",
        "tests/test_packaging.py::*",
        "tests/test_tutorial.py::*",
        "tests/trace/test_trace_features.py::*",
        "tests/trace/test_trace_replay.py::*",
        "*::test_a_killed_call_leaves_files_that_open",
        "*::test_a_reader_that_falls_behind_is_told_and_still_gets_close",
        "*::test_any_text_can_be_read*",
        "*::test_nothing_that_the_call_wrote_holds_the_card_number*",
        "*::test_pip_finds_the_wheel_where_the_address_fails",
        "*::test_processes_that_start_together_download_once",
        "*::test_the_agent_answers_and_the_task_goes_on*",
        "*::test_two_hundred_turns_stay_within_the_token_limit",
    ],
}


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
        for marker, patterns in TESTS_OF_MARKER.items():
            if any(fnmatch(item.nodeid, pattern) for pattern in patterns):
                item.add_marker(marker)


def pytest_collection_finish():
    # Otherwise every full collection walks all that the tests have imported.
    gc.collect()
    gc.freeze()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--fail-on-skip") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
