"""`trio-agent eval`, with scripted LLMs in all three parts."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from trio_agent import AudioFrame
from trio_agent.cli import main
from trio_agent.evals._line import through_a_phone_line

AGENT = """
import trio
from trio_agent import Agent, RunContext, function_tool

class Bistro(Agent):
    greeting = "Hello, this is the bistro on the corner of the old market square. How can I help?"
    booked = 0

    @function_tool
    async def book(self, context: RunContext, people: int) -> str:
        await trio.sleep(30)
        self.booked = context.userdata["seats"] = people
        return "Booked."

def fake(people):
    return f"Faked for {people}."
"""
GRAPH = """
agent = "bistro.py:Bistro"
vad = "energy"
turn_model = false
overlap = false
tts = "scripted"
stt = {use = "scripted", says = ["A table for two."]}
[llm]
use = "scripted"
replies = [
  {on = "A table*", calls = [{name = "book", arguments = {people = 2}}]},
  {on = "Booked.", text = "It is booked."},
  {on = "*", text = "Sorry."},
]
"""
EVAL = """
graph = "graph.toml"
runs = 2
caller_tts = "scripted"
caller_llm = {use = "scripted", replies = [
  {on = "Hello*", text = "A table for two."}, {on = "*", text = "[hang up]"}]}
judge_llm = {use = "scripted", replies = [
  {on = "*It is booked*", text = '{"reason": "It says so.", "verdict": "pass"}'},
  {on = "*", text = '{"reason": "It never says so.", "verdict": "fail"}'}]}

[[caller]]
name = "two <people>"
goal = "Book a table for two."
barge_in = 1

[caller.expect]
calls = [{name = "book", arguments = {people = 2}}]
no_calls = ["cancel"]
state = {agent.booked = 2, userdata.seats = 2}
close_reason = "hang_up"
criteria = ["The booking is confirmed."]
"""


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("bistro.py").write_text(AGENT)

    def run(*flags, file=("", ""), graph=("", "")):
        assert file[0] in EVAL and graph[0] in GRAPH
        Path("graph.toml").write_text(GRAPH.replace(*graph))
        Path("a.toml").write_text(EVAL.replace(*file))
        return main(["eval", "a.toml", *flags]), "".join(capsys.readouterr())

    return run


def junit():
    return ElementTree.parse("out/eval/junit.xml").find("testsuite")


def test_a_good_agent_passes(evaluate):
    status, output = evaluate()
    assert status == 0 and "100%  2 of 2  two <people>" in output
    assert [case.get("name") for case in junit()] == ["two <people> #1", "two <people> #2"]
    assert (junit().get("failures"), junit().get("errors")) == ("0", "0")


def test_a_broken_agent_fails_with_each_reason_and_its_report(evaluate):
    status, output = evaluate("--runs=1", graph=("people = 2", "people = 3"))
    assert status == 1 and junit().get("failures") == "1"
    assert 'no successful call book {"people": 2} in its place. Called: book' in output
    assert "agent.booked is 3, not 2" in output and "userdata.seats is 3, not 2" in output
    report = re.search(r"\S+report.html", output)[0]
    assert Path(report).is_file() and report in junit().find("testcase/failure").text


@pytest.mark.parametrize(
    ("fake", "result"),
    [('"Full."', "Full."), ('{error = "Down."}', "Down."), ('{use = "bistro.py:fake"}', "for 2.")],
)
def test_a_fake_replaces_the_tool(evaluate, fake, result):
    status, output = evaluate("--runs=1", file=("runs = 2", f"fakes.book = {fake}"))
    assert status == 1 and "agent.booked is 0" in output and "It never says so." in output
    assert result in next(Path("out").rglob("events.jsonl")).read_text()
    assert ("no successful call" in output) == ("error" in fake)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('"verdict": "pass"', '"verdict": "unclear"'), "the judge could not tell"),
        (('"verdict": "pass"', '"verdict": "sure"'), "the judge failed"),
        (('"*It is booked*",', '"*", error = "fatal",'), "the judge failed"),
        (('"Hello*",', '"Hello*", error = "fatal",'), "the caller's model failed"),
        (("runs = 2", 'llm = {use = "scripted", replies = [{error = "fatal"}]}'), "llm failed"),
    ],
)
def test_what_cannot_be_judged_is_an_error_and_never_a_pass(evaluate, change, message):
    changed = EVAL.replace(*change).replace("[[caller]]", "pass_rate = 0\n[[caller]]")
    status, output = evaluate("--runs=1", file=(EVAL, changed))
    assert status == 1 and message in output
    assert (junit().get("failures"), junit().get("errors")) == ("0", "1")


def test_a_call_that_goes_in_circles_fails(evaluate):
    changed = EVAL.replace("[hang up]", "Eh?").replace("runs = 2", "max_turns = 3\nruns = 1")
    status, output = evaluate(file=(EVAL, changed))
    assert status == 1 and "the call outlasted 3 turns" in output


def test_a_spoken_caller_is_transcribed_and_barges_in(evaluate):
    status, output = evaluate("--voice", "--runs=1")
    lines = next(Path("out").rglob("events.jsonl")).read_text().splitlines()
    greeting, turn = [item for item in json.loads(lines[-1])["history"] if "role" in item][:2]
    assert status == 0, output
    assert greeting["interrupted"] and "started_speaking_at" in turn["metrics"]


@pytest.mark.parametrize(("hertz", "passes"), [(100, False), (1000, True), (6000, False)])
def test_the_phone_line_keeps_only_its_band(hertz, passes):
    tone = 0.5 * np.sin(2 * np.pi * hertz * np.arange(24000) / 24000)
    heard = through_a_phone_line([AudioFrame.from_floats(tone, 24000)])
    assert len(heard) == 8000 and (heard.std() > 10000 if passes else heard.std() < 200)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("goal =", "gaol ="), "caller 1: unknown key 'gaol'"),
        (("runs = 2", "runs = 0"), "'runs' must be a whole number, 1 or more"),
        (("runs = 2", 'fakes.boook = "x"'), "no tool is named 'boook'"),
        (("agent.booked", "booked"), "unknown key 'booked'"),
        (('"graph.toml"', '"lost.toml"'), "no such graph file"),
        ((EVAL[EVAL.index("[caller.expect]") :], ""), "nothing would be checked"),
        ((EVAL[EVAL.index("[[caller]]") :], ""), "there is no caller"),
    ],
)
def test_a_mistake_in_the_file_is_named(evaluate, change, message):
    status, output = evaluate(file=change)
    assert status == 2 and message in output
