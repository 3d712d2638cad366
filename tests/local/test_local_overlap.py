import numpy as np
import pytest

from trio_agent import Graph
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.transcripts import OverlapQuestion
from trio_agent.providers.local import LocalOverlap

SILENCE = AudioFrame(np.zeros(160, np.int16), 16000)


async def verdict(text, detector=None, *, final=True, **more):
    question = OverlapQuestion(SILENCE, 2.0, 2.5, final, text, final, **more)
    return (await (detector or LocalOverlap()).judge(question)).is_interruption


@pytest.mark.parametrize(
    "text",
    [
        *("Right.", "Mm-hmm.", "Mmm-hmmm", "Mhm", "Uh-huh.", "uh huh", "Aha!", "O.K."),
        *("I see.", "Oh, all right, yeah.", "You’re right", "Yes,yes...yes", "", "..."),
    ],
)
async def test_backchannels_and_noise_let_the_agent_go_on(text):
    assert await verdict(text) is False


@pytest.mark.parametrize(
    "text", ["Stop.", "No", "I...", "all", "see", "Yes, but", "it got", "Uh-uh.", "7", "penguin"]
)
async def test_any_other_word_interrupts_however_unsure(text):
    assert await verdict(text, confidence=0.01) is True


@pytest.mark.parametrize("text", [None, "", "Yeah", "I", "All", "wonder.", "Oh, that's", "got"])
async def test_what_may_become_a_backchannel_has_no_verdict_yet(text):
    assert await verdict(text, final=False, confidence=0.9) is None


@pytest.mark.parametrize("text", ["no", "go", "sto", "I need", "Okay, hold", "wonder if"])
async def test_an_interim_interrupts_once_it_cannot_be_a_backchannel(text):
    assert await verdict(text, final=False) is True


async def test_the_threshold_sets_how_sure_an_interim_must_be():
    assert await verdict("stop", final=False, confidence=0.02) is None
    assert await verdict("stop", final=False, confidence=0.3) is True
    assert await verdict("stop", final=False, confidence=0.3, threshold=0.9) is None
    assert await verdict("stop", final=False, min_duration=0.6) is None
    assert await verdict("stop", threshold=1) is True
    assert await verdict("yes", threshold=0) is False


async def test_a_silent_stt_gets_no_verdict_so_its_late_words_count():
    question = OverlapQuestion(SILENCE, 2.0, 4.0, ended=True)
    assert (await LocalOverlap().judge(question)).is_interruption is None


@pytest.mark.parametrize(
    ("agent_said", "text", "is_answer"),
    [
        ("Shall I book it?", "Yes.", True),
        ("Shall I book it? There is also a", "Mm-hmm.", True),
        ("Shall I book it? There is also a", "Oh, hmm.", False),
        ("Why? Because the light is scattered by the air on its way", "Yes.", False),
        ("Go to example.com/?page=2 and", "Yes.", False),
        ("I will book it.", "Yes.", False),
    ],
)
async def test_agreeing_to_a_fresh_question_is_an_answer(agent_said, text, is_answer):
    assert await verdict(text, agent_said=agent_said) is is_answer


async def test_each_language_has_its_own_words():
    assert await verdict("Ach so, genau.", language="de-AT") is False
    assert await verdict("Ach so, genau.") is True
    assert await verdict("好的，嗯。", language="zh") is False
    assert await verdict("好的。", language="zh", agent_said="可以吗？") is True
    assert await verdict("Mm-hmm.", language="sw") is False


async def test_a_graph_file_extends_the_vocabulary(tmp_path):
    path = tmp_path / "graph.toml"
    path.write_text('[overlap.backchannels]\nen-GB = ["fair enough"]\nany = ["bravo"]\n')
    (detector,) = Graph.load(path).providers["overlap"]
    assert await verdict("Yes, fair enough. Bravo!", detector) is False
    assert await verdict("Enough!", detector) is True
    assert await verdict("Fair enough.", detector, language="fr") is True
    assert detector.is_backchannel("bravo", "fr")


async def test_the_shipped_words_can_be_left_out():
    detector = LocalOverlap(backchannels={"en": ["mm-hmm"]}, builtin=False)
    assert await verdict("Mm-hmm.", detector) is False
    assert await verdict("Yes.", detector) is True


@pytest.mark.parametrize(
    ("backchannels", "message"),
    [
        (["yes"], "language codes"),
        ({"en": "yes"}, "must be a list"),
        ({"en": ["?"]}, "must be words"),
        ({"en": [1]}, "must be words"),
        ({"english": ["yes"]}, "'english' must be a code"),
    ],
)
def test_a_bad_vocabulary_is_refused(backchannels, message):
    with pytest.raises(ConfigError, match=message):
        LocalOverlap(backchannels=backchannels)


@pytest.mark.parametrize(
    ("language", "go_on", "stop"),
    [
        ("hi-IN", "हाँ, हम्म। ठीक है।", "रुको"),
        ("hi", "Haan ji", "nahi"),
        ("ar", "نعم، طيب", "لا"),
        ("bn", "হ্যাঁ, আচ্ছা", "না"),
        ("ru", "Да, угу.", "Нет."),
        ("ko", "네, 맞아요", "잠깐만요"),
        ("tr", "Evet, tamam.", "Hayır."),
        ("th", "ใช่ครับ", "ไม่"),
        ("pl", "No tak.", "Nie."),
    ],
)
async def test_backchannels_of_other_languages(language, go_on, stop):
    assert await verdict(go_on, language=language) is False
    assert await verdict(stop, language=language) is True
