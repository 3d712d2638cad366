"""Scenario files: their errors, their encodings, and writing them out."""

import re
import tomllib
from pathlib import Path

import pytest

from trio_agent import ConfigError
from trio_agent.testing import Action, Reply, Scenario, Utterance, simulate

ROOT = Path(__file__).parents[2]
USER = "[[user]]\nstart = 1\nend = 2\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("untill = 3", "unknown key 'untill'. Did you mean 'until'?"),
        ("until = -1", "'until' must be a number of seconds"),
        ("until = nan", "'until' must be a number of seconds"),
        ("until = 1979-05-27", "'until' must be a number of seconds"),
        ("version = 2\nnew = 1", "version 2, which needs a newer trio-agent"),
        ("[user]\nstart = 1", "'user' must be a list of tables: write [[user]]"),
        ("user = [1]", "user 1: this must be a table"),
        ("[[user]]\nstart = 1", "user 1: the key 'end' is missing"),
        ("[[user]]\nstart = true\nend = 2", "user 1: 'start' must be a number"),
        ("[[user]]\nstart = 3\nend = 2", "'end' (2) is before 'start' (3)"),
        (USER + "overlap = 'backchanel'", "Did you mean 'backchannel'?"),
        (USER + "complete = 2", "'complete' must be a number from 0 to 1"),
        (USER + "interim = 'yes'", "'interim' must be true, false or a list"),
        ((USER + "text = 'a'\n") * 2, "user 2: it starts at 1, but user 1 speaks until 2"),
        ("[[reply]]\ntext = [1]", "reply 1: 'text' must be text or a list of texts"),
        ("[[reply]]\ncalls = [{ nam = 'a' }]", "calls 1: unknown key 'nam'. Did you mean 'name'?"),
        ("[[speech]]\nword_times = [[1, 0]]", "[start, end] pairs, in order"),
        ("[[tool]]\nname = 'a b'", "tool 1: 'a b' cannot name a tool"),
        ("[[tool]]\nname = 'a'\n" * 2, "tool 2: there is a tool named 'a' already"),
        ("[[tool]]\nname = 'a'\nparameters = { n = 'intger' }", "Did you mean 'integer'?"),
        ("[[tool]]\nname = 'a'\nreturns = 1\nraises = 'b'", "both 'returns' and 'raises'"),
        ("[agents.sales]\n[[tool]]\nname = 'a'\nhandoff = 'sale'", "Did you mean 'sales'?"),
        ("[agents.a]\nturn_hook = { sy = 'x' }", "agents: a: turn_hook: unknown key 'sy'"),
        ("[agent]\ntools = ['a']", "'a' is not defined"),
        ("[[action]]\nat = 1\ndo = 'hangup'", "Did you mean 'hang_up'?"),
        ("[[action]]\nat = 1\ndo = 'say'", "do = 'say' needs 'text'"),
        ("[[action]]\nat = 1\ndo = 'commit'\nforce = true", "do = 'commit' takes no 'force'"),
        ("[[action]]\nat = 1\ndo = 'keys'\ntext = 'x'", "cannot send 'x'"),
        ("[options]\ninterruption.min_word = 1", "Did you mean 'interruption.min_words'?"),
        ("[tts]\nttbf = 1", "tts: unknown key 'ttbf'. Did you mean 'ttfb'?"),
        ("[expect]\nhistroy = []", "expect: unknown key 'histroy'. Did you mean 'history'?"),
        ("[expect]\nhistory = ['usr: Hi']", "Did you mean 'user'?"),
        ("[expect]\nagent_states = ['speeking']", "Did you mean 'speaking'?"),
        ("[expect]\ncounts = { errors = 0 }", "Did you mean 'error'?"),
        ("[expect]\ncounts = { error = -1 }", "'error' must be a whole number"),
        ("[expect]\nevents = [{ t = 1 }]", "events 1: the key 'type' must name"),
        ("[expect]\nno_events = [{ type = 'error', sorce = 'x' }]", "Did you mean 'source'?"),
        (
            "[expect]\nno_events = [{ type = 'conversation_item_added', item = { rol = 'user' } }]",
            "item: unknown key 'rol'",
        ),
        ("[expect]\nrequests = [{ contains = 'x' }]", "'contains' must be a list of texts"),
    ],
)
def test_a_wrong_file_names_itself_and_the_cause(text, message, tmp_path):
    (path := tmp_path / "call.toml").write_text(text)
    with pytest.raises(ConfigError) as caught:
        Scenario.load(path)
    assert str(caught.value).startswith(f"{path}: ") and message in str(caught.value)


def test_python_gets_the_same_checks_and_takes_dicts():
    with pytest.raises(ConfigError, match="'start' must be a number"):
        Utterance(start="1", end=2)
    assert Scenario(user=[{"start": 1, "end": 2}]) == Scenario(user=(Utterance(start=1, end=2),))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_loads(encoding, tmp_path):
    (path := tmp_path / "call.toml").write_text(USER + "text = 'Ça va?'", encoding, newline="\r\n")
    assert Scenario.load(path).user[0].text == "Ça va?"


def test_every_scenario_survives_being_written_out():
    awkward = Scenario(
        options={"error_message": None},
        reply=[Reply(text='"a"\n\\ \x00 好', calls=[{"name": "a", "arguments": {"b": [1]}}])],
        action=[Action(at=1, do="update_options", options={"timeouts.tool": 1})],
    )
    files = sorted((ROOT / "tests/scenarios").glob("*.toml"))
    assert files
    for scenario in [awkward, *map(Scenario.load, files)]:
        assert Scenario.from_dict(tomllib.loads(scenario.to_toml())) == scenario


async def test_the_manuals_scenario_holds(autojump_clock):
    manual = (ROOT / "docs/scenarios.md").read_text()
    script, *_, expect = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", manual, re.S))
    (await simulate(script)).check(**expect["expect"])


async def test_the_manuals_simulations_pass(autojump_clock):
    manual, names = (ROOT / "docs/testing.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.S)), names)
    await names["test_booking"](autojump_clock)
    await names["test_a_notice_waits_its_turn"](autojump_clock)
