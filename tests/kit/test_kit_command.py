"""`trio-agent simulate`."""

import json

import pytest

from trio_agent.cli import main

GOOD = '[agent]\ngreeting = "Hello."\n[expect]\nhistory = ["assistant: Hello."]\n'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "calls").mkdir()
    (tmp_path / "empty").mkdir()
    (tmp_path / "calls/good.toml").write_text(GOOD)
    (tmp_path / "calls/wrong.toml").write_text(GOOD.replace(": Hello", ": Bye"))
    (tmp_path / "good.toml").write_text(GOOD)
    (tmp_path / "typo.toml").write_text("[agnt]")
    agent = "from trio_agent import Agent\nclass Curt(Agent):\n    greeting = 'Bye.'\n"
    (tmp_path / "curt.py").write_text(agent)
    return tmp_path


def test_a_failed_expectation_exits_1_with_the_difference(folder, capsys):
    assert main(["simulate", "calls"]) == 1
    out = capsys.readouterr().out
    assert 'wanted ["assistant: Bye."]' in out and "0.20  playback_started" in out
    assert out.endswith("1 of 2 scenarios hold\n")


def test_json_prints_only_events(folder, capsys):
    assert main(["simulate", "calls/wrong.toml", "--json"]) == 1
    out, err = capsys.readouterr()
    assert [json.loads(line) for line in out.splitlines()][-1]["type"] == "close"
    assert "history differs" in err


def test_the_users_agent_is_run_and_recorded(folder):
    assert main(["simulate", "calls/wrong.toml", "--agent", "curt.py:Curt", "--out", "out"]) == 0
    assert "Bye." in (folder / "out/wrong/events.jsonl").read_text()
    assert (folder / "out/wrong/call.wav").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("good.toml typo.toml", "typo.toml: unknown key 'agnt'. Did you mean 'agent'?"),
        ("missing.toml", "missing.toml: no such scenario file"),
        ("empty", "has no .toml files"),
        ("good.toml --agent curt.py:Kurt", "Kurt"),
        ("good.toml calls --out out", "would both be recorded"),
        ("good.toml --out typo.toml", "cannot make the folder"),
    ],
)
def test_bad_input_exits_2_before_anything_runs(arguments, message, folder, capsys):
    assert main(["simulate", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert out == "" and message in err
