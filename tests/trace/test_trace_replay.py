import json
import os
from pathlib import Path

import numpy as np
import pytest
import trio
from call_runner import run_call, task_order
from call_scripts import scripts
from hypothesis import HealthCheck, Phase, given, seed, settings
from traced_calls import (
    BARGE_IN,
    BUSY_CALL,
    COUNTING,
    assert_same_playback,
    history,
    playback,
    record,
    rewrite,
)

from trio_agent import (
    Agent,
    AudioFrame,
    ConfigError,
    RealtimeModel,
    SkippingClock,
    Transcript,
    function_tool,
)
from trio_agent.cli import main
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.testing import simulate
from trio_agent.trace import export_scenario, read_trace, replay

HERE = Path(__file__).parent
SCENARIOS = sorted((HERE.parent / "scenarios").glob("*.toml"))


def assert_replays(events, trace):
    again = replay(trace)
    assert_same_playback(again.events, events)
    assert trace.private or history(again.events) == history(events)
    assert again.same, (again.added, again.removed)
    assert not again.unknowns


def spoken(result):
    return [item.text for item in result.events[-1].history if item.type == "message"]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda path: path.stem)
def test_every_scenario_replays_and_exports(scenario, tmp_path, trace_only):
    result, trace = record(scenario, tmp_path)
    assert_replays(result.events, trace)
    assert export_scenario(trace, tmp_path / "exported.toml") == []


@pytest.mark.parametrize("private", [False, True])
def test_random_conversations_replay(private, tmp_path, trace_only):
    """RANDOM_REPLAYS=1000 in the environment runs a long batch."""
    count = int(os.environ.get("RANDOM_REPLAYS", "30"))

    @seed(7 + private)
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(scripts)
    def check(script):
        options = {**script["options"], "recording.private": private}
        call = run_call({**script, "options": options}, tmp_path)
        assert not call.crashes
        assert_replays(call.events, read_trace(tmp_path))

    check()


def test_a_filler_that_is_due_as_its_tool_is_cancelled_replays(tmp_path, trace_only):
    scenario = {
        "user": [{"start": 0.5, "end": 1.5, "text": "Book it."}],
        "action": [{"at": 3.3, "do": "text", "text": "No."}],
        "reply": [{"on": "Book*", "calls": [{"name": "book"}]}],
        "tool": [
            {"name": "book", "delay": 8, "cancellable": True, "filler": "Hm.", "filler_delay": 1.3}
        ],
    }
    for order in range(6):
        with task_order(order):
            result, trace = record(scenario, tmp_path)
            assert_replays(result.events, trace)


def test_an_export_expects_the_original_call(barge_in, tmp_path):
    path = tmp_path / "exported.toml"
    main(["replay", str(barge_in.path), "--set=interruption.enabled=false", "--export", str(path)])
    assert 'text = "Stop please."' in path.read_text()
    assert "assistant (interrupted): one two three" in path.read_text()

    def run(**options):
        return trio.run(lambda: simulate(path, options=options), clock=SkippingClock())

    assert not run().differences()
    assert run(interruption={"enabled": False}).differences()


def test_a_replay_notices_a_different_past(barge_in, tmp_path, capsys):
    def delay_the_pause(records):
        return [{**r, "t": r["t"] + 0.1} if r.get("state") == "paused" else r for r in records]

    path = rewrite(barge_in, tmp_path / "trace.jsonl", delay_the_pause)
    again = replay(read_trace(path))
    assert [(d.kind, round(d.t, 2)) for d in again.removed] == [("pause", 3.9)]
    assert main(["replay", str(path)]) == 1
    assert "The replay differs" in capsys.readouterr().out
    assert export_scenario(read_trace(path), tmp_path / "exported.toml")


def test_without_interruptions_the_reply_plays_on(barge_in):
    again = replay(barge_in, {"interruption.enabled": False})
    assert spoken(again) == ["Count to ten.", COUNTING, "Stop please.", "All right."]
    first_end = playback(again.events)[1]
    assert (first_end.playback_position, first_end.interrupted) == (5.0, False)
    assert {"pause", "cut"} <= {each.kind for each in again.removed}
    assert [round(each.t, 2) for each in again.unknowns][:1] == [3.8]


def test_a_reply_plays_on_only_as_far_as_it_was_generated(tmp_path):
    segments = ["one two three four five six. ", "never synthesised"]
    scenario = {
        **BARGE_IN,
        "reply": [{"on": "Count*", "text": segments}],
        "speech": [{"on": "never*", "ttfb": 8.0}],
    }
    again = replay(record(scenario, tmp_path)[1], {"interruption.enabled": False})
    assert spoken(again)[1] == "one two three four five six."
    assert any("only 3.0 s" in each.why for each in again.unknowns)


def test_a_longer_delay_moves_the_reply(barge_in):
    """The early reply is ready either way, so the commit alone decides."""
    again = replay(barge_in, {"endpointing.min_delay": 0.9})
    assert playback(again.events)[0].t == pytest.approx(2.6)


def test_set_agrees_with_a_call_that_had_the_option(barge_in, tmp_path, trace_only):
    for options in (
        {"preemptive_generation.enabled": False},
        {"preemptive_generation.preemptive_tts": True},
        {"interruption.resume_false_interruption": False},
        {"interruption.min_duration": 0.2},
        {"interruption.min_words": 3},
    ):
        result, _ = record(BARGE_IN, tmp_path, options=options)
        again = replay(barge_in, options)
        assert history(again.events) == history(result.events)
        times = [[round(e.t, 2) for e in playback(each.events)] for each in (again, result)]
        assert times[0] == times[1]


