"""Whole calls on the mock clock, against a real database. The LLM's replies are scripted."""

import json
import logging
import re
from datetime import date

import pytest
import soundfile
import trio
from clinic import Clinic
from receptionist import FRONT_DESK, MAX_TOKENS, Receptionist

from trio_agent.testing import Action, Reply, Scenario, Utterance, simulate
from trio_agent.trace import export_scenario, read_trace, replay, write_report

DAY = "2099-01-05"
BOOK = {"name": "book", "arguments": {"day": DAY, "time": "10:00"}}
REPLIES = [
    Reply(on="*appointment*", calls=[{"name": "identify_caller"}]),
    Reply(on="The caller is Test Patient.", text="Thank you. When suits you?"),
    Reply(on="*at ten*", calls=[BOOK]),
    Reply(on="Booked for*", text="You are booked."),
    Reply(on="*a person*", calls=[{"name": "transfer_to_front_desk"}]),
    Reply(on="*new patient*", calls=[{"name": "register_patient"}]),
    Reply(on="Registered*", text="You are registered."),
    Reply(on="*add a card*", calls=[{"name": "take_card"}]),
    Reply(on="The card is on file.", text="Your card is on file."),
    Reply(on="*hy do you need*", text="It is for our records."),
    Reply(on="*rather not*", calls=[{"name": "leave_question"}]),
    Reply(on="*declined*", text="That is fine."),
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


NAMING = ["I'm a new patient.", "Jo Smith.", "No, it's Smyth with a y.", "Yes."]
EMAILING = ["J as in Juliet, O, at example dot com.", "Yes."]
CARD = ["I want to add a card.", "4929 7361", "five eight oh four, 6273.", "Yes."]
QUESTIONS = {
    "name": (NAMING[:1], [*NAMING[1:], *EMAILING], "You are registered."),
    "email": (NAMING, EMAILING, "You are registered."),
    "card": (CARD[:1], CARD[1:], "Your card is on file."),
}


async def test_a_new_patient_gives_a_name_and_an_email_address(autojump_clock, clinic):
    await simulate(call(*NAMING, *EMAILING), Receptionist(clinic))
    assert await clinic.query("SELECT * FROM registrations") == [("jo@example.com", "Jo Smyth")]


@pytest.mark.parametrize(("before", "after", "done"), QUESTIONS.values(), ids=QUESTIONS)
async def test_the_caller_can_escape_from_each_question(
    autojump_clock, clinic, before, after, done
):
    result = await simulate(call(*before, "Get me a person."), Receptionist(clinic))
    assert result.transfers == [FRONT_DESK]
    result = await simulate(call(*before, "I'd rather not."), Receptionist(clinic))
    assert "assistant: That is fine." in result.lines
    result = await simulate(call(*before, "Why do you need that?", *after), Receptionist(clinic))
    assert {"assistant: It is for our records.", f"assistant: {done}"} <= set(result.lines)


async def test_the_conversation_goes_on_during_a_slow_check(autojump_clock, clinic):
    replies = [
        Reply(on="Am I covered?", calls=[{"name": "check_insurance"}]),
        Reply(on="*close?", text="At five."),
        Reply(on="*covers a visit*", text="You are covered."),
        Reply(text="Still checking."),
    ]
    user = [
        Utterance(start=t, end=t + 1, text=x)
        for t, x in [(5, "Am I covered?"), (20, "When do you close?")]
    ]
    result = await simulate(Scenario(user=user, reply=replies, until=42), Receptionist(clinic))
    said = [line.removeprefix("assistant: ") for line in result.lines if "assistant" in line]
    checking = "Still checking."
    assert said[1:] == [checking, checking, "At five.", checking, "You are covered."]
    [start] = result.times("tool_started")
    assert [round(t - start) for t in result.times("tool_progress")] == [0, 10, 20]
    assert 30 < result.times("playback_started")[-1] - start < 31


async def test_two_hundred_turns_stay_within_the_token_limit(autojump_clock, clinic):
    question = "Could you tell me once more what I should bring with me, and where I can park?"
    turns = [Action(at=5 + 3 * n, do="text", text=question) for n in range(200)]
    replies = [Reply(text="Bring your insurance card, and park behind the building.")]
    scenario = Scenario(action=turns, reply=replies, tts={"seconds_per_word": 0.01}, until=606)
    result = await simulate(scenario, Receptionist(clinic))
    result.check(counts={"error": 0})
    sizes = [sum(len(item.text) for item in request.items) for request in result.requests]
    # No tokenizer takes fewer than three characters of such English for a token.
    assert (len(sizes), len(result.history) > 400) == (200, True)
    assert MAX_TOKENS < max(sizes) < 3 * MAX_TOKENS


@pytest.mark.parametrize("keyed", [False, True])
async def test_nothing_that_the_call_wrote_holds_the_card_number(
    autojump_clock, clinic, tmp_path, caplog, monkeypatch, keyed
):
    caplog.set_level(logging.DEBUG, "trio_agent")
    saved = []

    async def save_card(self, number):
        saved.append(number)

    monkeypatch.setattr(Clinic, "save_card", save_card)
    turns = [CARD[0], "Why do you need 4929 7361?", *CARD[1:]]
    keys = [Action(at=29, do="keys", text="58046273#")] if keyed else []
    user = [
        Utterance(start=5 + 8 * n, end=6 + 8 * n, text=text)
        for n, text in enumerate(turns)
        if not (keyed and n == 3)
    ]
    scenario = Scenario(
        user=user,
        action=keys,
        reply=REPLIES,
        tts={"seconds_per_word": 0.2},
        call={"audio": True},
        until=45,
    )
    out = tmp_path / "call"
    result = await simulate(scenario, Receptionist(clinic), record=out)
    assert saved == ["4929736158046273"]
    assert "assistant: It is for our records." in result.lines

    trace = read_trace(out)
    assert (await trio.to_thread.run_sync(replay, trace)).same
    assert await trio.to_thread.run_sync(export_scenario, trace, out / "test.toml") == []
    await trio.to_thread.run_sync(write_report, trace, out / "report.html")
    files = {path.name: path.read_text() for path in out.iterdir() if path.suffix != ".wav"}
    assert {"events.jsonl", "trace.jsonl", "report.html", "test.toml"} <= files.keys()
    # The report holds the audio as base64, in which any four digits may turn up.
    files["report.html"] = re.sub(r"[\w+/]{200,}", "", files["report.html"])
    calls = await clinic.query("SELECT * FROM calls")
    written = repr([files, caplog.text, result.events, result.history, result.requests, calls])
    # Ids and times are digits too, so a group counts only where it stands alone.
    groups = r"(?<![\w.])(?:4929|7361|5804|6273)(?![a-f])|4\W+9\W+2\W+9|5\W+8\W+0\W+4"
    assert re.findall(rf"(?i){groups}|four\W+nine|five\W+eight|seven\W+three", written) == []
    assert {event.digit for event in result.find("dtmf_received")} <= {"x"}

    audio, rate = soundfile.read(out / "call.wav")
    assert audio[: 7 * rate].any(axis=0).all()
    assert not audio[13 * rate : 38 * rate].any()
