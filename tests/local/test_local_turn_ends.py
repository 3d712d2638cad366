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
        ("What can you help me with?", None, 0.3),
        ("That is all, thank you very much.", "en-US", 0.3),
        ("What?", None, 0.7),
        ("Savings.", None, 0.7),
        ("Plan A.", None, 0.7),
        (STATEMENT, None, 1.0),
        ("i would like to pay a bill", None, 1.0),
        ("Hello, my name is Ada King.", None, 1.7),
        ("My name is Ada King.", None, 1.0),
        ("My phone number is 202-555.", None, 1.7),
        ("My phone number is 202-555-0147.", None, 1.0),
        ("It is spelled K, I.", None, 1.7),
        ("I would like to pay a.", None, 2.0),
        ("What is the?", None, 2.0),
        ("The amount is...", None, 2.0),
        ("I need, umm", None, 2.0),
        ("Thank you,", None, 2.0),
        ("Ich möchte zahlen, aber", "de", 2.0),
        ("Ich rufe Sie morgen an.", "de", 1.0),
        ("¿Cuánto cuesta?", "es", 0.3),
        ("现在几点？", "zh", 0.3),
        ("我想订一张桌子。", "zh", 1.0),
    ],
)
async def test_the_wait_follows_how_the_words_end(text, language, wait):
    assert await wait_after(text, language=language) == wait


async def test_an_unfinished_tone_adds_to_the_wait():
    assert await wait_after(STATEMENT, tone=0.0) == 1.4
    assert await wait_after(STATEMENT, tone=0.5) == 1.1


async def test_a_short_answer_to_a_question_is_taken_sooner():
    assert await wait_after("Yes.", agent_said="Shall I book it?") == 0.3
    assert await wait_after("Yes.", agent_said="I have booked it.") == 0.7


async def test_a_slow_speaker_is_given_their_usual_pause():
    assert await wait_after(STATEMENT, pauses=(1.3, 1.2, 0.3)) == 1.4
    assert await wait_after(STATEMENT, pauses=(1.9, 0.3, 0.4)) == 1.0
    assert await wait_after(STATEMENT, pauses=(9.0,)) == 2.0


async def test_without_words_the_tone_decides():
    assert await wait_after(STATEMENT, use_words=False) == 0.3
    assert await wait_after("What time is it?", tone=0.2, use_words=False) == 2.0


@pytest.mark.parametrize(
    ("asked", "text", "language", "wait"),
    [
        ("Thanks. Is Tuesday all right?", "Yes, perfect.", None, 0.3),
        ("Your number is 5, 0, 2, correct?", "Yeah.", None, 0.3),
        ("Passt Ihnen Dienstag?", "Ja.", "de", 0.3),
        ("Is Tuesday all right?", "No.", None, 0.45),
        ("Is Tuesday all right?", "No,", None, 1.0),
        ("Which day suits you?", "Okay.", None, 0.45),
        ("Which day suits you?", "The 12th.", None, 0.45),
        ("What is your phone number?", "202.", None, 1.7),
        ("What is your phone number?", "Two zero two?", None, 1.7),
        ("What is your phone number?", "Why do you need it?", None, 0.3),
        ("What is your phone number?", "I do not have a phone.", None, 1.0),
        ("Can I have your card number?", "Sure.", None, 1.7),
        ("Please read me the booking reference. Take your time.", "K.", None, 1.7),
        ("I need your account number. What is it?", "Forty", None, 1.7),
        ("What are the last four digits?", "One two.", None, 1.7),
        ("What are the last four digits?", "1234.", None, 0.45),
        ("Could you spell your last name?", "Are", None, 1.7),
        ("What is your address?", "It is 12 Hill Road.", None, 1.7),
        ("And your email?", "ada at example", None, 1.7),
        ("And your email?", "ada at example dot com.", None, 1.0),
        ("I have changed your address. What else can I do?", "That is all for today.", None, 1.0),
        ("Is this your address?", "No.", None, 0.45),
        ("Wie ist Ihre Telefonnummer?", "Null eins sieben.", "de", 1.7),
        ("请问您的电话号码是多少？", "一三八", "zh", 1.7),
    ],
)
async def test_the_wait_knows_the_question(asked, text, language, wait):
    assert await wait_after(text, agent_said=asked, language=language) == wait
