"""`simulate` with a user's own agent, and checks that fail when they should."""

import subprocess
import sys

import numpy as np
import pytest
import soundfile
import trio

from trio_agent import Agent, ConfigError, RunContext, SkippingClock, ToolError, function_tool
from trio_agent.testing import ExpectationError, Reply, Utterance, open_simulation, simulate


class Host(Agent):
    instructions = "Take bookings."
    greeting = "Hello."

    @function_tool
    async def book_table(self, people: int, note: str = "") -> str:
        """Book a table."""
        return "real"


def booking(people=2, **more):
    call = {"name": "book_table", "arguments": {"people": people}}
    replies = [Reply(on="A table.", calls=[call]), Reply(text="Done.")]
    return {"user": [Utterance(start=1, end=2, text="A table.")], "reply": replies, **more}


def fake_with_a_quoted_hint(context: "RunContext"):
    return context.userdata["name"]


def fake_with_typed_userdata(context: RunContext[dict]):
    return context.userdata["name"]


async def slow_fake(people, context: RunContext):
    await trio.sleep(1)
    return f"{people} for {context.userdata['name']}"


@pytest.mark.parametrize(
    ("fake", "line"),
    [
        ("fixed", "output: fixed"),
        (lambda: "no arguments", "output: no arguments"),
        (lambda people: people + 1, "output: 3"),
        (slow_fake, "output: 2 for Ada"),
        (fake_with_a_quoted_hint, "output: Ada"),
        (fake_with_typed_userdata, "output: Ada"),
        (ToolError("Full."), "error: Full."),
    ],
)
async def test_a_fake_replaces_the_body_and_keeps_the_schema(fake, line, autojump_clock):
    script = booking(call={"parameters": {"name": "Ada"}})
    result = await simulate(script, Host(), fakes={"book_table": fake})
    assert result.lines[-2] == line
    assert result.requests[0].tools == (Host().book_table.schema,)


async def test_a_faked_tool_still_checks_its_arguments(autojump_clock):
    result = await simulate(booking("many"), Host(), fakes={"book_table": "fixed"})
    assert result.lines[-2].startswith("error: Invalid arguments for book_table")


async def test_a_mistyped_fake_is_an_error(autojump_clock):
    with pytest.raises(ConfigError, match="Did you mean 'book_table'"):
        await simulate(booking(), Host(), fakes={"book_tabel": "fixed"})


async def test_a_scenarios_tools_replace_the_agents_but_its_greeting_does_not(autojump_clock):
    script = booking(agent={"greeting": "No."}, tool=[{"name": "book_table", "returns": "filed"}])
    lines = (await simulate(script, Host())).lines
    assert (lines[0], lines[-2]) == ("assistant: Hello.", "output: filed")


async def test_fakes_and_the_script_reach_an_agent_after_a_handoff(autojump_clock):
    async with open_simulation(booking(), Agent(), fakes={"book_table": "fixed"}) as sim:
        sim.session.update_agent(Host(llm="openai/gpt-4.1-mini"))
    assert sim.result.lines[-2:] == ["output: fixed", "assistant: Done."]


async def test_a_tools_runs_are_used_in_order(autojump_clock):
    tool = {"name": "a", "runs": [{"error": "first"}, {"returns": "second"}], "returns": "usual"}
    script = {**booking(tool=[tool]), "reply": [Reply(calls=[{"name": "a"}])]}
    assert (await simulate(script)).lines[2::2] == [
        "error: first",
        "output: second",
        "output: usual",
    ]


