import numpy as np
import pytest
import trio

from trio_agent.actors.core.channels import drain
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import (
    AudioFrame,
    Flush,
    InputEnabled,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
)
from trio_agent.providers.energy import EnergyVAD


def frames(*levels):
    return [AudioFrame(np.full(4000, v, np.int16), 16000, i / 4) for i, v in enumerate(levels)]


async def detect(items, **settings):
    sender, audio = trio.open_memory_channel(99)
    events, found = trio.open_memory_channel(99)
    with sender:
        for item in items:
            sender.send_nowait(item)
    await EnergyVAD(**settings).detect(audio, events)
    return drain(found)


async def test_loud_audio_is_speech():
    audio = frames(300, 400, -32768, 0, 0)
    assert await detect(audio) == [SpeechStarted(0.25), SpeechPaused(0.75), SpeechEnded(0.25, 0.75)]
    assert await detect(audio, threshold=0.5, min_silence=1) == [
        SpeechStarted(0.5),
        SpeechPaused(0.75),
    ]


@pytest.mark.parametrize("message", [Flush(), InputEnabled(False)])
async def test_open_speech_can_be_ended(message):
    assert await detect([*frames(9000), message]) == [SpeechStarted(0), SpeechEnded(0, 0.25)]


def test_a_bad_setting_is_named():
    with pytest.raises(ConfigError, match="threshold must be a number"):
        EnergyVAD(threshold=500)
