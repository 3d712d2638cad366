import pytest
import soxr

from trio_agent.providers.local._store.store import Store


@pytest.fixture(scope="session")
def voice():
    from trio_agent.providers.local._models.piper import Voice

    return Voice(Store().get("en_US-ljspeech-medium"), threads=1)


@pytest.fixture(scope="session")
def speak(voice):
    """Text to 16 kHz samples, the same on every run."""

    def speak(text):
        return soxr.resample(voice.synthesize(text, variation=0).samples, voice.sample_rate, 16000)

    return speak
