"""Tools that take their time: progress, fillers, duplicates, and replies that choose a tool."""

import pytest
import trio
from conversation_kit import OKAY, calls, errors, says, spoken, texts, typing, with_tool

from trio_agent import Agent, ConfigError, RunContext, function_tool
from trio_agent.testing import open_simulation, simulate
from trio_agent.trace import read_trace, replay

REPLIES = [
    calls("go", "work"),
    {"on": "*searching*", "text": "Searching."},
    {"on": "*halfway*", "text": "Halfway."},
    {"on": "found", "text": "Found it."},
    {"on": "story", "text": "word " * 40},
    OKAY,
]


async def search(context: RunContext):
    await context.update("searching")
    await trio.sleep(15)
    await context.update("halfway")
    await trio.sleep(15)
    return "found"


def sleeper(seconds):
    async def work():
        await trio.sleep(seconds)
        return "found"

    return work


def starts(result):
    return dict(zip(result.times("playback_started"), spoken(result), strict=True))


async def test_the_conversation_goes_on_beside_a_long_tool(autojump_clock, tmp_path):
    scenario = typing("go", "hello", reply=REPLIES)
    async with open_simulation(
        scenario, with_tool(search, cancellable=True), record=tmp_path
    ) as sim:
        await sim.sleep_until(5)
        assert sim.session.agent_state == "listening"
    result = sim.result
    assert spoken(result) == ["Searching.", "Okay.", "Halfway.", "Found it."]
    assert [event.text for event in result.find("tool_progress")] == ["searching", "halfway"]
    assert [line for line in result.lines if line.startswith("output")] == ["output: found"]
    assert any(text.endswith("Progress: searching") for text in texts(result.requests[2]))
    assert result.requests[1].tools == ()
    assert (await trio.to_thread.run_sync(replay, read_trace(tmp_path))).same


async def test_a_result_waits_until_the_floor_is_free(autojump_clock):
    result = await simulate(typing("go", "story", every=29, reply=REPLIES), with_tool(search))
    assert not any(getattr(item, "interrupted", False) for item in result.history)
    assert spoken(result)[-1] == "Found it."
    assert result.times("playback_started")[-1] > 34


async def test_a_flood_of_progress_is_one_speech(autojump_clock):
    async def work(context: RunContext):
        for count in range(3000):
            await context.update(f"row {count}")
        await trio.sleep(5)

    result = await simulate(typing("go", reply=REPLIES), with_tool(work))
    assert (errors(result), len(result.requests) <= 3) == ([], True)
    assert "row 2999" in result.requests[-1].instructions


async def test_a_fillers_delay_counts_silence(autojump_clock):
    reply = [calls("go", "work", text="word " * 30), OKAY]
    result = await simulate(typing("go", reply=reply), with_tool(sleeper(8), filler="Hm."))
    preamble_end = result.times("playback_finished")[0]
    assert result.times("playback_started")[1] == pytest.approx(preamble_end + 1.1)


async def test_a_barge_in_ends_the_filler(autojump_clock):
    scenario = typing("go", user=[says(1.5, "Wait.")], reply=REPLIES)
    result = await simulate(scenario, with_tool(sleeper(12), filler="Hm.", filler_interval=2))
    assert spoken(result) == ["Okay.", "Found it."]


async def test_fillers_repeat_in_turn(autojump_clock):
    agent = with_tool(sleeper(9), filler=["A.", "B."], filler_interval=3)
    result = await simulate(typing("go", reply=REPLIES), agent)
    first, second, third, _ = result.times("playback_started")
    assert spoken(result) == ["A.", "B.", "A.", "Found it."]
    assert (second - first, third - second) == pytest.approx((3.2, 3.2))


async def test_two_tools_do_not_fill_one_silence_twice(autojump_clock):
    tools = [function_tool(sleeper(1.8), name=name, filler=f"{name}.") for name in "ab"]
    scenario = typing("go", reply=[calls("go", "a", "b"), OKAY])
    for _ in range(20):  # Trio's order of tasks differs each time.
        assert spoken(await simulate(scenario, Agent(tools=tools))) == ["a.", "Okay."]


@pytest.mark.parametrize(
    ("rule", "runs"), [("allow", [1, 1, 2, 1]), ("reject_identical", [1, 2, 1]), ("reject", [1, 1])]
)
async def test_a_duplicate_call_is_refused_while_the_first_runs(autojump_clock, rule, runs):
    seen = []

    async def pay(amount: int):
        seen.append(amount)
        await trio.sleep(20)

    reply = [
        {"on": str(n), "calls": [{"name": "work", "arguments": {"amount": n}}]} for n in (1, 2)
    ]
    scenario = typing("1", "1", "2", "x", "x", "x", "1", reply=[*reply, OKAY])
    result = await simulate(scenario, with_tool(pay, on_duplicate=rule))
    assert seen == runs
    assert sum("already running" in line for line in result.lines) == 4 - len(runs)


@pytest.mark.parametrize(
    ("choice", "offered", "sent"),
    [
        ("none", [], "auto"),
        ("required", ["work", "other"], "required"),
        ("work", ["work"], "required"),
    ],
)
async def test_one_reply_chooses_its_tools(autojump_clock, choice, offered, sent):
    tools = [function_tool(sleeper(0), name=name) for name in ("work", "other")]
    async with open_simulation(typing(reply=REPLIES), Agent(tools=tools)) as sim:
        await sim.session.generate_reply("go" if offered else "hi", tool_choice=choice)
    first, *later = sim.result.requests
    assert ([tool.name for tool in first.tools], first.tool_choice) == (offered, sent)
    assert [(len(r.tools), r.tool_choice) for r in later] == [(2, "auto")] * bool(offered)


async def test_a_tool_choice_that_cannot_hold_is_loud(autojump_clock):
    async with open_simulation(typing(), with_tool(sleeper(0))) as sim:
        with pytest.raises(ConfigError, match="Did you mean 'work'"):
            sim.session.generate_reply(tool_choice="wrok")
        await sim.session.generate_reply("hi", tool_choice="required")
    assert "called none" in errors(sim.result)[0][1]


async def test_a_huge_result_is_cut_and_says_so(autojump_clock):
    async def work():
        return "start " + "x" * 5_000_000 + " end"

    result = await simulate(typing("go", reply=REPLIES), with_tool(work))
    output = result.history[3].output
    assert (len(output), output[:5], output[-3:]) == (100_000, "start", "end")
    assert "[cut from 5000010 characters]" in output