def test_a_turn_that_the_call_never_had_is_an_unknown(tmp_path):
    _, trace = record(BARGE_IN, tmp_path, options={"interruption.min_words": 3})
    again = replay(trace, {"interruption.min_words": 0})
    assert any("no reply to “Stop please.”" in each.why for each in again.unknowns)


def test_a_deadline_that_would_have_been_missed_is_an_unknown(barge_in):
    assert not replay(barge_in, {"timeouts.llm_first_token": 1}).unknowns
    [unknown] = replay(barge_in, {"timeouts.llm_first_token": 0.05}).unknowns
    assert "timeouts.llm_first_token" in unknown.why


def test_options_that_need_a_missing_part_are_refused(barge_in):
    with pytest.raises(ConfigError, match="needs an overlap detector"):
        replay(barge_in, {"interruption.mode": "adaptive"})


def test_no_user_code_runs_and_its_splitter_still_counts(tmp_path):
    ran = []

    class Shop(Agent):
        @staticmethod
        def split_words(text):
            ran.append("split")
            return [part for word in text.split() for part in word.split("-")]

        @function_tool
        async def order(self) -> str:
            """Place the order."""
            ran.append("order")
            return "placed"

    scenario = {
        "options": {"interruption.min_words": 3},
        "user": [BARGE_IN["user"][0], {"start": 4.0, "end": 4.3, "text": "no-no-no"}],
        "reply": [
            {"on": "Count*", "calls": [{"name": "order"}]},
            {"on": "placed", "text": COUNTING},
        ],
    }
    result, trace = record(scenario, tmp_path, Shop())
    assert "order" in ran and "no-no-no" in spoken(result)
    ran.clear()
    assert_replays(result.events, trace)
    assert not ran


@pytest.mark.parametrize("line", [{"retracts": False, "lead": 0.3}, {"latency": 0.35}])
def test_the_transports_ways_are_replayed(line, tmp_path, trace_only):
    result, trace = record({**BUSY_CALL, "call": line}, tmp_path)
    assert_replays(result.events, trace)


def test_a_speech_to_speech_model_is_replayed(tmp_path, trace_only):
    class Model(RealtimeModel):
        async def transcribe(self, audio, transcripts, language):
            for item, wait, text in (("a", 1.9, "Count to ten."), ("b", 2.3, "Stop please.")):
                await trio.sleep(wait)
                await transcripts.send(Transcript(text, item_id=item, end_of_turn=True))
            await trio.sleep_forever()

        async def generate(self, request, chunks):
            for word in COUNTING.split():
                await trio.sleep(0.1)
                for chunk in (
                    word[:2],
                    word[2:] + " ",
                    AudioFrame(np.zeros(9600, np.int16), 24000),
                ):
                    await chunks.send(chunk)

        async def synthesize(self, text, chunks, language):
            raise NotImplementedError

        async def truncate(self, item_id, heard):
            pass

    providers = dict.fromkeys(("stt", "llm", "tts"), Model())
    for private in (False, True):
        options = {"turn_detection": "realtime", "recording.private": private}
        result, trace = record(BARGE_IN, tmp_path, providers=providers, options=options)
        assert [each.interrupted for each in result.find("playback_finished")] == [True, False]
        assert_replays(result.events, trace)


def test_a_typed_call_replays_and_exports(tmp_path, trace_only):
    typed = [{"at": at, "do": "text", "text": text} for at, text in ((1, "Count."), (2, "Stop."))]
    scenario = {"action": typed, "reply": BARGE_IN["reply"]}
    result, trace = record(scenario, tmp_path, providers={"tts": None})
    assert_replays(result.events, trace)
    assert "The agent writes: “All right.”" in [each.text for each in replay(trace).decisions]
    assert export_scenario(trace, tmp_path / "exported.toml") == []


def test_a_fallback_is_replayed(tmp_path, trace_only):
    chain = [ScriptedLLM(replies=[{"error": "fatal"}]), ScriptedLLM(replies=BARGE_IN["reply"])]
    result, trace = record(BARGE_IN, tmp_path, providers={"llm": chain})
    assert trace.of_type("fault")
    assert_replays(result.events, trace)


def test_the_command_says_why_the_agent_stopped(barge_in, capsys):
    assert main(["replay", str(barge_in.path.parent)]) == 0
    lines = capsys.readouterr().out.splitlines()
    [pause] = [line for line in lines if "0:03.80" in line]
    [cut] = [line for line in lines if "0:04.20" in line]
    assert pause.endswith("the caller made a sound for 0.5 s (interruption.min_duration)")
    assert "cut off" in cut and "“one two three”" in cut and "“Stop please.”" in cut
    assert "matches" in lines[-1]


def test_json_prints_only_events(barge_in, capsys):
    assert main(["replay", str(barge_in.path), "--json", "--set=interruption.enabled=false"]) == 0
    out, err = capsys.readouterr()
    events = [json.loads(line) for line in out.splitlines()]
    assert events[-1]["type"] == "close" and "cannot tell" in err
    assert "playback_paused" not in {event["type"] for event in events}
