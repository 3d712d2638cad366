import os
import sys
from pathlib import Path

import pytest
import trio.testing

# The HTTP stand-ins build on OpenAI's.
sys.path.append(str(Path(__file__).parents[1] / "openai_api"))


@pytest.fixture
def clock():
    """Skips idle time around real sockets. Both ends are in this loop, so idle is truly idle."""
    return trio.testing.MockClock(autojump_threshold=0.001)


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_API_SECRET", "_PROXY")) or "LIVEKIT" in name:
            monkeypatch.delenv(name)
