"""Fillers, hold audio, transfers and hanging up."""

import numpy as np
import pytest
import soundfile
import trio
from task_kit import calls, says, script, spoken

from trio_agent import Agent, AudioFrame, ConfigError, RunContext, end_call, function_tool
from trio_agent.tasks import AskYesNo
from trio_agent.testing import open_chat, simulate

# The caller's turn ends at 4.5, and the tool starts then. An answer takes 0.4 s to be heard.
REPLIES = [calls("go", "work"), {"on": "done", "text": "All done."}]
HUM = AudioFrame(np.full(2400, 1000, np.int16), 24000)


def slow_agent(seconds, hold_audio=None, **settings):
    @function_tool(**settings)
    async def work():
        await trio.sleep(seconds)
        return "done"

    return Agent(tools=[work], hold_audio=hold_audio)


@pytest.mark.parametrize(
    ("seconds", "lines", "starts"),
    [
        (0.9, ["All done."], [5.8]),
        (1.05, ["All done."], [5.95]),
        (5, ["One moment.", "All done."], [5.6, 9.9]),
    ],
    ids=["quick", "done before the filler is heard", "slow"],
)
async def test_a_filler_is_said_only_if_the_tool_still_runs(autojump_clock, seconds, lines, starts):
    result = await simulate(script("go", reply=REPLIES), slow_agent(seconds, filler="One moment."))
    assert result.times("tool_started") == [4.5]
    assert (spoken(result), result.times("playback_started")) == (lines, starts)


async def test_a_filler_that_has_begun_is_finished(autojump_clock):
    result = await simulate(script("go", reply=REPLIES), slow_agent(1.5, filler="wait " * 10))
    assert [each.interrupted for each in result.find("playback_finished")] == [False, False]


async def test_a_filler_does_not_talk_over_the_caller(autojump_clock):
    scenario = script(user=[says(3, "go"), says(5.2, "and also", 3)], reply=REPLIES)
    result = await simulate(scenario, slow_agent(6, filler="One moment."))
    assert spoken(result)[-1] == "All done."
    assert all(start > 8.2 for start, _ in result.audible)


async def test_a_fillers_delay_counts_from_the_end_of_a_task(autojump_clock):
    @function_tool(filler="One moment.")
    async def work():
        await AskYesNo("Sure?")
        await trio.sleep(3)
        return "done"

    result = await simulate(script("go", "yes", reply=REPLIES), Agent(tools=[work]))
    assert spoken(result) == ["Sure?", "One moment.", "All done."]
    assert result.times("playback_started") == [4.6, 11.9, 14.2]


def stretches(result):
    """What sounded when: the hold audio is a constant, and the voice is a tone."""
    samples, size, found = result.audio.samples.astype(int), 480, []
    for n, block in enumerate(samples[: len(samples) // size * size].reshape(-1, size)):
        kind = "voice" if block.min() < -2000 else "hold" if block.min() > 900 else None
        if found and found[-1][0] == kind:
            found[-1][2] = (n + 1) / 50
        else:
            found.append([kind, n / 50, (n + 1) / 50])
    assert samples.max() <= 8192, "the two were mixed"
    return [(kind, start, end) for kind, start, end in found if kind]


def near(*expected):
    return [(kind, *(pytest.approx(t, abs=0.09) for t in span)) for kind, *span in expected]


@pytest.mark.parametrize("retracts", [True, False])
async def test_hold_audio_fills_the_silence_and_nothing_else(autojump_clock, retracts):
    call = {"retracts": retracts, "lead": 1.0 if retracts else 0.04}
    agent = slow_agent(5, HUM, filler="wait " * 10)
    result = await simulate(script("go", reply=REPLIES, call=call), agent)
    assert stretches(result) == near(
        ("hold", 4.5, 5.6), ("voice", 5.6, 6.6), ("hold", 6.6, 9.5), ("voice", 9.9, 10.1)
    )
    assert len(result.find("playback_started")) == 2


async def test_hold_audio_stops_for_the_caller_and_goes_on_afterwards(autojump_clock):
    scenario = script(user=[says(3, "go"), says(6, "hello", 2)], reply=REPLIES)
    result = await simulate(scenario, slow_agent(10, HUM))
    assert stretches(result) == near(
        ("hold", 4.5, 6.05),
        ("hold", 8.5, 14.5),
        ("voice", 14.9, 15.1),
    )


async def test_there_is_no_hold_audio_while_a_task_waits_for_the_caller(autojump_clock):
    @function_tool
    async def work():
        await AskYesNo("Sure?")
        await trio.sleep(3)
        return "done"

    result = await simulate(script("go", "yes", reply=REPLIES), Agent(tools=[work], hold_audio=HUM))
    assert stretches(result) == near(
        ("voice", 4.6, 4.7), ("hold", 10.8, 13.8), ("voice", 14.2, 14.4)
    )


async def test_hold_audio_from_a_file(autojump_clock, tmp_path):
    path = tmp_path / "hold.wav"
    with pytest.raises(ConfigError, match=r"hold\.wav"):
        await simulate(script("go", reply=REPLIES), slow_agent(2, path))
    soundfile.write(path, np.full((48000, 2), 1000, np.int16), 8000)
    result = await simulate(script("go", reply=REPLIES), slow_agent(2, path))
    assert stretches(result) == near(("hold", 4.5, 6.5), ("voice", 6.9, 7.1))


@function_tool
async def transfer(context: RunContext):
    await context.session.transfer("+12025550100")


@pytest.mark.parametrize(
    ("tool", "reason", "transfers"),
    [(transfer, "transferred", ["+12025550100"]), (end_call, "agent_hang_up", [])],
)
async def test_the_last_words_are_said_before_the_call_ends(
    autojump_clock, tool, reason, transfers
):
    reply = calls("go", tool.name) | {"text": "word " * 20}
    result = await simulate(script("go", reply=[reply]), Agent(tools=[tool]))
    assert (result.close_reason, result.transfers) == (reason, transfers)
    [finished] = result.find("playback_finished")
    assert (finished.interrupted, result.times("close")) == (False, [round(finished.t, 3)])


async def test_a_caller_who_has_hung_up_is_not_transferred(autojump_clock):
    reply = calls("go", "transfer") | {"text": "word " * 40}
    result = await simulate(script("go", reply=[reply], until=6), Agent(tools=[transfer]))
    assert (result.close_reason, result.transfers) == ("hang_up", [])


async def test_a_transport_that_cannot_transfer_leaves_the_call_going(autojump_clock):
    llm = {"use": "scripted", "replies": [calls("go", "transfer"), {"text": "I cannot."}]}
    async with open_chat(Agent(tools=[transfer]), llm) as chat:
        (await chat.send("go")).check_call("transfer").check_reply("I cannot.")
        assert chat.session.close_reason is None
