"""Real speech and the real recogniser, on a line that loses packets."""

import re

import pytest
import soxr
from livekit_caller import RATE
from livekit_kit import Answering, eventually, said, scripted_graph

from trio_agent import AudioFrame, aio
from trio_agent.providers.local._models.piper import Voice
from trio_agent.providers.local._store.store import Store

pytestmark = pytest.mark.models

SENTENCE = "I would like to book a table for my family on Friday evening, near the window please."


def words(text):
    return re.findall(r"\w+", text.lower())


async def test_one_packet_in_twenty_lost_each_way_changes_no_word(staged):
    voice = Voice(Store().get("en_US-ljspeech-medium"))
    speech = voice.synthesize(SENTENCE, variation=0).samples
    speech = AudioFrame.from_floats(soxr.resample(speech, voice.sample_rate, RATE), RATE).samples
    handler, heard = Answering(), []
    async with staged.serve(handler, scripted_graph(vad="local", stt="local")):
        caller = await staged.call()
        session = await handler.session()
        await aio.run(caller.publication.wait_for_subscription)
        for staged.stand_in.loss in (0.0, 0.05):
            before, sounds = len(said(session)), len(caller.sounds)
            await aio.run(caller.say, speech)
            await eventually(lambda n=before: ("assistant", "Hello.") in said(session)[n:])
            heard.append([words(text) for role, text in said(session)[before:] if role == "user"])
            assert len(caller.sounds) > sounds
    assert staged.stand_in.lost > 15
    assert heard[1] == heard[0] == [words(SENTENCE)]
