import logging
import os
from importlib.util import find_spec

import pytest


def pytest_pycollect_makemodule():
    if not (find_spec("livekit") and find_spec("livekit.api") and find_spec("aiortc")):
        pytest.skip("the extra 'dev' is not installed")


@pytest.fixture(autouse=True)
def no_account_from_the_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("LIVEKIT_")]:
        monkeypatch.delenv(name)


@pytest.fixture
async def project():
    """The server at TEST_LIVEKIT_URL, or else the stand-in."""
    from livekit_kit import open_project

    async with open_project() as project:
        yield project


@pytest.fixture
async def staged():
    """Always the stand-in, for tests that stage a fault or a phone, or read the server's mind."""
    from livekit_kit import open_project

    async with open_project(staged=True) as project:
        yield project


@pytest.fixture(autouse=True)
def quiet_sdk():
    """It warns of much that is normal, which would bury a failure's own log."""
    logger = logging.getLogger("livekit")
    logger.setLevel(logging.CRITICAL)
    yield
    logger.setLevel(logging.NOTSET)
