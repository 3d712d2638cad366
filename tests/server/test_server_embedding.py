"""Handlers and operations, over loopback."""

import json
import logging
import socket

import pytest
import soundfile
import trio
import trio.lowlevel
from server_kit import dial, eventually, get, refusal, scripted_graph, serving, texts

from trio_agent import Agent
from trio_agent.actors.errors import ConfigError
from trio_agent.server import CallRefused, JSONFormatter, open_server, sign_token


async def test_a_handler_chooses_the_agent_graph_and_userdata():
    seen = []

    async def handle(call):
        agent = Agent(greeting=f"{call.params['name']}!")
        session = await call.answer(agent, scripted_graph("Other."), userdata=call.claims)
        seen.append((call, session))

    token = sign_token("a secret of at least thirty-two bytes", claims={"user": "7"})
    target = f"/ws?name=Zo%C3%AB&sample_rate=8000&token={token}"
    async with (
        serving(handle, token="a secret of at least thirty-two bytes") as server,
        dial(server, target) as client,
    ):
        started = await client.until("call_started")
        await client.until("playback_finished")
        client.send(type="text", text="Hi.")
        await client.until("playback_finished")
    [(call, session)] = seen
    assert (call.id, call.kind, call.params) == (started["call_id"], "websocket", {"name": "Zoë"})
    assert (session.id, session.userdata) == (call.id, {"user": "7"})
    assert texts(session.history) == ["Zoë!", "Hi.", "Other."]
    assert len(client.audio) / 16000 == pytest.approx(1.0, abs=0.02)


async def test_a_refusal_is_explained_and_a_failure_is_not(caplog):
    async def handle(call):
        if "refuse" in call.params:
            raise CallRefused("closed on Sundays " + "é" * 100)
        if "fail" in call.params:
            raise KeyError("classified")

    async with serving(handle) as server:
        for query, code, text in [
            ("refuse", 4403, "refused: closed on Sundays"),
            ("fail", 1011, "error: something went wrong"),
            ("ignore", 4403, "refused: the call was not answered"),
        ]:
            async with dial(server, f"/ws?{query}") as client:
                closed = await client.closed()
            assert (closed.code, closed.reason[: len(text)]) == (code, text)
            assert "classified" not in json.dumps(client.events)
    assert "classified" in caplog.text


async def test_a_drain_waits_for_calls_and_for_what_their_handlers_do_next(nursery):
    steps, may_save = [], trio.Event()

    async def handle(call):
        await call.answer()
        await may_save.wait()
        steps.append("saved")

    async def drain():
        await server.drain()
        steps.append("drained")

    async with serving(handle) as server:
        async with dial(server) as client:
            await client.until("call_started")
            nursery.start_soon(drain)
            ready = await get(server, "/readyz")
            assert (ready.status_code, ready.text.partition(":")[0]) == (503, "draining")
            assert (await get(server, "/healthz")).status_code == 200
            assert (await refusal(server))[0] == 503
            client.send(type="text", text="Still there?")
            await client.until("playback_finished")
            client.send(type="hang_up")
            assert (await client.closed()).code == 1000
        assert steps == []
        may_save.set()
        await eventually(lambda: len(steps) == 2)
    assert steps == ["saved", "drained"]


async def test_a_full_server_refuses_until_a_call_ends():
    async with serving(limits={"max_calls": 1}) as server:
        async with dial(server):
            assert (await get(server, "/readyz")).status_code == 503
            status, body = await refusal(server)
            assert (status, body.partition(":")[0]) == (503, "full")
        await eventually(lambda: server.calls == 0)
        assert (await get(server, "/readyz")).status_code == 200


async def test_a_message_that_is_too_big_ends_only_its_own_call():
    async with serving(limits={"max_message_size": 4096}) as server, dial(server) as other:
        async with dial(server) as client:
            client.socket.send(bytes(4097))
            assert (await client.closed()).code == 1009
        other.send(type="text", text="Hi.")
        await other.until("playback_started")
        assert (
            'calls_ended_total{reason="message_too_big"} 1' in (await get(server, "/metrics")).text
        )


async def test_a_client_that_stops_reading_is_dropped():
    reasons = []

    async def handle(call):
        async with call.open_session() as session:
            # Real time would take minutes to fill the kernel's buffers.
            for _ in range(5000):
                session.transport.complain("x" * 20_000)
                await trio.lowlevel.checkpoint()
                if session.close_reason:
                    break
            await session.wait_closed()
        reasons.append(session.close_reason)

    async with serving(handle) as server, dial(server):
        await eventually(lambda: reasons and not server.calls)
    assert reasons == ["client_too_slow"]


async def test_a_call_is_recorded_counted_and_logged(tmp_path, caplog):
    async def handle(call):
        logging.getLogger("clinic").info("looking up\nthe caller")
        await call.answer()

    caplog.set_level(logging.INFO)
    caplog.handler.setFormatter(JSONFormatter())
    token = sign_token("a secret of at least thirty-two bytes")
    async with serving(
        handle, out=tmp_path, token="a secret of at least thirty-two bytes"
    ) as server:
        async with dial(server, f"/ws?token={token}") as client:
            call_id = (await client.until("call_started"))["call_id"]
            client.send(type="text", text="Hi.")
            await client.until("playback_finished")
            assert "trio_agent_calls 1.0" in (await get(server, "/metrics")).text
        await eventually(lambda: server.calls == 0)
        assert 'calls_ended_total{reason="hang_up"} 1.0' in (await get(server, "/metrics")).text
    audio, _ = soundfile.read(tmp_path / call_id / "call.wav")
    assert audio[:, 1].any()
    assert '"Hello."' in (tmp_path / call_id / "events.jsonl").read_text()
    lines = [json.loads(line) for line in caplog.text.splitlines()]
    own = [line["message"] for line in lines if line.get("call_id") == call_id]
    assert own == ["call started", "looking up\nthe caller", "call ended"]
    assert token not in caplog.text


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"HEAD / HTTP/1.0\r\n\r\n", b"HTTP/1.1 200"),
        (b"POST /ws HTTP/1.0\r\n\r\n", b"HTTP/1.1 405"),
        (b"GET /static/../_worker.py HTTP/1.0\r\n\r\n", b"HTTP/1.1 404"),
        (b"GET /ws HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP/1.1 426"),
        (b"GET /ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n\r\n", b"HTTP/1.1 400"),
        (b"\x16\x03\x01 nonsense\r\n\r\n", b"HTTP/1.1 400"),
        (b"GET /" + b"a" * 17000, b"HTTP/1.1 431"),
    ],
    ids=["head", "post", "outside", "no upgrade", "half an upgrade", "not HTTP", "endless"],
)
async def test_odd_requests_get_a_status(sent, answer, caplog):
    async with serving() as server, await trio.open_tcp_stream("127.0.0.1", server.port) as stream:
        await stream.send_all(sent)
        assert (await stream.receive_some())[:12] == answer
    assert not caplog.records


async def test_a_busy_port_is_a_clear_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigError, match="in use"),
    ):
        async with open_server(graph=scripted_graph(), port=taken.getsockname()[1]):
            pass
