"""The `/ws` protocol, in memory on the mock clock."""

import json
import re

import numpy as np
import pytest
import trio
from server_kit import COUNTING, memory_call, scripted_graph, tone

from trio_agent import Agent, AudioFrame, OverlapAnswer, OverlapDetector, SentenceTTS, function_tool
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT


async def stream(client, samples, size=640):
    data = samples.tobytes()
    for at in range(0, len(data), size):
        await trio.sleep(size / 32000)
        client.socket.send(data[at : at + size])


def said(close):
    return [(item["role"], item["text"]) for item in close["history"]]


@pytest.mark.parametrize("size", [640, 333, 16000])
async def test_a_client_that_sends_pcm_and_then_nothing_gets_its_answer(autojump_clock, size):
    async with memory_call() as client:
        await stream(client, tone(1.0), size)
        await client.until("playback_finished")
        client.send(type="hang_up")
        close = await client.until("close")
    assert said(close) == [("user", "hello there"), ("assistant", "Hello.")]
    assert close["reason"] == "hang_up"
    assert len(client.audio) / 32000 == pytest.approx(0.5, abs=0.01)
    # The sound, the wait for late audio, and the scripted LLM and TTS.
    assert 7.0 <= client.of("playback_started")[0]["t"] < 7.15
    assert all("t" in event for event in client.events)


class Player:
    """Plays what it is sent `delay` seconds late, as the browser page would."""

    def __init__(self, client, delay, reports):
        self.client, self.delay, self.reports = client, delay, reports
        self.began = trio.current_time() + delay

    async def report(self):
        await trio.sleep(self.delay)
        while self.reports and not self.client.of("playback_finished"):
            await trio.sleep(0.25)
            sample = round((trio.current_time() - self.began) * 16000)
            self.client.send(type="position", sample=sample)


async def cut_after(seconds, query, delay, reports):
    async with memory_call(scripted_graph(COUNTING), query=query) as client:
        client.send(type="text", text="Count.")
        await client.until("playback_started")
        client.nursery.start_soon(Player(client, delay, reports).report)
        await trio.sleep(seconds)
        client.send(type="text", text="Stop.")
        return client, await client.until("playback_finished")


async def test_position_reports_make_the_history_exact(autojump_clock):
    client, finished = await cut_after(2.3, {"drop_audio": "1"}, delay=0.6, reports=True)
    assert finished["playback_position"] == pytest.approx(1.7, abs=0.001)
    assert client.of("drop_audio")[0]["sample"] == pytest.approx(1.7 * 16000, abs=1)


async def test_without_reports_the_position_is_that_of_the_clock(autojump_clock):
    _, finished = await cut_after(2.3, {"drop_audio": "1"}, delay=0.6, reports=False)
    assert finished["playback_position"] == pytest.approx(2.3, abs=0.001)


async def test_a_client_that_cannot_drop_audio_is_sent_little_ahead(autojump_clock):
    client, finished = await cut_after(2.3, {}, delay=0.0, reports=False)
    assert not client.of("drop_audio")
    assert 2.3 <= finished["playback_position"] <= 2.5
    assert finished["playback_position"] == pytest.approx(len(client.audio) / 32000, abs=0.01)


async def test_keys_and_push_to_talk(autojump_clock):
    graph = scripted_graph(options={"turn_detection": "manual"})
    async with memory_call(graph) as client:
        client.send(type="input", enabled=False)
        await stream(client, tone(1.0))
        client.send(type="input", enabled=True)
        await stream(client, tone(1.0))
        client.send(type="commit_turn")
        await client.until("playback_finished")
        client.send(type="dtmf", digit="#")
        assert (await client.until("dtmf_received"))["digit"] == "#"
    [began] = [each for each in client.of("user_state_changed") if each["new_state"] == "speaking"]
    assert began["t"] >= 1.0


MALFORMED = [
    "",
    "[]",
    "[" * 100_000,
    '{"type": "dance"}',
    '{"type": {}}',
    '{"type": "text"}',
    '{"type": "text", "text": " "}',
    json.dumps({"type": "text", "text": "a" * 4001}),
    '{"type": "dtmf", "digit": ""}',
    '{"type": "input", "enabled": 1}',
    '{"type": "position", "sample": NaN}',
    '{"type": "position", "sample": %s}' % ("9" * 5000),
]


async def test_malformed_messages_are_explained_and_the_call_goes_on(autojump_clock):
    async with memory_call() as client:
        for message in MALFORMED:
            client.socket.send(message)
            assert (await client.until("error", source="server"))["recoverable"]
        client.socket.send('{"type": "text", "text": "half a pair \\ud83d"}')
        assert (await client.until("conversation_item_added"))["item"]["text"] == "half a pair ?"
        await client.until("playback_finished")


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        (["?"] * 50, "protocol_error"),
        ([b""] * 2001, "message_rate"),
        ([bytes(32000)] * 11, "audio_rate"),
    ],
    ids=["nonsense", "messages", "audio"],
)
async def test_a_flood_ends_the_call_at_once(autojump_clock, messages, reason):
    async with memory_call() as client:
        await client.until("call_started")
        for message in messages:
            client.socket.send(message)
        closed = await client.closed()
    assert (closed.code, closed.reason.partition(":")[0]) == (1008, reason)
    assert client.of("close")[0]["reason"] == reason
    assert trio.current_time() < 0.1


