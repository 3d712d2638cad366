import pytest
import trio.testing


@pytest.fixture
def clock():
    """Skips idle time around real sockets. Both ends are in this loop, so idle is truly idle."""
    return trio.testing.MockClock(autojump_threshold=0.001)


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    for vendor in ("DEEPGRAM", "ASSEMBLYAI", "CARTESIA", "ELEVENLABS", "OVERLAP"):
        monkeypatch.delenv(f"{vendor}_API_KEY", raising=False)
    monkeypatch.delenv("OVERLAP_API_SECRET", raising=False)
