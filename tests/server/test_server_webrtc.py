"""WebRTC calls over loopback, with aiortc as the client."""

import gc
import os
import re
import socket
import subprocess
import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
import trio
import uvicorn
from fastapi import FastAPI

pytest.importorskip("aiortc")

import aiortc
from server_kit import COUNTING, eventually, get, scripted_graph, serving, steady, texts, tone
from webrtc_kit import Caller, post, webrtc_call

from trio_agent import Agent, AudioFrame, ConfigError, SpeechEnded, SpeechStarted, open_runtime
from trio_agent.demo.clips import make_clip
from trio_agent.providers.local import LocalSTT
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.server import ASGIApp, Settings, sign_token
from trio_agent.server._protocols.webrtc import routes, transport

pytestmark = pytest.mark.realtime
SECRET = "a secret of at least thirty-two bytes"


class Calls(list):
    async def answer(self, call):
        self.append(call)
        await call.answer()


async def test_a_spoken_call_with_a_barge_in_is_recorded_and_counted(tmp_path):
    calls = Calls()
    llm = ScriptedLLM(replies=[{"on": "count", "text": COUNTING}, {"on": "*", "text": "Fine."}])
    graph = scripted_graph(says=["count", "stop that now"], llm=llm)
    path = f"/api/offer?table=4&token={sign_token(SECRET, claims={'user': '7'})}"
    async with serving(calls.answer, graph, token=SECRET, out=tmp_path) as server:
        async with webrtc_call(server, path=path, requestData={"n": [1], "s": "x"}) as caller:
            await caller.until("call_started")
            caller.microphone.say(tone(0.6, 48000))
            await eventually(lambda: len(caller.loud_at) > 40)
            caller.microphone.say(tone(1.0, 48000))
            await caller.until("playback_started", 2)
            await caller.send(type="hang_up")
            assert (await caller.until("close"))["reason"] == "hang_up"
            await eventually(lambda: caller.connection.connectionState == "closed")
        assert 'started_total{transport="webrtc"} 1' in (await get(server, "/metrics")).text
    [call], cut = calls, caller.of("playback_finished")[0]
    assert (call.kind, call.claims) == ("webrtc", {"user": "7"})
    assert call.params == {"table": "4", "n": "[1]", "s": "x"}
    asked, heard, stop = texts(call.session.history)[:3]
    assert (asked, stop) == ("count", "stop that now")
    assert cut["interrupted"] and COUNTING.startswith(heard) and heard != COUNTING
    assert abs(len(heard.split()) * 0.5 - cut["playback_position"]) <= 0.5
    assert len(caller.loud_at) * 0.02 >= cut["playback_position"] - 0.1
    assert "useinbandfec=1" in caller.answer["sdp"]
    assert list((tmp_path / call.id).glob("*.html"))


async def test_bad_offers_are_refused_by_name_and_hold_no_slot():
    caller = Caller()
    offer = await caller.offer()
    await caller.aclose()

    def changed(old, new):
        return offer | {"sdp": re.sub(old, new, offer["sdp"])}

    refused = [
        (b"{", 400, "JSON object"),
        (b"\xff\xfe\x00", 400, "JSON object"),
        ({"sdp": 1, "type": "offer"}, 400, "needs 'sdp'"),
        (offer | {"type": "answer"}, 400, "'type'"),
        (offer | {"sdp": "hello"}, 400, "Opus"),
        (offer | {"sdp": "m=audio x"}, 400, "not a session description"),
        (changed("opus", "speex"), 400, "Opus"),
        (changed("a=fingerprint.*\n", ""), 400, "fingerprint"),
        (changed("a=rtcp-mux.*\n", ""), 400, "cannot be used"),
        (offer | {"pc_id": "gone"}, 404, "pc_id"),
        (offer | {"padding": "x" * 300_000}, 413, "65536"),
    ]
    async with serving(limits={"max_calls": 1}) as server:
        for body, status, why in refused:
            answer = await post(server, body)
            assert (answer.status_code, why in answer.text) == (status, True), answer.text
        assert (
            await post(server, offer, headers={"origin": "http://a.example"})
        ).status_code == 403
        assert (await post(server, offer)).status_code == 200
        assert (await post(server, offer)).text.startswith("full")
    async with serving(token=SECRET) as server:
        for method, path in [("POST", "/start"), *((m, "/api/offer") for m in ("POST", "PATCH"))]:
            assert (await post(server, offer, path, method)).status_code == 401
        assert (await get(server, "/api/offer")).status_code == 401


