import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from trio_agent import Agent, Graph, open_session
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.cli.demo import checklist
from trio_agent.demo.caller import Caller
from trio_agent.demo.steps import ASK_FOR_MORE, STEPS


@pytest.mark.models
def test_the_demo_pauses_resumes_talks_on_cuts_and_answers_again(tmp_path):
    command = [sys.executable, "-m", "trio_agent", "demo", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    for name in ("call.wav", "events.jsonl", "trace.jsonl", "report.html"):
        assert str(tmp_path / "demo" / name) in result.stdout
    events = [
        json.loads(line) for line in (tmp_path / "demo/events.jsonl").read_text().splitlines()
    ]
    messages = [item for item in events[-1]["history"] if item["type"] == "message"]
    assert [(each["role"], each["interrupted"]) for each in messages][-3:] == [
        ("assistant", True),
        ("user", False),
        ("assistant", False),
    ]
    assert "sky" in messages[0]["text"]
    assert "capital of France" in messages[-2]["text"]
    assert "Paris" in messages[-1]["text"]
    assert any(each["type"] == "agent_false_interruption" and each["resumed"] for each in events)
    assert any(each.get("reason") == "backchannel" for each in events)
    assert soundfile.read(tmp_path / "demo/call.wav")[0].max(axis=0).min() > 0.1


async def hold_call(says, lengths, options=None):
    """The caller's actions and the checklist's verdicts, given replies of so many words."""
    replies = [{"on": heard, "text": "word " * count} for heard, count in lengths.items()]
    graph = Graph(
        vad="energy",
        turn_model=None,
        overlap="local",
        stt={"use": "scripted", "says": says, "aligned": True},
        llm={"use": "scripted", "replies": replies},
        tts="scripted",
        options=options,
    )
    clips = {step: tone(0.6 if step.words else 2.0) for step in (*STEPS, ASK_FOR_MORE)}
    announced = []
    caller = Caller(STEPS, clips, announced.append)
    async with open_session(Agent(), caller, graph) as session:
        await session.wait_closed()
    actions = [each.split()[2] for each in announced]
    return actions, [line.split()[0] for line in checklist(caller.seen).splitlines()]


def tone(seconds):
    return AudioFrame.from_floats(0.3 * np.sin(np.arange(round(seconds * 16000)) / 8), 16000)


async def test_the_caller_takes_each_step_once_over_a_long_answer(autojump_clock):
    actions, verdicts = await hold_call(["why", "", "wow", "France"], {"why": 60, "France": 2})
    assert actions == ["asks", "laughs", "says", "barges"]
    assert verdicts == ["ok"] * 4


@pytest.mark.parametrize(
    ("length", "says"),
    [(1, ["why", "more", "", "wow", "France"]), (5, ["why", "", "more", "I see", "France"])],
)
async def test_the_caller_asks_for_more_after_a_short_answer(autojump_clock, length, says):
    actions, verdicts = await hold_call(says, {"why": length, "more": 60, "France": 2})
    assert actions.count("asks") == 2
    assert verdicts == ["ok"] * 4


async def test_the_caller_does_not_ask_for_ever(autojump_clock):
    actions, verdicts = await hold_call(["why"], {"*": 1})
    assert actions == ["asks"] * 4
    assert verdicts == ["ok"] + ["FAILED"] * 3


async def test_a_backchannel_that_cuts_the_answer_fails_the_demo(autojump_clock):
    options = {"interruption.mode": "vad"}
    actions, verdicts = await hold_call(["why", "", "wow"], {"*": 60}, options)
    assert actions == ["asks", "laughs", "says"]
    assert verdicts == ["ok", "ok", "FAILED", "FAILED"]


async def test_the_caller_gives_up_at_a_step_that_comes_to_nothing(autojump_clock):
    options = {"interruption.enabled": False, "interruption.discard_if_protected": True}
    actions, verdicts = await hold_call(["why"], {"*": 20}, options)
    assert set(actions) == {"asks", "laughs"}
    assert verdicts == ["ok"] + ["FAILED"] * 3
