"""Twilio Media Streams."""

import base64
import logging
from collections.abc import Mapping
from typing import Any

import trio
from attrs import frozen

from ....actors.errors import TrioAgentError
from ....actors.messages.audio import AudioFrame
from ....actors.messages.caller import Keypress
from ....actors.messages.events import Closed, Event
from ..._http import Handshake, Request
from ..._logs import log
from ..._settings import Settings
from ..._transport import POLICY_VIOLATION
from ..._worker import Worker
from ..messages import BadMessage, field_of, keypad_digit, parse_object, to_json
from ..socket_transport import SocketTransport
from . import mulaw
from .twilio_rest import RemoteCall, dial_twiml

_RATE = 8000
_FORMAT = {"encoding": "audio/x-mulaw", "sampleRate": _RATE, "channels": 1}
_START_TIMEOUT = 5.0
_MARK_EVERY = _RATE // 2


@frozen
class _Stream:
    sid: str
    remote: RemoteCall
    parameters: Mapping[str, str]


class TwilioTransport(SocketTransport):
    kind = "twilio"
    lead = 0.3

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, _RATE)
        self._account = settings.twilio
        self._stream: _Stream | None = None
        self._introduction = trio.CancelScope()
        self._marked = self._cleared = 0
        self._hangs_up = False

    async def parameters(self) -> Mapping[str, str] | None:
        with trio.move_on_after(_START_TIMEOUT), self._introduction:
            await self.life.ended.wait()
        if self._stream is None:
            self.life.end("protocol_error", POLICY_VIOLATION, "no 'start' message came")
            return None
        return self._stream.parameters

    def log_fields(self) -> Mapping[str, str]:
        return {"call_sid": self._stream.remote.call_sid[:64]} if self._stream else {}

    def handle(self, message: str | bytes) -> None:
        body = parse_object(message)
        match field_of(body, "event", str):  # Twilio may add kinds, so others pass in silence.
            case "media":
                self._take_media(field_of(body, "media", dict))
            case "mark":
                self._take_mark(field_of(field_of(body, "mark", dict), "name", str))
            case "dtmf":
                self._take(Keypress(keypad_digit(field_of(body, "dtmf", dict))))
            case "start" if self._stream is None:
                self._take_start(body)
            case "stop":
                self.life.end(self.life.hang_up_reason)

    def play(self, frame: AudioFrame) -> None:
        self._playback.add(len(frame.samples), frame.start)
        payload = base64.b64encode(mulaw.encode(frame.samples)).decode()
        self._tell("media", media={"payload": payload})
        if not self._marked or self._playback.sent - self._marked >= _MARK_EVERY:
            self._marked = self._playback.sent
            self._tell("mark", mark={"name": str(self._marked)})

    def retract(self, *, seamless: bool) -> float:
        if seamless:
            return 0.0
        _, seconds = self._playback.take_back(self._now() - self.latency)
        if seconds:
            self._cleared = self._playback.sent
            self._tell("clear")
        return seconds

    def show(self, event: Event) -> None:
        super().show(event)
        if isinstance(event, Closed):
            # After a failure or a limit, the rest of the TwiML gets the caller instead.
            self._hangs_up = self.life.ending is None and event.reason != "error"

    async def transfer(self, destination: str) -> None:
        twiml = dial_twiml(destination)
        if self._account is None or self._stream is None or self.call is None:
            raise TrioAgentError("a transfer needs Twilio's auth token: set TWILIO_AUTH_TOKEN")
        # Twilio can stop the stream before it answers the request.
        self.life.hang_up_reason = "transferred"
        try:
            await self._stream.remote.update(self._account, self.call.runtime, {"Twiml": twiml})
        except TrioAgentError:
            self.life.hang_up_reason = "hang_up"
            raise
        self.life.end("transferred")

    async def _finish(self) -> None:
        ours = self._hangs_up and self.life.hang_up_reason != "transferred"
        if not (ours and self._account and self._stream and self.call):
            return
        try:
            change = {"Status": "completed"}
            await self._stream.remote.update(self._account, self.call.runtime, change)
        except TrioAgentError as error:
            log("could not hang up through Twilio's API", logging.WARNING, error=str(error))

    def _take_start(self, body: Mapping[str, Any]) -> None:
        start = field_of(body, "start", dict)
        given = field_of({"mediaFormat": {}} | start, "mediaFormat", dict)
        if any(given.get(name, wanted) != wanted for name, wanted in _FORMAT.items()):
            self.life.end("protocol_error", 1003, "the audio must be mono µ-law at 8000 Hz")
            return
        custom = field_of({"customParameters": {}} | start, "customParameters", dict)
        remote = RemoteCall(str(start.get("accountSid", "")), str(start.get("callSid", "")))
        parameters = {name: str(value) for name, value in custom.items()}
        parameters |= {"account_sid": remote.account_sid, "call_sid": remote.call_sid}
        self._stream = _Stream(field_of({**body, **start}, "streamSid", str), remote, parameters)
        self._introduction.cancel()

    def _take_media(self, media: Mapping[str, Any]) -> None:
        try:
            data = base64.b64decode(field_of(media, "payload", str), validate=True)
        except ValueError:
            raise BadMessage("'payload' must be base64") from None
        if media.get("track", "inbound") == "inbound":
            self._hear(mulaw.decode(data).tobytes())

    def _take_mark(self, name: str) -> None:
        # A `clear` sends back every pending mark, as if it had played.
        if name.isascii() and name.isdigit() and len(name) < 16 and int(name) > self._cleared:
            self._playback.report(int(name) - 1, self._now())

    def _tell(self, event: str, **fields: object) -> None:
        if self._stream is not None:
            self.send(to_json({"event": event, "streamSid": self._stream.sid, **fields}))


async def take_call(worker: Worker, request: Request, handshake: Handshake) -> None:
    transport = TwilioTransport(worker.settings)
    await worker.start_call(transport, request.claims)
    await transport.accept(handshake)
