import re

import numpy as np
import pytest

from trio_agent.providers.local._models.guards import believable, speakable, without_loop
from trio_agent.providers.local._models.moonshine import Moonshine
from trio_agent.providers.local._models.onnx import Stop, Stopped
from trio_agent.providers.local._models.whisper import Whisper
from trio_agent.providers.local._store.store import Store

QUESTION = "What is the weather like today?"


def words(text):
    return re.findall(r"[a-z]+", text.lower())


@pytest.fixture(scope="module", params=["whisper-tiny", "moonshine-base"])
def model(request):
    return (Whisper if "whisper" in request.param else Moonshine)(
        Store().get(request.param), threads=1
    )


@pytest.mark.models
@pytest.mark.parametrize("level", [1, 0.01, 3])
def test_speech_is_heard_once_at_any_level(model, speak, level):
    result = model.transcribe(np.clip(speak(QUESTION) * level, -1, 1))
    assert words(result.text) == words(QUESTION)
    assert result.confidence > 0.3


@pytest.mark.models
def test_the_language_is_detected(model, speak):
    assert model.transcribe(speak(QUESTION), None).language == "en"
    with pytest.raises(ValueError, match="'xx'"):
        model.transcribe(speak(QUESTION), "xx")


@pytest.mark.models
def test_speech_longer_than_the_window_is_heard_whole(model, speak):
    animals = ["horse", "rabbit", "tiger", "monkey", "chicken", "lion", "spider", "dolphin"]
    lines = [speak(f"Yesterday we went out and saw a {name} near the river.") for name in animals]
    samples = np.concatenate([np.pad(line, (0, 20000)) for line in lines])
    assert len(samples) > 30 * 16000
    result = model.transcribe(samples)
    assert [word for word in words(result.text) if word in animals] == animals


@pytest.mark.models
@pytest.mark.parametrize("kind", ["nothing", "a sample", "silence", "hiss", "hum", "knocks"])
def test_noise_has_no_words(model, kind):
    time = np.arange(24000) / 16000
    hiss = np.random.default_rng(0).normal(0, 0.1, len(time))
    sounds = {
        "nothing": hiss[:0],
        "a sample": hiss[:1],
        "silence": hiss * 0,
        "hiss": hiss,
        "hum": 0.3 * np.sin(2 * np.pi * 120 * time),
        "knocks": hiss * np.exp(-40 * (time % 0.4)),
    }
    assert model.transcribe(sounds[kind].astype(np.float32)).text == ""


@pytest.mark.models
def test_a_transcription_can_be_stopped(model, speak):
    stop = Stop()
    stop.request()
    with pytest.raises(Stopped):
        model.transcribe(speak(QUESTION), stop=stop)


@pytest.mark.models
@pytest.mark.parametrize("word", ["Yes.", "Tomorrow."])
def test_one_word_in_noise_is_written_once(model, speak, word):
    speech = np.pad(speak(word), (4800, 0))
    hiss = np.random.default_rng(0).normal(0, speech.std() / 5, len(speech)).astype(np.float32)
    assert words(model.transcribe(speech + hiss).text) == words(word)


@pytest.mark.models
def test_moonshine_tries_again_when_it_first_ends_on_clear_speech(speak, monkeypatch):
    model = Moonshine(Store().get("moonshine-base"), threads=1)
    run = model._decoder.run

    def end_at_once(inputs, stop):
        scores, *cache = run(inputs, stop)
        if inputs["position"] == 0:
            scores += np.log(0.3)
            scores[..., 2] = np.log(0.7)
        return [scores, *cache]

    monkeypatch.setattr(model._decoder, "run", end_at_once)
    assert words(model.transcribe(speak(QUESTION)).text) == words(QUESTION)


def test_a_loop_is_cut_but_a_human_repeat_is_not():
    assert without_loop([9, *[1, 2, 3, 4] * 4]) == ([9, 1, 2, 3, 4], True)
    assert without_loop([1, 2] * 5) == ([1, 2] * 5, False)


@pytest.mark.parametrize(
    ("text", "logprob", "no_speech", "expected"),
    [
        ("Stop.", -2.0, 0.3, True),
        ("Mm-hmm.", -1.5, 0.3, True),
        ("Uh-huh.", -1.5, 0.3, True),
        ("Thank you.", -0.8, 0.3, True),
        ("No, no, no.", -1.0, 0.1, True),
        ("你好", -0.8, 0.1, True),
        ("...", -0.1, 0.0, False),
        ("[Music]", -0.1, 0.0, False),
        ("Thanks for watching!", -0.9, 0.5, False),
        ("Ha ha ha", -0.9, 0.1, False),
        ("H-h-h", -0.9, 0.1, False),
        ("Uh-uh-uh", -0.9, 0.1, False),
        ("it's a", -2.3, 0.4, False),
        ("Sigh...", -1.5, 0.3, False),
        ("I went to the shop", -2.1, 0.3, False),
        ("E-e-e", -1.0, 0.5, False),
    ],
)
def test_what_is_believed(text, logprob, no_speech, expected):
    assert believable(text, logprob, no_speech) is expected


def test_more_words_than_fit_in_the_sound_are_invented():
    assert speakable("No, no, no, no, stop!", 0.7)
    assert not speakable("I'm going to be the best of all time", 0.7)
    assert not speakable("Bip-bip-bip-bip-bip-bip-bip-bip", 0.7)