async def test_an_offer_that_never_connects_frees_its_slot(monkeypatch):
    monkeypatch.setattr(transport, "NETWORK_TIMEOUT", 0.5)
    calls, caller = Calls(), Caller()
    async with serving(calls.answer) as server:
        await post(server, await caller.offer())
        await eventually(lambda: server.calls == 0)
        assert 'ended_total{reason="no_connection"} 1' in (await get(server, "/metrics")).text
    await caller.aclose()
    assert not calls


async def test_without_the_extra_the_refusal_says_what_to_install(monkeypatch):
    def import_module(name, package):
        raise ImportError(name="aiortc")

    monkeypatch.setattr(routes, "import_module", import_module)
    async with serving() as server:
        answer = await post(server, {})
    assert answer.status_code == 501 and "trio-agent[webrtc]" in answer.text
    with pytest.raises(ConfigError, match="webrtc"):
        async with serving(ice_servers="stun:localhost"):
            pass


async def test_a_new_connection_carries_the_same_call_on_and_needs_no_token():
    calls = Calls()
    async with serving(calls.answer, token=SECRET) as server:
        async with webrtc_call(server, path=f"/api/offer?token={sign_token(SECRET)}") as first:
            await first.send(type="text", text="One.")
            await first.until("playback_finished")
            await first.vanish()
        async with webrtc_call(server, pc_id=first.answer["pc_id"], restart_pc=True) as second:
            await second.send(type="text", text="Two.")
            await second.until("playback_finished")
        await eventually(lambda: server.calls == 0)
    [call] = calls
    assert texts(call.session.history) == ["One.", "Hello.", "Two.", "Hello."]
    assert second.loud_at and call.session.close_reason == "hang_up"


async def test_a_drain_tells_an_rtvi_client_why_and_closes():
    graph = scripted_graph().with_agent(Agent(greeting="Hi there. Welcome."))
    async with serving(graph=graph) as server, webrtc_call(server, Caller("chat")) as caller:
        await caller.send(label="rtvi-ai", type="client-ready", id="1", data={})
        await caller.send(label="rtvi-ai", type="send-text", id="2", data={"content": 5})
        await caller.send(label="rtvi-ai", type="client-message", id="3", data={"t": "x"})
        assert (await caller.until("error-response"))["id"] == "3"
        assert (await caller.until("bot-ready"))["id"] == "1"
        await caller.until("bot-transcription", 2)
        await server.drain(0)
        await caller.until("signalling")
    assert [m["data"]["text"] for m in caller.of("bot-transcription")] == ["Hi there.", "Welcome."]
    assert [each["data"] for each in caller.of("error")] == [
        {"error": "'content' must be a string", "fatal": False},
        {"error": "the server is shutting down", "fatal": True},
    ]


async def test_a_client_that_mutes_by_stopping_its_track_is_answered_without_a_stall():
    status = {"type": "trackStatus", "receiver_index": 0, "enabled": False}
    limits = {"stall_timeout": 600}
    async with serving(limits=limits) as server, webrtc_call(server, Caller("chat")) as caller:
        await caller.send(label="rtvi-ai", type="client-ready", id="1", data={})
        caller.microphone.say(tone(60, 48000))
        await caller.until("user-started-speaking")
        await trio.sleep(0.5)
        caller.connection.getSenders()[0].replaceTrack(None)
        await caller.send(type="signalling", message=status)
        await caller.until("bot-started-speaking")


