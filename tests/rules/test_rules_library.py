"""Sessions from the outside: lifetimes, events, users' actors and graphs with parts removed."""

import json
import threading

import attrs
import numpy as np
import pytest
import trio
from rule_kit import (
    EXCHANGE,
    HI,
    OKAY,
    SpyDetector,
    SpySTT,
    calls,
    count_to,
    llm_that_says,
    now,
    says,
)

from trio_agent import (
    Agent,
    AudioFrame,
    ConfigError,
    Graph,
    HangUp,
    Keypress,
    QueueFullError,
    Transport,
    TypedText,
    open_runtime,
    open_session,
)
from trio_agent.providers.scripted import ScriptedSTT, ScriptedTTS, ScriptedVAD
from trio_agent.testing import Action, open_simulation, simulate


class Line(Transport):
    """Brings in these inputs. A number among them is a wait, and an exception is raised."""

    def __init__(self, *inputs):
        self.shown, self._inputs = [], list(inputs)

    async def receive(self):
        await trio.lowlevel.checkpoint()
        while self._inputs:
            if isinstance(item := self._inputs.pop(0), Exception):
                raise item
            if not isinstance(item, int | float):
                return item
            await trio.sleep(item)
        await trio.sleep_forever()

    def show(self, event):
        self.shown.append(event)


def graph(**stages):
    bare = dict.fromkeys(("vad", "stt", "turn_model", "overlap"))
    return Graph(**{**bare, "llm": llm_that_says("Okay."), "tts": ScriptedTTS(), **stages})


def heard(session):
    return [(item.text, item.interrupted) for item in session.history if item.type == "message"]


def all_tasks(task=None):
    task = task or trio.lowlevel.current_root_task()
    children = [child for nursery in task.child_nurseries for child in nursery.child_tasks]
    return {task}.union(*map(all_tasks, children))


async def test_leaving_the_block_lets_speech_finish(autojump_clock):
    async with open_session(Agent(), Line(), graph()) as session:
        session.say(count_to(4))
    assert (now(), heard(session)) == (2.2, [(count_to(4), False)])


async def test_an_error_hangs_up_and_comes_out_bare(autojump_clock):
    with pytest.raises(KeyError, match="mine"):
        async with open_session(Agent(greeting=count_to(20)), Line(), graph()) as session:
            await trio.sleep(1.4)
            raise KeyError("mine")
    assert (now(), session.close_reason) == (1.4, "hang_up")
    assert heard(session) == [(count_to(2), True)]


@pytest.mark.parametrize("stay", [0, 99], ids=["while closing", "in the block"])
async def test_a_cancellation_hangs_up(stay, autojump_clock):
    line = Line()
    with trio.move_on_after(1.4) as scope:
        async with open_session(Agent(), line, graph()) as session:
            session.say(count_to(20))
            await trio.sleep(stay)
    assert scope.cancelled_caught and now() == 1.4
    assert line.shown[-1].type == "close" and heard(session) == [(count_to(2), True)]


async def test_a_provider_that_cannot_start_raises_bare(autojump_clock):
    class Broken(ScriptedTTS):
        async def prepare(self, runtime):
            raise KeyError("no model")

    with pytest.raises(KeyError, match="no model"):
        async with open_session(Agent(), Line(), graph(tts=Broken())):
            pass


async def test_a_full_speech_queue_raises_and_loses_nothing(autojump_clock):
    handles = []
    async with open_simulation({}) as sim:
        with pytest.raises(QueueFullError):
            for _ in range(10_000):
                handles.append(sim.session.say("Word."))
    assert {handle.outcome for handle in handles} == {"played"}


async def test_the_first_reader_misses_nothing_and_later_ones_start_from_now(autojump_clock):
    line = Line(1, TypedText("Hi."), 4, HangUp())
    async with open_session(Agent(greeting="Hello."), line, graph()) as session:
        await trio.sleep(0.9)
        readers = [session.events() for _ in range(3)]
        first, second, third = [[event async for event in reader] for reader in readers]
    assert first == line.shown and second == third == [each for each in first if each.t > 0.9]
    assert [event.type async for event in session.events()] == ["close"]


async def test_a_reader_that_falls_behind_is_told_and_still_gets_close(autojump_clock):
    line = Line(*[Keypress("1"), 0.01] * 4200, 9, HangUp())
    async with open_session(Agent(), line, graph()) as session:
        reader = session.events()
        await session.wait_closed()
    lost, *kept = [event async for event in reader]
    assert lost.type == "events_lost" and kept == line.shown[lost.count :]
    assert kept[-1].type == "close"


async def test_a_burst_from_the_transport_waits_and_is_not_lost(autojump_clock):
    line = Line(*[Keypress("1")] * 4500, 9, HangUp())
    async with open_session(Agent(), line, graph()) as session:
        await session.wait_closed()
    assert sum(event.type == "dtmf_received" for event in line.shown) == 4500


