import json
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
import soundfile
import trio
from traced_calls import BARGE_IN, BUSY_CALL, assert_same_playback, record, rewrite

from trio_agent import Agent, ConfigError, SkippingClock
from trio_agent.cli import main
from trio_agent.testing import simulate
from trio_agent.trace import export_scenario, read_trace, replay
from trio_agent.trace._format import RECORDS
from trio_agent.trace._record import log

SECRETS = "zebediah|7731|9468|restaurant|window|transfer me|mm-hmm|scripted fault|billing here"


def contents(folder):
    return {path.name: path.read_text("utf-8", "replace") for path in folder.iterdir()}


def test_a_recorded_call_leaves_four_files(busy_call):
    names = sorted(path.name for path in busy_call.path.parent.iterdir())
    assert names == ["call.wav", "events.jsonl", "report.html", "trace.jsonl"]


def test_recording_changes_no_time(tmp_path):
    result, _ = record(BARGE_IN, tmp_path)
    assert result.times("playback_started") == [2.2, 4.7]


def test_an_unrecorded_call_loads_nothing_of_this():
    code = """
import sys, trio, trio_agent
from trio_agent.testing import simulate
trio.run(simulate, {}, clock=trio_agent.SkippingClock())
print([name for name in sys.modules if name.startswith(("opentelemetry", "trio_agent.trace"))])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"


def test_the_manual_names_every_record_and_field():
    manual = (Path(__file__).parents[2] / "docs" / "traces.md").read_text("utf-8")
    named = set(re.findall(r"`(\w+)`", manual))
    assert not {name for kind, row in RECORDS.items() for name in (kind, *row.fields)} - named


def test_a_private_call_leaves_no_word_in_any_file(busy_call, tmp_path):
    found = re.findall(SECRETS, contents(busy_call.path.parent)["trace.jsonl"].lower())
    assert set(found) == set(SECRETS.split("|"))
    (tmp_path / "call.wav").write_bytes(b"an earlier call's audio")
    result, trace = record(BUSY_CALL, tmp_path, options={"recording.private": True})
    files = contents(tmp_path)
    assert sorted(files) == ["events.jsonl", "report.html", "trace.jsonl"]
    for text in files.values():
        # Times and ids hold digits by chance.
        text = re.sub(r"\d*\.\d+|item_\w+|sha256-\S+", "", text)
        assert not re.findall(SECRETS, text.lower())
    keys = [json.loads(line) for line in files["events.jsonl"].splitlines() if "dtmf" in line]
    assert "".join(key["digit"] for key in keys) == "xxxx#"
    assert "Zebediah" in " ".join(result.lines)
    again = replay(trace)
    assert again.same and "drop" in {each.kind for each in again.decisions}
    assert_same_playback(again.events, result.events)
    assert export_scenario(trace, tmp_path / "exported.toml") == []


def test_a_private_replay_keeps_sentence_ends_and_backchannels(tmp_path, trace_only):
    scenario = {
        **BUSY_CALL,
        "options": {"endpointing.min_delay": 2, "endpointing.punctuation_factor": 0.3},
        "user": [
            {"start": 1.3, "end": 1.9, "text": "yeah right okay sure", "overlap": "backchannel"},
            {"start": 3.0, "end": 3.6, "text": "Book a table.", "overlap": "backchannel"},
        ],
    }
    result, trace = record(scenario, tmp_path, options={"recording.private": True})
    assert result.times("user_turn_dropped") and result.find("playback_finished")[0].interrupted
    assert_same_playback(replay(trace).events, result.events)


def test_a_call_can_turn_private_midway(tmp_path):
    class Payment(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            self.session.update_options({"recording.private": True})

    _, trace = record(BARGE_IN, tmp_path, Payment())
    for text in contents(tmp_path).values():
        assert "Stop please" not in text and "All right" not in text
    assert "Count to ten." in contents(tmp_path)["trace.jsonl"]
    audio, rate = soundfile.read(tmp_path / "call.wav")
    assert audio[: 2 * rate].any() and not audio[round(2.2 * rate) :].any()
    assert replay(trace).same


@pytest.mark.parametrize("share", [0.15, 0.4, 0.62, 0.9])
def test_a_cut_off_trace_opens_with_a_warning(share, busy_call, tmp_path, capsys):
    whole, path = busy_call.path.read_bytes(), tmp_path / "trace.jsonl"
    path.write_bytes(whole[: round(len(whole) * share)])
    for command in ("replay", "report"):
        assert main([command, str(path)]) == 0
        assert "warning: the trace is cut off" in capsys.readouterr().err
    assert replay(read_trace(path)).same
    assert "cut off at" in (tmp_path / "report.html").read_text("utf-8")


def test_a_killed_call_leaves_files_that_open(tmp_path):
    code = """
