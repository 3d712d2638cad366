"""Calls that come in through each carrier, over loopback sockets."""

import base64
import json

import numpy as np
import pytest
import trio
from phones_kit import llm, said, serving, until

from trio_agent import Agent
from trio_agent._net import websocket
from trio_agent.server import TelnyxAccount, sign_token
from trio_agent.server._protocols.carriers import alaw
from trio_agent.testing.carrier import _streams, _tones, tone_graph

KINDS = ["twilio", "telnyx", "plivo"]
COUNTING = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
TOKEN = "a-token-that-is-long-enough-for-hs256"


def answering(calls, **agent):
    async def handle(call):
        calls.append(call)
        await call.answer(Agent(**agent))

    return handle


@pytest.mark.parametrize("kind", KINDS)
async def test_words_keys_a_barge_in_and_a_hang_up(autojump_clock, kind):
    calls = []
    async with serving(answering(calls, greeting=COUNTING)) as (carrier, server):
        phone = carrier.call(server.url, kind=kind, number="+15555550123")
        await trio.sleep(1)
        await phone.say("Wait a moment, please.")
        await phone.listen("Noted.")
        phone.press("42#")
        await phone.listen("Noted.")
        calls[0].session.close()
        await phone.wait_ended()
    [call] = calls
    assert (call.kind, call.params["from"]) == (kind, "+15555550123")
    assert said(call.session, "user")[0] == "Wait a moment, please."
    assert "42" in said(call.session, "user")[1].replace(" ", "")
    heard, stored = phone.heard.partition("Noted.")[0], said(call.session, "assistant")[0]
    assert 15 < len(heard) < 30 and abs(len(heard) - len(stored)) < 7


@pytest.mark.parametrize("kind", KINDS)
async def test_the_caller_hangs_up(autojump_clock, kind):
    calls = []
    async with serving(answering(calls)) as (carrier, server):
        phone = carrier.call(server.url, kind=kind)
        await trio.sleep(0.5)
        phone.hang_up()
        await until(lambda: not server.calls)
    assert calls[0].session.close_reason == "hang_up"


@pytest.mark.parametrize("kind", KINDS)
async def test_after_a_crash_the_carriers_markup_gets_the_caller(autojump_clock, kind):
    async def handle(call):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(call.answer)
            await trio.sleep(0.5)
            raise KeyError("a fault beside the call")

    async with serving(handle) as (carrier, server):
        requests = []
        carrier._respond = lambda *request: requests.append(request) or (200, {})
        await carrier.call(server.url, kind=kind).wait_ended()
    assert requests == []


def address(server, kind):
    return f"{server.url.replace('http', 'ws')}/{kind}"


@pytest.mark.parametrize("kind", KINDS)
async def test_a_socket_without_the_carriers_proof_is_refused(kind):
    async with serving() as (_, server):
        with pytest.raises(websocket.SocketRefused, match="403"):
            async with websocket.connect(address(server, kind)):
                pass


async def test_telnyx_may_carry_the_servers_own_token_and_its_claims(autojump_clock):
    calls = []
    async with serving(answering(calls), telnyx=TelnyxAccount(), token=TOKEN) as (_, server):
        with pytest.raises(websocket.SocketRefused, match="401"):
            async with websocket.connect(address(server, "telnyx")):
                pass
        header = {"x-telnyx-streaming-auth-token": sign_token(TOKEN, claims={"user": "7"})}
        async with websocket.connect(address(server, "telnyx"), header) as socket:
            socket.send(json.dumps({"event": "start", "start": {}}))
            await until(lambda: calls)
    assert calls[0].claims == {"user": "7"}


async def test_telnyx_in_a_law_with_chunks_out_of_order_and_one_lost(autojump_clock):
    samples = np.pad(_tones.encode("In good order.").samples, (1600, 16000))
    chunks = list(enumerate(samples.reshape(-1, 160), 1))
    for at in range(0, len(chunks) - 4, 4):
        chunks[at : at + 4] = reversed(chunks[at : at + 4])
    calls, sent, headers = [], [], _streams._headers("telnyx", "")
    async with (
        serving(answering(calls), tone_graph(llm())) as (_, server),
        websocket.connect(address(server, "telnyx"), headers) as socket,
    ):
        start = {"media_format": {"encoding": "PCMA", "sample_rate": 8000, "channels": 1}}
        socket.send(json.dumps({"event": "start", "start": start}))
        for number, chunk in chunks[1:]:
            await trio.sleep(0.02)
            media = {"chunk": str(number), "payload": base64.b64encode(alaw.encode(chunk)).decode()}
            socket.send(json.dumps({"event": "media", "media": media}))
        with trio.move_on_after(1):
            async for message in socket:
                sent.append(json.loads(message))
    assert said(calls[0].session, "user") == ["In good order."]
    audio = [base64.b64decode(each["media"]["payload"]) for each in sent if "media" in each]
    assert _tones.decode(_tones.AudioFrame(alaw.decode(b"".join(audio)), 8000)) == "Noted."
    assert min(map(len, audio)) >= 160
    assert {tuple(each) for each in sent} == {("event", "media"), ("event", "mark")}


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("telnyx", {"media_format": {"encoding": "OPUS"}}),
        ("plivo", {"streamId": "s", "mediaFormat": {"encoding": "audio/x-l16"}}),
    ],
)
async def test_another_codec_is_refused_by_name(autojump_clock, kind, start):
    async with serving() as (_, server):
        url = address(server, kind)
        async with websocket.connect(url, _streams._headers(kind, url)) as socket:
            socket.send(json.dumps({"event": "start", "start": start}))
            with pytest.raises(websocket.SocketClosed, match="the audio must be mono"):
                await socket.receive()
