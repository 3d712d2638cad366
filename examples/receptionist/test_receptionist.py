"""Whole calls on the mock clock, against a real database. The LLM's replies are scripted."""

import json
from datetime import date

import pytest
import trio
from clinic import Clinic
from receptionist import FRONT_DESK, Receptionist

from trio_agent.testing import Action, Reply, Scenario, Utterance, simulate

DAY = "2099-01-05"
BOOK = {"name": "book", "arguments": {"day": DAY, "time": "10:00"}}
REPLIES = [
    Reply(on="*appointment*", calls=[{"name": "identify_caller"}]),
    Reply(on="The caller is Test Patient.", text="Thank you. When suits you?"),
    Reply(on="*at ten*", calls=[BOOK]),
    Reply(on="Booked for*", text="You are booked."),
    Reply(on="*a person*", calls=[{"name": "transfer_to_front_desk"}]),
]
IDENTIFYING = [
    "I need an appointment.",
    "March fourth, nineteen eighty-five.",
    "Yes.",
    "Two oh two, triple five.",
    "Oh one twenty-three.",
    "That's right.",
]


class SlowClinic(Clinic):
    async def book(self, *details):
        await trio.sleep(5)
        return await super().book(*details)


@pytest.fixture
async def clinic(tmp_path):
    clinic = SlowClinic(tmp_path / "clinic.db")
    await clinic.create()
    return clinic


def call(*turns, also=(), **more):
    """The caller takes a turn every eight seconds."""
    user = [Utterance(start=5 + 8 * n, end=6 + 8 * n, text=text) for n, text in enumerate(turns)]
    return Scenario(user=[*user, *also], reply=REPLIES, tts={"seconds_per_word": 0.25}, **more)


@pytest.mark.parametrize(
    ("number", "greeting"), [("+12025550123", "Welcome back to"), ("+12025550199", "Welcome to")]
)
async def test_the_caller_is_looked_up_before_the_greeting(
    autojump_clock, clinic, number, greeting
):
    result = await simulate(call(), Receptionist(clinic, number))
    result.check(history=[f"assistant: {greeting} Example Clinic.*"])


async def test_a_booking_and_its_transcript(autojump_clock, clinic):
    result = await simulate(call(*IDENTIFYING, "Monday at ten."), Receptionist(clinic))
    said = [line.removeprefix("assistant: ") for line in result.lines if "assistant" in line]
    assert said[1:] == [
        "What is your date of birth?",
        "I have March 4th, 1985. Is that right?",
        "Please say or key in your phone number.",
        "Go on.",
        "I have two zero two, five five five, zero one two three. Is that right?",
        "Thank you. When suits you?",
        "One moment, I am booking that.",
        "You are booked.",
    ]
    assert await clinic.query("SELECT * FROM bookings") == [(DAY, "10:00", 1)]
    assert await clinic.free_times(date.fromisoformat(DAY)) == ["09:00", "11:00", "14:00"]
    [(transcript,)] = await clinic.query("SELECT transcript FROM calls")
    assert [item["id"] for item in json.loads(transcript)] == [item.id for item in result.history]


@pytest.mark.parametrize(("words", "runs"), [("Are you there?", 1), ("I said at ten!", 2)])
async def test_a_barge_in_does_not_book_twice(autojump_clock, clinic, words, runs):
    """Not even if the model calls the tool again."""
    over_the_filler = Utterance(start=56, end=57.5, text=words)
    scenario = call(*IDENTIFYING, "Monday at ten.", also=[over_the_filler])
    result = await simulate(scenario, Receptionist(clinic))
    assert any(line.startswith("assistant (interrupted): One") for line in result.lines)
    assert len(result.find("tool_started", name="book")) == runs
    assert result.lines[-1] == "assistant: You are booked."
    assert await clinic.query("SELECT * FROM bookings") == [(DAY, "10:00", 1)]


async def test_nothing_is_booked_with_the_wrong_date_of_birth(autojump_clock, clinic):
    turns = [IDENTIFYING[0], "May 5th 1985", *IDENTIFYING[2:], "Monday at ten."]
    result = await simulate(call(*turns), Receptionist(clinic, "+12025550123"))
    assert "error: No patient has those details." in result.lines
    assert result.lines[-1] == "error: Identify the caller first."
    assert await clinic.query("SELECT * FROM bookings") == []


async def test_a_transfer(autojump_clock, clinic):
    result = await simulate(call("Can I talk to a person?"), Receptionist(clinic))
    assert "assistant: I will put you through." in result.lines
    assert (result.close_reason, result.transfers) == ("transferred", [FRONT_DESK])


async def test_silence_gets_a_prompt_and_then_a_goodbye(autojump_clock, clinic):
    result = await simulate(call(until=60), Receptionist(clinic))
    result.check(
        history=["assistant: Welcome*", "assistant: Are you still there?", "assistant: *Goodbye."]
    )
    assert result.close_reason == "silence"


async def test_a_hang_up_in_mid_question_still_saves_the_call(autojump_clock, clinic):
    scenario = call(*IDENTIFYING[:2], action=[Action(at=16, do="hang_up")])
    result = await simulate(scenario, Receptionist(clinic))
    result.check(counts={"error": 0})
    [(transcript,)] = await clinic.query("SELECT transcript FROM calls")
    assert IDENTIFYING[1] in transcript
