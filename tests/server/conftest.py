import pytest


@pytest.fixture(autouse=True)
def no_secrets_from_the_environment(monkeypatch):
    for name in ("TRIO_AGENT_TOKEN", "TWILIO_AUTH_TOKEN", "TWILIO_API_URL"):
        monkeypatch.delenv(name, raising=False)