async def test_a_slow_handler_does_not_hold_up_the_call(autojump_clock):
    async def slow(event):
        await trio.sleep(100)

    async with open_simulation(EXCHANGE) as sim:
        sim.session.on("agent_state_changed", slow)
    assert sim.result.times("playback_started") == [2.7]


@pytest.mark.parametrize(
    ("side", "hidden", "shown"), [("user", "Hi.", "Okay."), ("agent", "Okay.", "Hi.")]
)
async def test_s6_either_sides_words_can_be_kept_from_the_client(
    side, hidden, shown, autojump_clock
):
    line, options = Line(9, HangUp()), {f"send_transcripts.{side}": False}
    stages = graph(stt=ScriptedSTT(utterances=[HI]))
    async with open_session(Agent(), line, stages, options=options) as session:
        await session.wait_closed()
    assert hidden not in repr(line.shown) and shown in repr(line.shown)
    assert heard(session) == [("Hi.", False), ("Okay.", False)]


def silence(rate):
    return AudioFrame(np.zeros(rate // 10, np.int16), rate)


async def test_a_change_of_sample_rate_is_a_clear_error(autojump_clock):
    line = Line(silence(16000), 0.1, silence(8000))
    async with open_session(Agent(), line, graph(stt=SpySTT())) as session:
        await session.wait_closed()
    (error,) = [event for event in line.shown if event.type == "error"]
    assert "16000" in error.message and "8000" in error.message and not error.recoverable


@pytest.mark.parametrize("rate", [8000, 48000])
async def test_a2_the_detector_gets_16_khz_whatever_comes_in(rate, autojump_clock):
    detector, user = SpyDetector(), [says(2, 2.4)]
    stages = graph(
        vad=ScriptedVAD(utterances=user), stt=ScriptedSTT(aligned=True), overlap=detector
    )
    line = Line(*[0.1, silence(rate)] * 40, HangUp())
    async with open_session(Agent(greeting=count_to(20)), line, stages) as session:
        await session.wait_closed()
    audio = detector.questions[-1].audio
    assert audio.sample_rate == 16000 and audio.start == pytest.approx(1.5, abs=0.01)


async def test_e4_one_sessions_failure_never_reaches_another(autojump_clock):
    async def call(line):
        async with open_session(Agent(), line, shared, runtime=runtime) as session:
            await session.wait_closed()
        ends.append((session.close_reason, heard(session)))

    ends, shared = [], graph()
    async with open_runtime() as runtime, trio.open_nursery() as nursery:
        nursery.start_soon(call, Line(1.2, OSError("the line broke")))
        nursery.start_soon(call, Line(1, TypedText("Hi."), 4, HangUp()))
    assert ends == [("error", []), ("hang_up", [("Hi.", False), ("Okay.", False)])]


BUSY_CALL = {
    "stt": {"aligned": True},
    "overlap": {},
    "agent": {"turn_hook": {"delay": 0.5}},
    "agents": {"next": {"greeting": count_to(4)}},
    "tool": [{"name": "move", "handoff": "next", "delay": 0.1}],
    "user": [HI, says(4, 5)],
    "reply": [calls("Hi.", "move", text=count_to(8))],
    "action": [Action(at=14, do="keys", text="1#")],
}


@pytest.mark.parametrize("until", [0, 1.5, 2.3, 2.7, 3.15, 3.6, 4.1, 4.8, 6, 8, 11, 14.2])
async def test_c1_a_hang_up_at_any_time_closes_at_once_and_leaves_nothing(until, autojump_clock):
    tasks, threads = all_tasks(), set(threading.enumerate())
    result = await simulate({**BUSY_CALL, "until": until})
    assert (result.events[-1].type, result.events[-1].t) == ("close", until)
    assert now() == until and all(end <= until + 0.015 for _, end in result.audible)
    assert all_tasks() == tasks and set(threading.enumerate()) <= threads


async def test_events_have_the_documented_fields_as_json(autojump_clock):
    script = {
        **BUSY_CALL,
        "user": [*BUSY_CALL["user"], says(12, 12.3, "Hm.", overlap="backchannel")],
    }
    script["agents"] = {"next": {"greeting": count_to(10)}}
    script["action"] = [Action(at=17, do="keys", text="1#")]
    script["reply"] = [*BUSY_CALL["reply"], {"error": "fatal"}]
    events = [event.to_dict() for event in (await simulate({**script, "until": 40})).events]
    assert json.loads(json.dumps(events)) == events
    assert [event["t"] for event in events] == sorted(event["t"] for event in events)
    fields = {event["type"]: set(event) for event in events}
    for kind, names in FIELDS.items():
        assert set(names.split()) <= fields[kind], kind
    items = {item["type"]: set(item) for item in events[-1]["history"]}
    assert items["message"] >= {"id", "role", "text", "interrupted", "metrics"}
    assert items["function_call"] >= {"id", "name", "arguments", "call_id"}
    assert items["function_call_output"] >= {"id", "call_id", "output", "is_error"}
    assert items["agent_handoff"] >= {"id", "old_agent", "new_agent"}


FIELDS = {
    "agent_state_changed": "old_state new_state",
    "user_state_changed": "old_state new_state",
    "user_input_transcribed": "transcript is_final item_id language",
    "user_turn_dropped": "transcript reason",
    "agent_transcript": "speech_id text",
    "conversation_item_added": "item",
    "llm_request": "tools preemptive",
    "tool_started": "name call_id",
    "function_tools_executed": "function_calls function_call_outputs",
    "playback_started": "speech_id reason",
    "playback_paused": "speech_id reason",
    "playback_resumed": "speech_id reason",
    "playback_finished": "speech_id reason playback_position interrupted",
    "agent_false_interruption": "resumed",
    "overlapping_speech": "is_interruption probability probabilities overlap_started_at "
    "detection_delay prediction_duration total_duration num_requests",
    "metrics_collected": "metrics",
    "dtmf_received": "digit",
    "user_idle": "count",
    "error": "source message recoverable",
    "close": "reason history",
}


def actor_that(change):
    async def actor(inbox, outbox):
        async for item in inbox:
            await outbox.send(change(item))

    return actor


def halved(frame):
    return attrs.evolve(frame, samples=frame.samples // 2)


async def test_users_actors_work_at_all_five_places(autojump_clock):
    seen = []
    actors = {
        "user_audio": actor_that(halved),
        "transcripts": actor_that(lambda each: attrs.evolve(each, text=each.text.upper())),
        "reply_text": [actor_that(lambda t: t.replace("k", "x")), actor_that(str.upper)],
        "reply_audio": actor_that(halved),
        "events": actor_that(seen.append),
    }
    script = {**EXCHANGE, "call": {"audio": True}}
    result = await simulate(script, actors=actors)
    assert result.lines == ["user: HI.", "assistant: OXAY."] and seen == result.events
    assert result.audio.to_floats().max() == pytest.approx(0.125, abs=0.001)
    stt = SpySTT()
    await simulate(script, actors=actors, providers={"stt": stt})
    assert max(f.to_floats().max() for f in stt.frames()) == pytest.approx(0.125, abs=0.001)


@pytest.mark.parametrize(
    "place", ["user_audio", "transcripts", "reply_text", "reply_audio", "events"]
)
async def test_a_users_actor_that_fails_is_reported(place, autojump_clock):
    script = {**EXCHANGE, "call": {"audio": True}, "until": 12}
    result = await simulate(script, actors={place: actor_that(lambda _: {}["a bug"])})
    assert result.find("error", message="*a bug*") and result.events[-1].type == "close"


@pytest.mark.parametrize(
    ("removed", "lines"),
    [
        ("vad", ["user: Hi.", "assistant: Okay.", "user: Typed.", "assistant: Okay."]),
        ("turn_model", ["user: Hi.", "assistant: Okay.", "user: Typed.", "assistant: Okay."]),
        ("tts", ["user: Hi.", "assistant: Okay.", "user: Typed.", "assistant: Okay."]),
        ("stt", ["user: Typed.", "assistant: Okay."]),
        ("llm", ["user: Hi.", "user: Typed."]),
    ],
)
async def test_a_graph_works_with_a_stage_removed(removed, lines, autojump_clock):
    script = {**EXCHANGE, "action": [Action(at=6, do="text", text="Typed.")]}
    result = await simulate(script, providers={removed: None})
    result.check(history=lines, counts={"error": 0})
    assert result.agent_states[-1] == "listening"
    assert (
        ("speaking" in result.agent_states)
        == bool(result.audible)
        == (removed not in ("llm", "tts"))
    )


async def test_providers_can_be_swapped_in_mid_call(autojump_clock):
    async with open_simulation({"user": [HI, says(5, 6, "Again.")], "reply": [OKAY]}) as sim:
        await sim.sleep_until(4)
        await sim.session.update_providers(llm=llm_that_says("New."))
    assert sim.result.lines[1::2] == ["assistant: Okay.", "assistant: New."]


async def test_an_actor_that_edits_only_the_text_is_not_undone_by_word_times(autojump_clock):
    async def correct(inbox, outbox):
        async for transcript in inbox:
            await outbox.send(attrs.evolve(transcript, text=transcript.text.replace("4821", "x")))

    words = [["okay", 2, 2.4], ["pin", 4, 4.5], ["4821", 4.5, 5]]
    final = {"at": 5.2, "text": "okay pin 4821", "start": 2, "end": 5, "words": words}
    script = {
        "user": [{"start": 2, "end": 2.4, "overlap": "backchannel"}, {"start": 4, "end": 5}],
        "overlap": {},
        "agent": {"greeting": "a " * 30},
        "stt": {"aligned": True, "transcripts": [final]},
    }
    result = await simulate(script, actors={"transcripts": [correct]})
    assert result.lines[-1] == "user: pin x"


async def test_a_hook_that_is_not_async_is_named(autojump_clock):
    class Forgetful(Agent):
        def on_enter(self):
            pass

    with pytest.raises(ConfigError, match=r"Forgetful\.on_enter must be an `async def`"):
        await simulate({}, Forgetful())