async def test_exact_events_replace_the_utterances(autojump_clock):
    steps = [(1.2, "start", 1), (2, "pause", 1.9), (2.2, "continue", 2.1), (3.3, "end", 3)]
    script = {
        "vad": {"events": [{"at": at, "kind": kind, "time": time} for at, kind, time in steps]},
        "stt": {"transcripts": [{"at": 3.1, "text": "Hi.", "words": [["Hi.", 1, 3]]}]},
        "speech": [{"on": "Done.", "ttfb": 0.7, "duration": 1.25}],
        "reply": [Reply(text="Done.")],
    }
    result = await simulate(script)
    assert result.times("user_state_changed") == [1.2, 3.3]
    assert result.audible == [pytest.approx((4.2, 5.45), abs=0.002)]


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ({"history": ["assistant: Hello."]}, "history differs at entry 2"),
        ({"agent_states": ["thinking"]}, "agent_states differs at entry 1"),
        ({"user_states": []}, "user_states differs"),
        ({"events": [{"type": "tool_started", "t": 2.6}]}, '{"t": 2.5}'),
        ({"events": [{"type": "tool_started"}] * 2}, "no event"),
        ({"events": [{"type": "playback_finished", "interrupted": 0}]}, "no event"),
        ({"no_events": [{"type": "tool_started", "name": "book*"}]}, "came at [2.5]"),
        ({"counts": {"tool_started": 0}}, "tool_started: wanted 0, got 1"),
        ({"requests": [{"contains": ["absent"]}]}, "no LLM request"),
        ({"requests": [{"lacks": ["bookings"]}]}, "no LLM request"),
        ({"requests": [{"tools": []}]}, "no LLM request"),
    ],
)
async def test_a_failed_check_shows_the_difference_and_the_timeline(
    expect, message, autojump_clock
):
    with pytest.raises(ExpectationError) as caught:
        (await simulate(booking(expect=expect), Host())).check()
    assert message in str(caught.value)
    assert "   1.00  > the user says 'A table.' until 2.00" in str(caught.value)


async def test_a_loose_expectation_does_not_take_a_strict_ones_event(autojump_clock):
    result = await simulate(booking(), Host())
    result.check(events=[{"type": "playback_started"}, {"type": "playback_started", "t": 0.2}])
    with pytest.raises(ConfigError, match="nothing to check"):
        result.check()


async def test_an_agent_that_never_stops_fails(autojump_clock):
    async def chatter():
        while True:
            yield ""
            await trio.sleep(5)

    async with open_simulation({}) as sim:
        sim.session.say(chatter())
    assert sim.result.differences() == ["the agent never fell silent"]


async def test_a_failure_in_the_block_comes_out_bare(autojump_clock):
    with pytest.raises(KeyError):
        async with open_simulation(booking()):
            raise KeyError


async def test_the_real_clock_is_refused_with_advice():
    with pytest.raises(ConfigError, match="autojump_clock"):
        await simulate({})


def test_a_recording_holds_both_sides(tmp_path):
    async def main():
        return await simulate(booking(), Host(), record=tmp_path)

    assert trio.run(main, clock=SkippingClock()).lines[-1] == "assistant: Done."
    samples, rate = soundfile.read(tmp_path / "call.wav")
    caller, agent = (np.flatnonzero(np.abs(side) > 0.05) / rate for side in samples.T)
    assert (caller[0], caller[-1], agent[0]) == pytest.approx((1, 2, 0.2), abs=0.02)


def test_importing_the_kit_needs_no_test_framework():
    code = "import sys, trio_agent.testing; assert not {'pytest', 'hypothesis'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


class Billing(Agent):
    @function_tool
    async def charge(self) -> str:
        raise AssertionError("the real tool ran")


class FrontDesk(Agent):
    @function_tool
    async def pay(self, context: RunContext) -> Agent:
        context.userdata.append("pay")
        return Billing()


PAYING = {
    "user": [{"start": 1, "end": 2, "text": "Pay."}, {"start": 5, "end": 6, "text": "Now."}],
    "reply": [
        {"on": "Pay.", "calls": [{"name": "pay"}]},
        {"on": "Now.", "calls": [{"name": "charge"}]},
    ],
}


async def test_a_fake_that_no_tool_has_is_refused_before_any_tool_runs(autojump_clock):
    ran = []
    with pytest.raises(ConfigError, match="no tool is named 'take_payment'"):
        await simulate(PAYING, FrontDesk(), fakes={"take_payment": "paid"}, userdata=ran)
    assert ran == []


@pytest.mark.parametrize("key", ["charge", Billing.charge])
async def test_a_later_agents_tool_can_be_faked(key, autojump_clock):
    result = await simulate(PAYING, FrontDesk(), fakes={key: "paid"}, userdata=[])
    assert "output: paid" in result.lines


@pytest.mark.parametrize("stall", [[1.5, 6.0], [2.2, 4.0], [2.7, 5.0]])
async def test_a_stalled_line_gives_the_turns_of_a_clean_one(stall, autojump_clock):
    user = [{"start": 1, "end": 2, "text": "One."}, {"start": 3, "end": 7, "text": "Two."}]
    script = {"user": user, "reply": [{"text": "Yes."}], "options": {"endpointing.min_delay": 1.5}}
    result = await simulate({**script, "call": {"stalls": [stall]}})
    assert result.lines == ["user: One. Two.", "assistant: Yes."]
    assert result.times("playback_started") == (await simulate(script)).times("playback_started")