import os, sys, trio
from trio_agent import Agent, Graph, Transport, open_session
class Line(Transport):
    async def receive(self):
        await trio.sleep_forever()
async def main():
    graph = Graph(stt="scripted", llm="scripted", tts="scripted")
    async with open_session(Agent(greeting="Hello there."), Line(), graph, record=sys.argv[1]):
        await trio.sleep_forever()
trio.run(main)
"""
    path, deadline = tmp_path / "trace.jsonl", time.monotonic() + 60
    with subprocess.Popen([sys.executable, "-c", code, tmp_path]) as call:
        try:
            while not (path.exists() and '"alive"' in path.read_text()):
                assert call.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            call.kill()
    trace = read_trace(tmp_path)
    assert "cut off" in trace.warnings[0]
    assert [item.text for item in replay(trace).events[-1].history[1:]] == ["Hello there."]
    assert soundfile.read(tmp_path / "call.wav")[0].any()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_reported_and_the_call_goes_on(tmp_path):
    (tmp_path / "trace.jsonl").symlink_to("/dev/full")
    result = trio.run(partial(simulate, BARGE_IN, record=tmp_path), clock=SkippingClock())
    [error] = result.find("error")
    assert "trace.jsonl: No space left" in error.message and error.recoverable
    assert result.lines[-1] == "assistant: All right."


def test_records_beyond_the_buffer_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "CAPACITY", 12)
    result, trace = record(BARGE_IN, tmp_path)
    assert "were lost" in trace.warnings[0]
    assert result.lines[-1] == "assistant: All right."


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "not a trio-agent trace"),
        (b"RIFF\xff\xfe\x00", "not a trio-agent trace"),
        (b'{"t": 0, "type": "agent_state_changed"}\n', "not a trio-agent trace"),
        (b"[" * 100000, "not a trio-agent trace"),
        (b'{"format": "trio-agent-trace", "version": 2}\n', "version 2, which is newer"),
        (b'{"format": "trio-agent-trace", "version": 1}\n', "header is damaged"),
        (None, "cannot read"),
    ],
    ids=["empty", "audio", "events", "nested", "newer", "header", "missing"],
)
def test_a_bad_file_gets_a_clear_error(content, complaint, tmp_path, capsys):
    if content is not None:
        (tmp_path / "trace.jsonl").write_bytes(content)
    for command in ("replay", "report"):
        assert main([command, str(tmp_path)]) == 2
        assert complaint in capsys.readouterr().err


def test_damage_is_named_by_its_line(barge_in, tmp_path):
    path = rewrite(barge_in, tmp_path / "a", lambda r: [*r[:3], {"t": 1, "type": "key"}, *r[3:]])
    with pytest.raises(ConfigError, match="line 4: 'digit' of this 'key' record"):
        read_trace(path)
    with pytest.raises(ConfigError, match="line 3: this is not a trace record"):
        read_trace(rewrite(barge_in, path, lambda r: [*r[:2], 17, *r[2:]]))


def test_unknown_records_and_fields_are_passed_over(barge_in, tmp_path):
    def add_news(records):
        return [{**r, "news": 1} for r in (records[0], {"t": 0, "type": "news"}, *records[1:])]

    assert replay(read_trace(rewrite(barge_in, tmp_path / "a", add_news))).same


def test_another_releases_option_is_only_a_warning(barge_in, tmp_path):
    def add_option(records):
        return [{**records[0], "options": {**records[0]["options"], "a.b": 1}}, *records[1:]]

    trace = read_trace(rewrite(barge_in, tmp_path / "a", add_option))
    assert "option 'a.b'" in trace.warnings[0] and replay(trace).same


def test_no_command_writes_over_the_call(barge_in, capsys):
    before = barge_in.path.read_bytes()
    assert main(["report", str(barge_in.path), "--out", str(barge_in.path)]) == 2
    assert main(["replay", str(barge_in.path), "--export", str(barge_in.path)]) == 2
    assert barge_in.path.read_bytes() == before and "Choose another" in capsys.readouterr().err
