"""Whole sessions with the default listening stages. The caller is Piper's second voice."""

import numpy as np
import pytest
import soundfile
import trio

from trio_agent import Agent, Graph, SkippingClock, open_session
from trio_agent.providers.local._store.store import Store
from trio_agent.transports import Recording

pytestmark = pytest.mark.models

# The scripted voice takes half a second for each word.
STORY = " ".join(["word"] * 24)
ASKING = "Shall I book it for you? " + STORY


@pytest.fixture(scope="module")
def john():
    from trio_agent.providers.local._models.piper import Voice

    return Voice(Store().get("en_US-john-medium"), threads=1)


@pytest.fixture(scope="module")
def graph():
    # On a busy machine a model's threads wait for each other, and one is far quicker than two.
    return Graph(stt={"threads": 1}, turn_model={"threads": 1}, llm="scripted", tts="scripted")


@pytest.fixture
def call(john, graph, tmp_path):
    """Makes a sound three seconds into a call, and returns the call's events."""

    async def run(path, greeting, options):
        agent = Agent(greeting=greeting)
        async with open_session(agent, Recording(path), graph, options=options) as session:
            return [event.to_dict() async for event in session.events()]

    def call(sound, greeting=STORY, options=None):
        if isinstance(sound, str):
            sound = john.synthesize(sound, variation=0).samples
        rate, path = john.sample_rate, tmp_path / "caller.wav"
        soundfile.write(path, np.pad(sound, (3 * rate, 2 * rate)), rate)
        return trio.run(run, path, greeting, options, clock=SkippingClock())

    return call


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def turns(events):
    heard = [item["text"] for item in events[-1]["history"] if item.get("role") == "user"]
    return [text.lower().strip(".!") for text in heard]


def was_cut(events):
    return of_type(events, "playback_finished")[0]["interrupted"]


@pytest.mark.parametrize("command", ["Stop.", "Cancel."])
def test_one_word_stops_the_agent_and_is_heard(call, command):
    events = call(command)
    assert was_cut(events)
    assert turns(events) == [command.lower().strip(".")]


@pytest.mark.parametrize("backchannel", ["Yes.", "Uh-huh.", "Of course."])
def test_the_agent_talks_through_a_backchannel(call, backchannel):
    events = call(backchannel)
    heard = [event["transcript"] for event in of_type(events, "user_input_transcribed")]
    assert not (was_cut(events) or turns(events) or of_type(events, "playback_paused")), heard
    assert [event["reason"] for event in of_type(events, "user_turn_dropped")] == ["backchannel"]


def test_without_the_detector_a_backchannel_stops_the_agent(call):
    assert was_cut(call("Yes.", options={"interruption.mode": "vad"}))


def test_a_laugh_is_noticed_but_makes_no_turn(call):
    events = call("Ha ha ha ha!")
    assert of_type(events, "overlapping_speech")
    assert not (was_cut(events) or turns(events))


def test_yes_to_a_question_just_asked_is_an_answer(call):
    events = call("Yes.", ASKING)
    assert was_cut(events)
    assert turns(events) == ["yes"]


@pytest.mark.parametrize("answer", ["Yes.", "Uh-huh."])
def test_a_lone_backchannel_in_silence_is_a_turn(call, answer):
    assert len(turns(call(answer, "Ready?"))) == 1


def test_a_pause_between_two_sentences_does_not_end_the_turn(call, john):
    first, second = (
        john.synthesize(text, variation=0).samples
        for text in ("I would like to book a table.", "Are you open tonight?")
    )
    pause = np.zeros(int(0.4 * john.sample_rate), np.float32)
    (turn,) = turns(call(np.concatenate([first, pause, second]), None))
    assert "table" in turn
    assert "tonight" in turn


def spoken(john, *texts, pause):
    """With exactly this pause between the texts."""
    parts = []
    for text in texts:
        samples = john.synthesize(text, variation=0).samples
        loud = np.flatnonzero(np.abs(samples) > 0.02)
        parts += [samples[loud[0] : loud[-1]], np.zeros(int(pause * john.sample_rate), np.float32)]
    return np.concatenate(parts)


def test_a_number_in_slow_groups_is_one_turn_after_the_agent_asked_for_it(call, john):
    number = spoken(john, "Four one five.", "Nine two.", "Six eight.", pause=1.2)
    assert len(turns(call(number, "Your account number?"))) == 1


def test_a_long_run_of_backchannels_only_pauses_the_agent(call, john):
    events = call(spoken(john, "Yes.", "Yes.", "Okay.", "Right.", pause=0.12))
    assert of_type(events, "playback_resumed")
    assert not (was_cut(events) or turns(events))


def test_a_voice_far_behind_the_caller_makes_no_turn(call, john):
    caller = spoken(john, "What time do you open?", pause=2)
    behind = spoken(john, "Dinner is ready.", pause=2)
    heard = turns(call(np.concatenate([caller, behind / 25, behind / 3]), None))
    assert heard == ["what time do you open?", "dinner is ready"]
