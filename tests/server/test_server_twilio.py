"""Twilio's side is played by a local client and a local REST server."""

import base64
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import numpy as np
import pytest
import trio
from server_kit import COUNTING, dial, memory_call, refusal, scripted_graph, serving, texts, tone

from trio_agent import Agent
from trio_agent.actors.errors import TrioAgentError
from trio_agent.server import TwilioAccount
from trio_agent.server._protocols.carriers import mulaw
from trio_agent.server._protocols.carriers.twilio_rest import dial_twiml

AUTH_TOKEN = "test-auth-token"


def start(client, parameters=None, encoding="audio/x-mulaw"):
    client.send(event="connected", protocol="Call", version="1.0.0")
    details = {
        "streamSid": "MZ1",
        "accountSid": "AC1",
        "callSid": "CA1",
        "tracks": ["inbound"],
        "customParameters": parameters or {},
        "mediaFormat": {"encoding": encoding, "sampleRate": 8000, "channels": 1},
    }
    client.send(event="start", sequenceNumber="1", streamSid="MZ1", start=details)


async def speak(client, samples):
    for at in range(0, len(samples), 160):
        await trio.sleep(0.02)
        payload = base64.b64encode(mulaw.encode(samples[at : at + 160])).decode()
        client.send(event="media", streamSid="MZ1", media={"track": "inbound", "payload": payload})


class Phone:
    """Plays media `delay` seconds after it comes, and returns marks as Twilio does."""

    def __init__(self, client, delay):
        self.client, self.delay = client, delay
        self.heard = self._busy_until = 0.0
        self._cleared = trio.Event()

    async def run(self):
        while True:
            message, now = await self.client.read(), trio.current_time()
            assert message["streamSid"] == "MZ1"
            if message["event"] == "media":
                length = len(base64.b64decode(message["media"]["payload"])) / 8000
                self._busy_until = self._busy_until if self._busy_until > now else now + self.delay
                self._busy_until += length
                self.heard += length
            elif message["event"] == "mark":
                self.client.nursery.start_soon(self._echo, message, self._busy_until, self._cleared)
            else:
                self.heard -= max(self._busy_until - now, 0)
                self._busy_until = now
                self._cleared.set()
                self._cleared = trio.Event()

    async def _echo(self, mark, due, cleared):
        with trio.move_on_at(due):
            await cleared.wait()
        self.client.send(**mark)


def recording_handler(events, greeting=None):
    async def handle(call):
        events.append(call.params)
        async with call.open_session(Agent(greeting=greeting)) as session:
            async for event in session.events():
                events.append(event)

    return handle


def of(events, kind):
    return [event for event in events[1:] if event.type == kind]


async def test_a_call_from_the_shipped_twiml(autojump_clock):
    twiml = ElementTree.parse(Path(__file__).parents[2] / "deploy" / "twiml.xml")
    filled = {"{{From}}": "+15555550100", "{{To}}": "+15555550199"}
    custom = {each.get("name"): filled[each.get("value")] for each in twiml.iter("Parameter")}
    events = []
    async with memory_call(handler=recording_handler(events), path="/twilio") as client:
        start(client, custom)
        for nonsense in ["?", '{"event": "media", "media": {"payload": "é"}}', '{"event": "new"}']:
            client.socket.send(nonsense)
        await speak(client, np.concatenate([tone(1, 8000), tone(2, 8000) * 0]))
        client.send(event="dtmf", dtmf={"track": "inbound_track", "digit": "5"})
        client.send(event="stop", stop={})
        await client.closed()
    assert events[0] == custom | {"account_sid": "AC1", "call_sid": "CA1"}
    assert events[0]["from"] == "+15555550100"
    assert texts(events[-1].history)[:2] == ["hello there", "Hello."]
    assert (of(events, "dtmf_received")[0].digit, events[-1].reason) == ("5", "hang_up")
    sent = b"".join(base64.b64decode(m["media"]["payload"]) for m in client.of("media", "event"))
    assert len(sent) == pytest.approx(4000, abs=80)
    assert mulaw.decode(sent).std() > 100


async def talk_over(sound, says):
    events, graph = [], scripted_graph(says=[says])
    async with memory_call(graph, recording_handler(events, COUNTING), "/twilio") as client:
        phone = Phone(client, delay=0.2)
        client.nursery.start_soon(phone.run)
        start(client)
        await speak(client, np.concatenate([tone(2, 8000) * 0, tone(sound, 8000)]))
        heard_by_then = phone.heard
        await speak(client, tone(8, 8000) * 0)
    assert len(client.of("clear", "event")) == 1
    return events, heard_by_then, phone.heard


