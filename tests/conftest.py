import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def system_program():
    """Find a program on PATH, or skip the test."""

    def find(*names):
        path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
        found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
        return found or pytest.skip(f"{names[0]} is not installed")

    return find


@pytest.fixture
def launch_chromium(system_program):
    """`launch_chromium(*flags)` gives a headless Playwright browser. For synchronous tests only."""
    program = system_program("chromium", "chromium-browser", "google-chrome")
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright, ExitStack() as browsers:

        def launch(*flags):
            browser = playwright.chromium.launch(
                executable_path=program, args=[*CHROMIUM_FLAGS, *flags]
            )
            browsers.callback(browser.close)
            return browser

        yield launch


@pytest.fixture
def client_bundle():
    """The path of a script that defines the global `LiveKit` or `Pipecat`, or skip the test."""

    def find(name):
        path = Path(__file__).with_name("clients") / "dist" / f"{name}.js"
        return path if path.exists() else pytest.skip("the clients are not built: make clients")

    return find
