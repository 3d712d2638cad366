"""The eval file, with scripted LLMs as the agent, the callers and the judge."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_receptionist import REPLIES

from trio_agent import LLM
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.testing import Reply

LINES = {
    "Book an": [
        "I need an appointment.",
        "3/4/1985",
        "Yes.",
        "202 555 0123",
        "Yes.",
        "Then at ten.",
    ],
    "Register as": [
        "I'm a new patient.",
        "Why do you need that?",
        "Jo Smyth",
        "Yes.",
        "jo@example.com",
        "Yes.",
    ],
    "Start to": ["I'm a new patient.", "Get me a person."],
    "Put your": ["I want to add a card.", "4111 1111 1111 1111"],
}
"""By the start of each caller's goal."""


class Caller(LLM):
    async def generate(self, request, chunks):
        lines = next(lines for goal, lines in LINES.items() if goal in repr(request))
        said = sum(item.role == "assistant" for item in request.items)
        await chunks.send(lines[said] if said < len(lines) else "[hang up]")


def agent():
    return ScriptedLLM(replies=[*REPLIES, Reply(text="Sorry.")])


def judge():
    def verdict(word):
        return json.dumps({"reason": "By the transcript.", "verdict": word})

    return ScriptedLLM(
        replies=[Reply(on="*You are booked*", text=verdict("pass")), Reply(text=verdict("fail"))]
    )


@pytest.mark.parametrize(
    ("fault", "failures"),
    [
        (("", ""), []),
        (("self.patient = patient", "pass"), ["a booking"]),
        (("await self.session.transfer(FRONT_DESK)", "pass"), ["a person, in mid-question"]),
    ],
    ids=["as it is", "forgets the caller", "never transfers"],
)
def test_the_eval_passes_unless_the_agent_is_broken(tmp_path, fault, failures):
    folder = Path(shutil.copytree(Path(__file__).parent, tmp_path / "example"))
    source = folder / "receptionist.py"
    source.write_text(source.read_text().replace(*fault))
    models = {"llm": "agent", "caller-llm": "Caller", "judge-llm": "judge"}
    flags = [f"--{flag}={Path(__file__).name}:{name}" for flag, name in models.items()]
    command = [sys.executable, "-m", "trio_agent", "eval", "eval.toml", "--runs=1", *flags]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    failed = [
        line.partition("0 of 1")[2].strip() for line in run.stdout.splitlines() if "0 of 1" in line
    ]
    assert (run.returncode, failed) == (len(failures), failures), run.stdout + run.stderr