async def test_marks_make_the_cut_exact(autojump_clock):
    events, heard, _ = await talk_over(1.5, "wait a moment")
    cut = of(events, "playback_finished")[0]
    assert cut.interrupted
    assert cut.playback_position == pytest.approx(heard, abs=0.01)  # The fade is extra.


async def test_after_a_pause_nothing_is_skipped_or_repeated(autojump_clock):
    events, _, heard = await talk_over(0.7, "")
    assert len(of(events, "playback_resumed")) == 1
    assert not of(events, "playback_finished")[0].interrupted
    assert heard == pytest.approx(5.0, abs=0.01)  # The fade is extra.


@pytest.mark.parametrize(("encoding", "when"), [(None, 5), ("audio/l16", 0)])
async def test_a_stream_that_does_not_start_properly_is_closed(autojump_clock, encoding, when):
    events = []
    async with memory_call(handler=recording_handler(events), path="/twilio") as client:
        if encoding:
            start(client, encoding=encoding)
        assert (await client.closed()).reason.startswith("protocol_error")
    assert (trio.current_time(), events) == (when, [])


@pytest.fixture
def rest_api():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
            login = base64.b64decode(self.headers["authorization"].split()[1]).decode()
            api.requests.append((self.path, login, form))
            self.send_response(api.status)
            self.end_headers()
            self.wfile.write(json.dumps({"message": f"about {login}"}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as api:
        api.requests, api.status = [], 200
        url = f"http://127.0.0.1:{api.server_port}"
        api.account = TwilioAccount(auth_token=AUTH_TOKEN, api_url=url)
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        yield api
        api.shutdown()


def signed(url):
    digest = hmac.digest(AUTH_TOKEN.encode(), url.encode(), "sha1")
    return {"X-Twilio-Signature": base64.b64encode(digest).decode()}


async def run_call(rest_api, act):
    """Return the close reason of a signed call over loopback."""
    sessions = []

    async def handle(call):
        async with call.open_session() as session:
            sessions.append(session)
            await act(session, client)
            await session.wait_closed()

    async with serving(handle, twilio=rest_api.account, public_url="https://example.com") as server:
        assert (await refusal(server, "/twilio"))[0] == 403
        assert (await refusal(server, "/twilio", signed("wss://example.net/twilio")))[0] == 403
        async with dial(server, "/twilio", signed("wss://example.com/twilio")) as client:
            start(client)
            await client.closed()
    return sessions[0].close_reason


async def test_the_agent_hangs_up_through_the_api(rest_api):
    async def act(session, client):
        session.close(reason="goodbye")

    assert await run_call(rest_api, act) == "goodbye"
    path, login = "/2010-04-01/Accounts/AC1/Calls/CA1.json", f"AC1:{AUTH_TOKEN}"
    assert rest_api.requests == [(path, login, {"Status": "completed"})]


async def test_after_a_failure_the_rest_of_the_twiml_gets_the_caller(rest_api):
    async def act(session, client):
        raise KeyError("a fault in the handler")

    assert await run_call(rest_api, act) == "error"
    assert rest_api.requests == []


async def test_a_transfer_dials_the_destination_as_text(rest_api):
    destination = "+15555550100</Dial><Hangup/>&"

    async def act(session, client):
        await session.transfer(destination)

    assert await run_call(rest_api, act) == "transferred"
    [(_, _, form)] = rest_api.requests
    [dial_verb] = ElementTree.fromstring(form["Twiml"])
    assert (dial_verb.tag, dial_verb.text) == ("Dial", destination)


async def test_a_failed_transfer_leaves_the_call_going(rest_api):
    rest_api.status, errors = 404, []

    async def act(session, client):
        try:
            await session.transfer("+15555550100")
        except TrioAgentError as error:
            errors.append(str(error))
        client.send(event="stop")

    assert await run_call(rest_api, act) == "hang_up"
    assert "HTTP 404" in errors[0] and AUTH_TOKEN not in errors[0]
    assert len(rest_api.requests) == 1


def test_destinations():
    assert "<Dial><Sip>sip:desk@example.com</Sip></Dial>" in dial_twiml("sip:desk@example.com")
    for bad in [" ", "+1\0"]:
        with pytest.raises(TrioAgentError, match="cannot transfer"):
            dial_twiml(bad)
