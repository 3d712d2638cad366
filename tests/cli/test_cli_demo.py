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
from trio_agent.demo.steps import STEPS


@pytest.mark.models
def test_the_demo_pauses_resumes_cuts_and_answers_again(tmp_path):
    command = [sys.executable, "-m", "trio_agent", "demo", "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert str(tmp_path / "demo" / "call.wav") in result.stdout
    events = [
        json.loads(line) for line in (tmp_path / "demo/events.jsonl").read_text().splitlines()
    ]
    messages = [item for item in events[-1]["history"] if item["type"] == "message"]
    assert [(each["role"], each["interrupted"]) for each in messages][:2] == [
        ("user", False),
        ("assistant", True),
    ]
    assert "sky" in messages[0]["text"]
    assert "Paris" in messages[-1]["text"]
    assert any(each["type"] == "agent_false_interruption" and each["resumed"] for each in events)
    assert soundfile.read(tmp_path / "demo/call.wav")[0].max(axis=0).min() > 0.1


async def test_the_caller_gives_up_at_a_step_that_comes_to_nothing(autojump_clock):
    graph = Graph(
        vad="energy",
        turn_model=None,
        overlap=None,
        stt={"use": "scripted", "says": ["why"]},
        llm={"use": "scripted", "replies": [{"on": "*", "text": "word " * 20}]},
        tts="scripted",
        options={"interruption.enabled": False, "interruption.discard_if_protected": True},
    )
    tone = AudioFrame.from_floats(0.3 * np.sin(np.arange(16000) / 8), 16000)
    announced = []
    caller = Caller(STEPS, [tone] * len(STEPS), announced.append)
    async with open_session(Agent(), caller, graph) as session:
        await session.wait_closed()
    assert len(announced) == 2
    verdicts = [line.split()[0] for line in checklist(caller.seen).splitlines()]
    assert verdicts == ["ok"] + ["FAILED"] * (len(STEPS) - 1)
