"""Each feature of a session, through recording, replay, export and the report."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
import trio
from traced_calls import BARGE_IN, assert_same_playback, record, says

from trio_agent import Agent, AgentTask, AudioFrame, SkippingClock, StopResponse, function_tool
from trio_agent.actors.messages.latency import caller_wait
from trio_agent.events import AnsweredBy
from trio_agent.testing import simulate
from trio_agent.trace import export_scenario, replay
from trio_agent.trace._measures import latencies

HUM = AudioFrame(np.full(24000, 500, np.int16), 24000)
ASKS = {"user": [says(0.5, "Hello there.")], "reply": [{"text": "Good day to you."}]}
CALLS_A_TOOL = {**ASKS, "reply": [{"on": "Hello*", "calls": [{"name": "work"}]}, {"text": "Done."}]}


class Card(AgentTask[str]):
    private = True

    async def on_enter(self):
        self.session.say("Your card number, please.", private=False)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        if "yes" in new_message.text:
            self.complete("ok")
        else:
            self.session.say(f"I heard {new_message.text} Right?")
        raise StopResponse


class Cashier(Agent):
    @function_tool
    async def work(self) -> str:
        """Take a card."""
        return f"The card is {await Card('Never say zebra.')}."


PAYS = {
    **CALLS_A_TOOL,
    "user": [
        says(0.5, "Hello there."),
        says(5, "seven eleven ninety."),
        says(17, "yes, ninety."),
        says(24, "Thank you."),
    ],
    "action": [{"at": 11, "do": "keys", "text": "73915#"}],
}


def entering(act):
    class Enters(Agent):
        async def on_enter(self):
            act(self.session)

    return Enters


async def streamed():
    yield "Welcome to the shop."


class Forgetful(Agent):
    async def on_enter(self):
        await trio.sleep(1.85)  # An early reply is under way.
        await self.update_chat_ctx([])


class Researcher(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        await trio.sleep(0.4)
        turn_ctx.add_message(role="system", content="We open at nine.")


def tool(**keys):
    return {**CALLS_A_TOOL, "tool": [{"name": "work", **keys}]}


FEATURES = {
    "a crash": (None, tool(raises="no database"), "RuntimeError: no database"),
    "a timeout": (None, tool(delay=9, timeout=2), "work times out after 2.00 s"),
    "progress": (
        None,
        tool(steps=[{"delay": 2, "update": "Halfway."}], delay=5, returns="ok"),
        "work reports: Halfway.",
    ),
    "no words": (
        None,
        {
            "user": [says(1, "")],
            "stt": {"reports_noise": True},
            "until": 9,
            "options": {"not_understood_message": "Pardon?"},
        },
        "the STT found no words",
    ),
    "no reply": (None, {**ASKS, "agent": {"turn_hook": {"stop": True}}}, "asked for no reply"),
    "late audio": (
        None,
        {**ASKS, "call": {"stalls": [[1, 3]]}, "until": 9},
        "audio is late for 2.3 s",
    ),
    "a price": (
        None,
        {**BARGE_IN, "reply": [{"text": "It is $4.50 now, or $12.75 later on."}]},
        "is cut off",
    ),
    "background": (partial(Agent, background_audio=HUM), BARGE_IN, "is cut off"),
    "an edited context": (Forgetful, ASKS, "An early reply is discarded"),
    "added context": (Researcher, ASKS, "An early reply is discarded"),
    "a recording": (
        entering(lambda s: s.say("", audio=HUM)),
        {**ASKS, "user": [says(2, "Hi.")]},
        "Good day",
    ),
    "a streamed greeting": (
        entering(lambda s: s.say(streamed())),
        {**ASKS, "user": [says(0.1, "Hello?", 0.6)]},
        "Welcome to the shop.",
    ),
    "an aside": (entering(lambda s: s.say("Beep.", add_to_chat_ctx=False)), ASKS, "Beep."),
    "no tool": (
        None,
        {**tool(), "action": [{"at": 6, "do": "generate_reply", "tool_choice": "none"}]},
        "work returns",
    ),
    "who answered": (
        entering(lambda s: s._post(AnsweredBy("machine", "a long greeting"))),
        ASKS,
        "A machine answers: a long greeting",
    ),
    "a private task": (Cashier, PAYS, "A private task begins"),
}


@pytest.mark.parametrize("private", [False, True])
@pytest.mark.parametrize("name", FEATURES)
def test_it_replays_exports_and_shows(name, private, tmp_path, no_audio):
    agent, scenario, on_the_page = FEATURES[name]
    options = {"recording.private": private}
    result, trace = record(scenario, tmp_path, agent and agent(), options=options)
    assert private or on_the_page in (tmp_path / "report.html").read_text("utf-8")
    again = replay(trace)
    assert again.same and not again.unknowns, (again.added, again.removed)
    assert_same_playback(again.events, result.events)
    assert [e.t for e in again.events if e.type == "error"] == result.times("error")
    assert export_scenario(trace, tmp_path / "test.toml") == []


def test_a_private_task_leaves_no_word_key_or_sound(tmp_path):
    export_scenario(record(PAYS, tmp_path, Cashier("Be brief."))[1], tmp_path / "test.toml")
    for path in (each for each in tmp_path.iterdir() if each.suffix != ".wav"):
        text = path.read_text("utf-8")
        assert not [word for word in ("eleven", "ninety", "] 73915", "zebra") if word in text], path
        assert not [key for key in "73915" if f'"digit": "{key}"' in text]
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in page for text in ("Hello there.", "Thank you.", "Be brief."))
    audio, rate = soundfile.read(tmp_path / "call.wav")
    assert not audio[3 * rate : 19 * rate].any()
    assert audio[: 2 * rate, 0].any() and audio[24 * rate :].any(axis=0).all()


@pytest.mark.parametrize("private", [False, True])
def test_a_crash_and_the_instructions_are_traced_unless_private(private, tmp_path, no_audio):
    scenario = {**tool(raises="no database"), "agent": {"instructions": "Be brief."}}
    text = record(scenario, tmp_path, options={"recording.private": private})[1].path.read_text()
    assert ("no database" in text, "Be brief." in text) == (not private, not private)


@pytest.mark.parametrize("name", ["a crash", "progress", "a private task", "late audio"])
def test_the_reports_latency_is_that_of_the_events(name, tmp_path, trace_only):
    agent, scenario, _ = FEATURES[name]
    result, trace = record(scenario, tmp_path, agent and agent())
    told = [m for item in result.history if caller_wait(m := getattr(item, "metrics", {}))]
    worked_out = latencies([each for each in trace.records if each["type"] != "item"])
    assert told and len(told) == len(worked_out)
    for metrics, latency in zip(told, worked_out, strict=True):
        assert latency.parts == pytest.approx(
            {key: metrics[key] for key in latency.parts}, abs=1e-3
        )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("name", ["trace.jsonl", "events.jsonl", "call.wav"])
def test_a_write_failure_is_logged_once_with_its_call(name, tmp_path, caplog):
    (tmp_path / name).symlink_to("/dev/full")
    scenario = {**ASKS, "call": {"id": "call-7"}}
    trio.run(partial(simulate, scenario, record=tmp_path), clock=SkippingClock())
    [line] = [r for r in caplog.records if f"{name}: No space left" in r.getMessage()]
    assert line.levelno >= logging.WARNING and "call-7" in line.getMessage()
