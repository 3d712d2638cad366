"""Follows the tutorial, and runs the recipes, from the manual's own text."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from trio_websocket import open_websocket_url

from trio_agent import Graph
from trio_agent.cli import main
from trio_agent.server import Settings, open_server
from trio_agent.testing import simulate

DOCS = Path(__file__).parents[1] / "docs"
BOOKING = {"name": "book_table", "arguments": {"name": "Lee", "people": 2}}


@pytest.fixture
def bistro(tmp_path, monkeypatch):
    """The reader's folder after the last step."""
    page = (DOCS / "tutorial.md").read_text()
    for text, name in re.findall(r"^```\w+\n(# (\w+\.\w+)\n.*?)^```", page, re.S | re.M):
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)


def test_the_tutorials_tests_pass(bistro):
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "3 passed" in done.stdout, done.stdout


@pytest.fixture
def then_the_last_commands(bistro):
    yield
    page = (DOCS / "tutorial.md").read_text()
    commands = re.findall(r"^trio-agent ((?:report|replay) .*)", page, re.M)
    assert [main(command.split()) for command in commands] == [0, 0]


async def test_the_tutorials_agent_is_served_and_recorded(then_the_last_commands, capsys):
    assert main(["graph", "graph.toml"]) == 0
    assert "book_table(name, people)" in capsys.readouterr().out
    replies = [{"on": "Two*", "calls": [BOOKING]}, {"on": "Booked.", "text": "Done."}]
    stages = dict.fromkeys(("stt", "tts")) | {"llm": {"use": "scripted", "replies": replies}}
    graph = Graph.load("graph.toml").with_providers(**stages)
    async with (
        open_server(graph=graph, port=0, settings=Settings(out=Path("calls"))) as server,
        open_websocket_url(f"ws://127.0.0.1:{server.port}/ws") as socket,
    ):
        await socket.send_message('{"type": "text", "text": "Two for Lee."}')
        while json.loads(await socket.get_message()).get("text") != "Done.":
            pass
        await socket.send_message('{"type": "hang_up"}')
        await server.drain(30)


@pytest.fixture(scope="module")
def recipes():
    names = {"__name__": __name__}
    for code in re.findall(
        r"^```python\n(.*?)^```", (DOCS / "recipes.md").read_text(), re.S | re.M
    ):
        exec(code, names)
    return names


def says(*texts):
    return [{"start": 1 + 6 * n, "end": 2 + 6 * n, "text": text} for n, text in enumerate(texts)]


@pytest.mark.parametrize(("answer", "output"), [("Yes.", "Cancelled."), ("No.", "*keep it.")])
async def test_asking_before_acting(recipes, answer, output, autojump_clock):
    reply = [{"on": "Cancel.", "calls": [{"name": "cancel_order", "arguments": {"number": 7}}]}]
    result = await simulate(
        {"user": says("Cancel.", answer), "reply": reply}, recipes["Canceller"]()
    )
    result.check(requests=[{"input": output}])


async def test_hanging_up_on_silence(recipes, autojump_clock):
    result = await simulate({"until": 60}, recipes["Patient"]())
    assert result.lines == ["assistant: Are you still there?", "assistant: Goodbye."]
    assert result.close_reason == "silence"


async def test_a_protected_notice(recipes, autojump_clock):
    result = await simulate({"user": says("Hello?")}, recipes["Recorded"]())
    assert result.lines == ["assistant: This call is recorded.", "user: Hello?"]


async def test_retrieval(recipes, autojump_clock):
    result = await simulate({"user": says("Is there parking?")}, recipes["Informed"]())
    result.check(requests=[{"contains": ["free after six"], "lacks": ["Dogs"]}])


async def test_a_slow_job(recipes, autojump_clock):
    reply = [
        {"on": "Rebook.", "calls": [{"name": "rebook"}], "times": 1},
        {"on": "The time?", "text": "Noon.", "times": 1},
    ]
    scenario = {"user": says("Rebook.", "The time?"), "reply": reply}
    lines = (await simulate(scenario, recipes["Rebooker"]())).lines
    assert lines.index("assistant: Noon.") < lines.index("output: Rebooked.")


async def test_a_sentence_is_kept_from_the_voice(recipes, autojump_clock):
    scenario = {"user": says("How much?"), "reply": [{"text": "It is $5. Bye."}]}
    result = await simulate(scenario, actors={"reply_text": recipes["no_prices"]})
    assert result.lines[-1] == "assistant: A colleague can quote that. Bye."