async def test_a_named_origin_may_post_from_its_pages():
    site = {"origin": "https://app.example.com"}
    asks = {"access-control-request-headers": "content-type"}
    async with serving(origins=site["origin"], ice_servers="turn:me:p%40ss@localhost") as server:
        allowed = (await post(server, b"", "/start", "OPTIONS", headers=site | asks)).headers
        started = await post(server, {}, "/start", headers=site)
        other = await post(server, b"", "/start", "OPTIONS", headers={"origin": "http://a.example"})
    assert allowed["access-control-allow-headers"] == "content-type"
    assert allowed["access-control-allow-origin"] == site["origin"]
    assert started.headers["access-control-allow-origin"] == site["origin"]
    assert started.json()["iceConfig"] == {
        "iceServers": [{"urls": "turn:localhost", "username": "me", "credential": "p@ss"}]
    }
    assert other.status_code == 403 and "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize(
    "url", ["http://a", "turn:host", "stun:me:hunter2@host", "turn:a:hunter2@"]
)
def test_a_bad_ice_server_is_explained_without_its_password(url):
    with pytest.raises(ConfigError, match="turn:USER:PASSWORD@HOST") as caught:
        Settings(ice_servers=[url])
    assert "hunter2" not in f"{caught.value}{Settings(ice_servers='turn:a:hunter2@host')}"


async def test_by_default_the_server_sends_nothing_to_an_address_in_an_offer():
    caller = Caller()
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.1", 0))
        ours.setblocking(False)
        line = f"a=candidate:1 1 udp 9 127.0.0.1 {ours.getsockname()[1]} typ host\r\n"
        offer = await caller.offer()
        offer["sdp"] = re.sub(r"(a=candidate:.*\n)+", line, offer["sdp"])
        async with serving(public_ip="203.0.113.9") as server:
            answer = (await post(server, offer)).json()["sdp"]
            await trio.sleep(0.3)
        with pytest.raises(BlockingIOError):
            ours.recv(100)
    await caller.aclose()
    private = re.findall(r"udp \d+ (?!127\.|203\.0\.113\.9)[\d.]+ (\d+) typ host", answer)
    assert re.findall(r"203\.0\.113\.9 (\d+) typ host", answer) == private
    assert "srflx" not in answer


