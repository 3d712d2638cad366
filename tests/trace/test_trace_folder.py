"""`report` and `replay` on a folder of calls, with trouble planted in some."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from traced_calls import BARGE_IN, record, rewrite, says

from trio_agent.cli import main
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.trace import _folder, read_trace

WORDS = '=1+1 <img src=x onerror="document.title=1"> $rows'
OKAY = {"text": "Okay."}
ASKS = {"user": [says(0.5, "Hello.")], "reply": [OKAY]}


class SlowLLM(ScriptedLLM):
    label = "sluggish"


CALLS = {
    "fine": ASKS,
    "day 2/#1 50%": {**ASKS, "user": [says(0.5, WORDS)]},
    "paused": {**ASKS, "user": [says(0.5, "I want"), says(2.2, "some tea.")]},
    "barge_in": {**BARGE_IN, "user": [BARGE_IN["user"][0], says(4.5, "Stop please.")]},
    "cough": {**BARGE_IN, "user": [BARGE_IN["user"][0], {"start": 3.3, "end": 4.0}]},
    "tool": {
        "user": [says(0.5, "Hello."), says(4.5, "Find it.")],
        "reply": [{"on": "Find*", "calls": [{"name": "find"}]}, OKAY],
        "tool": [{"name": "find", "error": "The list is down."}],
    },
    "retry": {**ASKS, "reply": [{"error": "retryable", "times": 1}, OKAY]},
    "private": {
        "options": {"recording.private": True},
        "user": [says(0.5, "Zebediah here.")],
        "reply": [{"calls": [{"name": "pay"}], "times": 1}, {"text": "Sorry Zebediah."}],
        "tool": [{"name": "pay", "error": "Zebediah has no card."}],
    },
}


@pytest.fixture(scope="session")
def recorded_calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    for name, scenario in CALLS.items():
        record(scenario, folder / name)
    llm = SlowLLM(replies=[{**OKAY, "ttft": 7.6, "duration": 7.6}])
    record(ASKS, folder / "slow", providers={"llm": llm})
    whole = (folder / "fine" / "trace.jsonl").read_bytes()
    for name, content in {"killed": whole[: whole.index(b"speech_played")], "torn": b"{"}.items():
        (folder / name).mkdir()
        (folder / name / "trace.jsonl").write_bytes(content)
    return folder


@pytest.fixture
def calls(recorded_calls, tmp_path):
    return Path(shutil.copytree(recorded_calls, tmp_path / "calls"))


def figures(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_the_figures_name_what_was_planted(calls, capsys):
    report = figures(capsys, "report", calls)
    totals = report["totals"]
    assert (totals["calls"], totals["unfinished"], totals["damaged"]) == (10, 1, 1)
    assert totals["ended"] == {"end_of_input": 9, "unfinished": 1}
    assert totals["slow_replies"]["by"] == {"LLM sluggish": 1}
    assert totals["tool_errors"]["by"] == {"find": 1, "pay": 1}
    assert list(totals["provider_errors"]["by"].values()) == [1]
    for kind in ("cut_offs", "false_pauses", "interruptions", "long_silences"):
        assert totals[kind]["count"] == 1, kind
    assert (totals["latency"]["median"], totals["latency"]["max"]) == (0.7, 8.0)
    assert totals["providers"]["LLM sluggish"]["median"] == 7.6
    assert totals["usage"]["llm_completion_tokens"] > 20
    worst = report["calls"][0]
    assert (worst["call"], worst["worst_at"]) == ("slow", 1.5)
    assert {row["call"] for row in report["calls"][-3:]} == {"fine", "barge_in", "day 2/#1 50%"}
    assert report["damaged"][0]["call"] == "torn"
    assert report == json.loads((calls / "report.json").read_text("utf-8"))


def test_the_csv_has_the_same_figures_and_no_formula(calls, capsys):
    report = figures(capsys, "report", calls)

    def table(name):
        with (calls / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    rows = table("report.csv")
    assert [(r["call"], float(r["score"])) for r in rows] == [
        (r["call"], r["score"]) for r in report["calls"]
    ]
    assert f"'{WORDS}" in [row["first_words"] for row in rows]
    assert {"figure": "tool_errors.by.find", "value": "1"} in table("report.totals.csv")


def test_a_private_call_stays_private_and_bad_traces_are_named(calls, capsys):
    assert main(["report", str(calls)]) == 0
    out, err = capsys.readouterr()
    assert out.strip() == str(calls / "report.html")
    assert "torn" in err and "killed" in err and "1 damaged trace" in err
    written = [path.read_text("utf-8") for path in calls.glob("report.*")]
    assert len(written) == 4 and not any("Zebediah" in text for text in written)
    assert (calls / "killed" / "report.html").exists()


def test_a_trace_that_contradicts_itself_stops_no_other(calls, capsys):
    def spoil(records):
        return [{**r, "totals": {"models": 3}} if r["type"] == "usage" else r for r in records]

    rewrite(read_trace(calls / "fine"), calls / "renamed.jsonl", spoil)
    (calls / "notes.jsonl").write_text('{"not": "a trace"}\n')
    damaged = figures(capsys, "report", calls)["damaged"]
    assert [each["call"] for each in damaged] == ["renamed.jsonl", "torn"]


@pytest.mark.slow
def test_several_processes_give_the_same_figures(calls, capsys, monkeypatch):
    alone = figures(capsys, "report", calls)
    monkeypatch.setattr(_folder, "_CALLS_PER_PROCESS", 1)
    assert figures(capsys, "report", calls) == alone


def test_a_bar_leads_to_its_calls_and_a_row_to_its_moment(calls, tmp_path, open_page):
    main(["report", str(calls), "--out", str(tmp_path / "pages" / "today.html")])
    for size in ((390, 844), (844, 340), (1280, 720)):
        page = open_page(tmp_path / "pages" / "today.html", size=size)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    names = page.locator("#calls tbody a")
    assert names.first.inner_text() == "slow" and WORDS in page.inner_text("#calls")
    assert page.locator("img").count() == 0 and "torn" in page.locator(".note").first.inner_text()

    page.get_by_role("button", name="Turns").press("Enter")
    assert set(names.all_inner_texts()[:3]) == {"tool", "barge_in", "paused"}
    page.fill("#find", "LIST is down")
    assert names.all_inner_texts() == ["tool"]
    page.fill("#find", "50%")
    names.click()
    assert page.inner_text("li.caller p") == WORDS
    page.go_back()
    page.fill("#find", "")

    for bar, call, moment in [
        ("LLM sluggish", "slow", "Hello."),
        ("find 1 of 1 run", "tool", "The list is down."),
        ("Cut-offs 1 A turn", "paused", "went on after a pause of 0.70 s"),
        ("Interruptions 1", "barge_in", "is cut off"),
    ]:
        page.get_by_role("button", name=bar).press("Enter")
        assert names.all_inner_texts() == [call]
        page.click("#calls .moment")
        page.wait_for_url(f"**/{call}/report.html#*")
        assert moment in page.inner_text("#now")
        page.go_back()
        page.wait_for_function("() => document.querySelectorAll('#calls tbody tr').length == 1")


def test_the_table_points_to_the_better_delay(calls, capsys):
    assert main(["replay", str(calls), "--set", "endpointing.min_delay=0.6,0.9,1.4"]) == 0
    out, err = capsys.readouterr()
    rows = [line.split() for line in out.splitlines()[3:7]]
    assert [row[:3] for row in rows[1:]] == [
        ["0.6", "1", "0.60"],
        ["0.9", "0", "0.90"],
        ["1.4", "0", "1.40"],
    ]
    assert [row[-1] == "best" for row in rows] == [False, False, True, False]
    assert "cannot know how the callers would have reacted" in out and "torn" in err


def test_a_replay_says_which_way_and_in_which_calls(calls, capsys):
    report = figures(capsys, "replay", calls, "--set", "interruption.enabled=false")
    [tried] = report["settings"]
    assert {each["call"] for each in tried["calls_changed"]} == {"barge_in", "cough"}
    assert tried["changes"]["pause"] == {"gone": 2, "new": 0, "earlier": 0, "later": 0}
    assert tried["changes"]["finish"]["earlier"] == 1
    assert (report["as_recorded"]["interruptions"], tried["interruptions"]) == (1, 0)


def test_a_simulated_call_gives_the_same_table_as_its_replay_would(calls, capsys):
    arguments = ("replay", calls, "--set=endpointing.min_delay=0.9")
    direct = figures(capsys, *arguments)
    for path in calls.glob("**/trace.jsonl"):
        path.write_bytes(path.read_bytes().replace(b'"simulated": true', b'"simulated": false'))
    assert figures(capsys, *arguments) == direct


def test_without_settings_each_call_must_replay_the_same(calls, capsys):
    assert main(["replay", str(calls)]) == 0
    assert "changes no decision" in capsys.readouterr().out

    def delay(records):
        return [{**r, "t": r["t"] + 0.1} if r.get("state") == "paused" else r for r in records]

    rewrite(read_trace(calls / "cough"), calls / "cough" / "trace.jsonl", delay)
    assert main(["replay", str(calls)]) == 1
    assert "cough: 1 decision" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("given", "tried"),
    [
        (["interruption.min_words=1", "interruption.min_words=2"], [[1], [2]]),
        (["interruption.min_words=[1, 2]"], [[1], [2]]),
        (
            ["interruption.min_words=1,2,", "error_message=No, sorry."],
            [[1, "No, sorry."], [2, "No, sorry."]],
        ),
    ],
)
def test_values_may_be_listed_or_repeated(given, tried, calls, capsys):
    report = figures(capsys, "replay", calls / "day 2", *(f"--set={each}" for each in given))
    assert [list(each["options"].values()) for each in report["settings"]] == tried


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["replay", "--set=endpointing.min_delay=0.3,soon"], "soon"),
        (["replay", "--set=endpointing.min_dely=1,2"], "min_delay"),
        (["replay", "--set=interruption.mode=adaptive"], "needs an overlap detector"),
        (["replay", "--export=test.toml"], "takes one call"),
        (["report", "--out=fine/trace.jsonl"], "Choose another name"),
        (["report", "--out=fine"], "Choose another name"),
    ],
)
def test_a_mistake_is_named(arguments, complaint, calls, capsys, monkeypatch):
    monkeypatch.chdir(calls)
    assert main([*arguments, "."]) == 2
    assert complaint in capsys.readouterr().err