@pytest.mark.parametrize(
    ("limit", "sound", "reason"),
    [
        ("idle_timeout", tone(0), "idle"),
        ("idle_timeout", tone(30) * 0, "idle"),
        ("max_duration", tone(30), "max_duration"),
    ],
    ids=["no messages", "only silence", "too long"],
)
async def test_time_limits(autojump_clock, limit, sound, reason):
    async with memory_call(limits={limit: 8}) as client:
        client.nursery.start_soon(stream, client, sound)
        assert (await client.closed()).reason.startswith(reason)
        assert 8 <= trio.current_time() < 8.5


async def test_turn_latency_counts_replies_and_not_greetings(autojump_clock):
    async with memory_call(handler=lambda call: call.answer(Agent(greeting="Hi."))) as client:
        await client.until("playback_finished")
        await stream(client, np.concatenate([tone(1), tone(3) * 0]))
        text = client.worker.metrics.render().body.decode()
    assert "turn_latency_seconds_count 1.0" in text
    assert float(re.search(r"turn_latency_seconds_sum (.*)", text)[1]) == pytest.approx(1, abs=0.1)


class NeverInterrupts(OverlapDetector):
    async def judge(self, question):
        return OverlapAnswer(is_interruption=False)


async def test_ducking_splices_on_the_very_sample(autojump_clock):
    class Steady(SentenceTTS):
        async def speak(self, sentence, chunks, language):
            await chunks.send(AudioFrame(np.full(80000, 10000, np.int16), 16000))

    graph = scripted_graph(
        stt=ScriptedSTT(says=["mhm"], aligned=True), tts=Steady(), overlap=NeverInterrupts()
    )
    async with memory_call(graph, query={"drop_audio": "1"}) as client:
        client.send(type="text", text="Go on.")
        sound = np.concatenate([tone(2) * 0, tone(0.3), tone(4) * 0])
        client.nursery.start_soon(stream, client, sound)
        dropped = []
        while (event := await client.read()).get("type") != "playback_finished":
            if event.get("type") == "drop_audio":
                assert event["sample"] / 16000 > event["t"] - client.of("playback_started")[0]["t"]
                dropped += range(event["sample"], len(client.audio) // 2)
    played = np.delete(np.frombuffer(client.audio, "<i2"), dropped)
    assert dropped and len(played) == 80000
    assert (played.min(), played[-1]) == (pytest.approx(3000, abs=2), 10000)
    assert np.abs(np.diff(played)).max() < 100


async def test_a_conversation_is_not_idle(autojump_clock):
    async with memory_call(limits={"idle_timeout": 3}) as client:
        for _ in range(5):
            await trio.sleep(2)
            client.send(type="text", text="Still here.")
            await client.until("playback_finished")
    assert not client.of("close")


class Discreet(Agent):
    instructions = "classified prompt"

    async def on_exit(self):
        raise RuntimeError("classified error")

    @function_tool
    async def look_up(self, name: str) -> str:
        """Find a record."""
        return "classified output"


@pytest.mark.parametrize("all_events", [False, True])
async def test_prompts_tool_data_and_errors_stay_on_the_server(autojump_clock, all_events):
    async def handle(call):
        async with call.open_session(Discreet()) as session:
            await session.wait_closed()

    call = {"name": "look_up", "arguments": '{"name": "classified argument"}'}
    replies = [{"on": "Find it.", "calls": [call]}, {"on": "*", "text": "Found."}]
    graph = scripted_graph(llm=ScriptedLLM(replies=replies))
    async with memory_call(graph, handle, all_events=all_events) as client:
        client.send(type="text", text="Find it.")
        await client.until("playback_finished")
        client.send(type="hang_up")
        await client.closed()
    assert client.of("tool_started") and client.of("error")
    for secret in ("argument", "output", "error"):
        assert (f"classified {secret}" in json.dumps(client.events)) == all_events
    assert all_events or "classified" not in json.dumps(client.events)


async def test_a_handler_that_never_answers_loses_the_call(autojump_clock):
    async def handle(call):
        await trio.sleep_forever()

    async with memory_call(handler=handle) as client:
        assert (await client.closed()).reason.startswith("no_answer")
        await client.worker.drain()
        assert trio.current_time() == 30


async def test_a_drain_that_runs_out_hangs_up_and_bounds_the_handler(autojump_clock):
    async def handle(call):
        await call.answer()
        await trio.sleep_forever()

    async with memory_call(handler=handle, limits={"drain_timeout": 20}) as client:
        await client.until("call_started")
        await client.worker.drain()
        assert trio.current_time() == 50
        assert (await client.closed()).code == 1001
    assert client.of("close")[0]["reason"] == "server_shutdown"
