import numpy as np
import pytest

from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.options import build_options
from trio_agent.actors.messages.transcripts import TurnQuestion
from trio_agent.actors.policy.turns.endpointing import Pace
from trio_agent.providers.local import SmartTurn

SILENCE = AudioFrame(np.zeros(160, np.int16), 16000)
STATEMENT = "I would like to pay a bill."


async def wait_after(text, *, tone=1.0, use_words=True, **context):
    """The seconds that a session waits, when the sound model answers `tone`."""
    model = SmartTurn(use_words=use_words)
    model._loaded[model.model] = lambda samples, stop: tone
    answer = await model.predict(TurnQuestion(SILENCE, text, 0, 1, **context))
    return round(
        Pace().delay(text, answer, build_options(model.recommended_options).endpointing), 3
    )


@pytest.mark.parametrize(
    ("text", "language", "wait"),
    [
        ("What can you help me with?", None, 0.4),
        ("That is all, thank you very much.", "en-US", 0.4),
        ("Savings.", None, 0.7),
        ("Plan A.", None, 0.7),
        (STATEMENT, None, 0.95),
        ("i would like to pay a bill", None, 0.95),
        ("I would like to pay a.", None, 2.0),
        ("What is the?", None, 2.0),
        ("The amount is...", None, 2.0),
        ("I need, umm", None, 2.0),
        ("Thank you,", None, 2.0),
        ("Ich möchte zahlen, aber", "de", 2.0),
        ("Ich rufe Sie morgen an.", "de", 0.95),
        ("¿Cuánto cuesta?", "es", 0.4),
        ("现在几点？", "zh", 0.4),
        ("我想订一张桌子。", "zh", 0.95),
    ],
)
async def test_the_wait_follows_how_the_words_end(text, language, wait):
    assert await wait_after(text, language=language) == wait


async def test_an_unfinished_tone_adds_to_the_wait():
    assert await wait_after(STATEMENT, tone=0.0) == 1.25
    assert await wait_after(STATEMENT, tone=0.5) == 1.1


async def test_a_short_answer_to_a_question_is_taken_sooner():
    assert await wait_after("Yes.", agent_said="Shall I book it?") == 0.4
    assert await wait_after("Yes.", agent_said="I have booked it.") == 0.7


async def test_a_slow_speaker_is_given_their_usual_pause():
    assert await wait_after(STATEMENT, pauses=(1.3, 1.2, 0.3)) == 1.4
    assert await wait_after(STATEMENT, pauses=(1.9, 0.3, 0.4)) == 0.95
    assert await wait_after(STATEMENT, pauses=(9.0,)) == 2.0


async def test_without_words_the_tone_decides():
    assert await wait_after(STATEMENT, use_words=False) == 0.4
    assert await wait_after("What time is it?", tone=0.2, use_words=False) == 2.0
