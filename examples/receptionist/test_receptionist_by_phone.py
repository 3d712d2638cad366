"""A Twilio call on loopback. The test plays Twilio: both the media stream and the REST API."""

import base64
import hmac
import json
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl

import pytest
import trio
from clinic import Clinic
from receptionist import FRONT_DESK, answer
from test_receptionist import DAY, REPLIES
from trio_websocket import ConnectionClosed, open_websocket_url

from trio_agent import Graph
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT, ScriptedTTS
from trio_agent.server import Limits, Settings, TwilioAccount, open_server

AUTH_TOKEN = "not-a-real-token"
# 20 ms each, in mu-law.
SILENCE, SOUND = b"\xff" * 160, (b"\xa0" * 16 + b"\x20" * 16) * 5
DIALOGUE = {
    "Welcome back": None,
    "date of birth?": "03041985#",
    "March 4th, 1985": "1#",
    "key in your phone number": "2025550123#",
    "zero one two three": "1#",
    "When suits you?": None,
    "You are booked.": None,
}
"""What the agent says, and the keys pressed in answer. With none, the caller speaks."""


@pytest.fixture
def twilio_api():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            api.forms.append(dict(parse_qsl(body.decode())))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as api:
        api.forms = []
        threading.Thread(target=api.serve_forever, args=[0.01], daemon=True).start()
        yield api
        api.shutdown()


class Phone:
    def __init__(self, socket):
        self.socket, self.heard = socket, bytearray()

    async def send(self, event, **body):
        await self.socket.send_message(
            json.dumps({"event": event, "streamSid": "MZ1", event: body})
        )

    async def dial(self, number):
        audio = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        ids = {"streamSid": "MZ1", "accountSid": "AC1", "callSid": "CA1"}
        await self.send("start", **ids, mediaFormat=audio, customParameters={"from": number})

    async def speak(self):
        for frame in [SOUND] * 15 + [SILENCE] * 15:
            await self.send("media", payload=base64.b64encode(frame).decode())
            await trio.sleep(0.02)

    async def press(self, keys):
        for key in keys:
            await self.send("dtmf", digit=key)

    async def play_until_closed(self):
        with suppress(ConnectionClosed):
            while True:
                message = json.loads(await self.socket.get_message())
                if message["event"] == "media":
                    self.heard += base64.b64decode(message["media"]["payload"])
                elif message["event"] == "mark":
                    await self.send("mark", **message["mark"])


async def until_said(words, folder):
    """A phone gets only audio, so the test follows the call's recording."""
    while True:
        lines = [
            line for log in folder.glob("*/events.jsonl") for line in log.read_text().splitlines()
        ]
        if any("conversation_item_added" in line and words in line for line in lines):
            return
        await trio.sleep(0.05)


async def hold_the_call(phone, folder):
    with trio.fail_after(120):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(phone.play_until_closed)
            await phone.dial("+12025550123")
            for words, keys in DIALOGUE.items():
                await until_said(words, folder)
                await (phone.press(keys) if keys else phone.speak())


async def test_a_booking_by_voice_and_keypad_and_then_a_transfer(tmp_path, twilio_api):
    clinic = Clinic(tmp_path / "clinic.db")
    await clinic.create()
    graph = Graph(
        vad="energy",
        stt=ScriptedSTT(
            says=["An appointment, please.", "Monday at ten.", "Now a person, please."]
        ),
        llm=ScriptedLLM(replies=REPLIES),
        tts=ScriptedTTS(ttfb=0, seconds_per_word=0.01),
        turn_model=None,
        overlap=None,
    )
    api_url = f"http://127.0.0.1:{twilio_api.server_port}"
    settings = Settings(
        twilio=TwilioAccount(auth_token=AUTH_TOKEN, api_url=api_url),
        public_url="https://clinic.example.com",
        limits=Limits(max_load=None),
        out=tmp_path,
    )
    digest = hmac.digest(AUTH_TOKEN.encode(), b"wss://clinic.example.com/twilio", "sha1")
    signed = [(b"X-Twilio-Signature", base64.b64encode(digest))]
    async with open_server(partial(answer, clinic), graph, port=0, settings=settings) as server:
        url = f"ws://127.0.0.1:{server.port}/twilio"
        async with open_websocket_url(url, extra_headers=signed) as socket:
            await hold_the_call(phone := Phone(socket), tmp_path)
        await server.drain()
    assert len(phone.heard) > 8000 * 0.5
    [form] = twilio_api.forms
    assert f"<Dial>{FRONT_DESK}</Dial>" in form["Twiml"]
    assert await clinic.query("SELECT * FROM bookings") == [(DAY, "10:00", 1)]
    [(transcript,)] = await clinic.query("SELECT transcript FROM calls")
    assert "Welcome back" in transcript