async def test_a_call_goes_through_a_real_turn_server(system_program, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = (
        f"-n -L 127.0.0.1 -E 127.0.0.1 -p {port} -a -u me:secret -r test --allow-loopback-peers "
        f"--no-cli --no-tls --no-dtls -l stdout --pidfile {tmp_path}/pid --userdb {tmp_path}/db"
    )
    command = [system_program("turnserver"), *flags.split()]
    turn = await trio.lowlevel.open_process(command, stdout=subprocess.DEVNULL)
    own = aiortc.RTCIceServer(f"turn:127.0.0.1:{port}", "me", "secret")
    caller = Caller(ice_servers=[own], iceTransportPolicy=aiortc.RTCIceTransportPolicy.RELAY)
    try:
        async with serving(ice_servers=f"turn:me:secret@127.0.0.1:{port}") as server:
            answer = (await post(server, await caller.offer())).json()
            relayed = re.sub(r"a=candidate:.* typ (?!relay).*\n", "", answer["sdp"])
            await caller.accept(answer | {"sdp": relayed})
            await caller.send(type="text", text="Hello?")
            await caller.until("playback_finished")
            await caller.aclose()
    finally:
        turn.kill()
        await turn.wait()
    assert caller.loud_at


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it counts files through /proc")
async def test_fifty_calls_leave_no_thread_socket_or_memory(monkeypatch):
    monkeypatch.setattr(transport, "NETWORK_TIMEOUT", 2.0)

    async def one_call(number):
        caller = Caller()
        answer = (await post(server, await caller.offer())).json()
        if number % 5:
            await caller.accept(answer)
            await eventually(
                lambda: caller.messages or caller.connection.connectionState == "closed"
            )
        await (caller.vanish() if number % 2 else caller.aclose())

    async def census(calls):
        for first in range(0, calls, 5):
            async with trio.open_nursery() as nursery:
                for number in range(first, first + 5):
                    nursery.start_soon(one_call, number)
        await eventually(lambda: server.calls == 0)
        await trio.sleep(0.5)
        gc.collect()
        # Pools come and go: the client encodes in asyncio's, and httpx resolves in Trio's.
        threads = [t for t in threading.enumerate() if not re.match("asyncio_|Trio", t.name)]
        kinds = (transport.WebRTCTransport, transport.Peer, aiortc.RTCPeerConnection)
        objects = Counter(type(each) for each in gc.get_objects() if type(each) in kinds)
        return len(threads), len(os.listdir("/proc/self/fd")), objects

    async with serving() as server:
        before = await census(5)
        after = await census(50)
        ended = (await get(server, "/metrics")).text
    # The event loops hold on to the last thing that they ran.
    # What earlier tests of this process left is in both counts.
    assert after[:2] == before[:2] and max((after[2] - before[2]).values(), default=0) <= 1
    assert all(f'"{reason}"' in ended for reason in ("hang_up", "connection_lost", "no_connection"))


@pytest.mark.models
async def test_with_5_percent_of_packets_lost_each_way_the_words_are_the_same():
    """They are transcribed after the call, so that a slow machine changes nothing."""
    said = "Please book a table for Friday, and send me the address."

    async def heard_over(loss):
        heard = []

        async def listen(inbox):
            async for frame in inbox:
                heard.append(frame.samples)

        graph = scripted_graph(stt=False, vad=False, watch={"user_audio": [listen]})
        caller = Caller()
        caller.microphone.say(np.pad(soxr.resample(clip.samples, clip.sample_rate, 48000), 24000))
        async with serving(graph=graph) as server, webrtc_call(server, caller, loss=loss):
            await caller.send(type="text", text="Talk over me.")
            await caller.until("playback_finished")
            await eventually(lambda: not caller.microphone.waiting)
            count = len(heard)
            await eventually(lambda: len(heard) > count + 10)
        assert caller.loud_at and (caller.relay.dropped > 5) == bool(loss)
        return await words_in(np.concatenate(heard), stt)

    async with open_runtime() as runtime:
        clip, stt = await make_clip(said, runtime), LocalSTT(interims=False, threads=1)
        await stt.prepare(runtime)
        lossy, clean = await heard_over(0.05), await heard_over(0.0)
    assert lossy == clean
    # The STT has its own mistakes, with or without loss.
    assert len(set(re.findall(r"\w+", said.lower())) - set(clean)) <= 1


async def words_in(samples, stt):
    (audio, inbox), (outbox, finals) = (trio.open_memory_channel(100) for _ in range(2))
    with audio:
        audio.send_nowait(SpeechStarted(0.0))
        audio.send_nowait(AudioFrame(samples, 16000))
        audio.send_nowait(SpeechEnded(0.0, len(samples) / 16000))
    with outbox:
        await stt.transcribe(inbox, outbox, "en")
    return [word async for each in finals for word in re.findall(r"\w+", each.text.lower())]


async def test_the_asgi_app_takes_offers_under_a_prefix_and_bounds_their_bodies():
    voice = ASGIApp(graph=scripted_graph(), settings=steady())
    app = FastAPI(lifespan=voice.lifespan)
    app.mount("/voice", voice)
    host = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = SimpleNamespace(url=f"http://127.0.0.1:{listener.getsockname()[1]}/voice")
        thread = threading.Thread(target=host.run, args=[[listener]])
        thread.start()
        try:
            await eventually(lambda: host.started)
            assert (await post(server, bytes(70_000))).status_code == 413
            async with webrtc_call(server) as caller:
                trickled = {"pc_id": caller.answer["pc_id"], "candidates": [{"candidate": ""}]}
                assert (await post(server, trickled, method="PATCH")).status_code == 200
                caller.microphone.say(tone(1.5, 48000))
                await caller.until("playback_finished")
        finally:
            host.should_exit = True
            await trio.to_thread.run_sync(thread.join)
    assert caller.of("user_input_transcribed") and caller.loud_at
