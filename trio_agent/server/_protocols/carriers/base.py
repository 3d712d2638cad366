"""What carriers' media sockets share: G.711 in JSON, marks that time playback, and keys."""

import base64
import logging
from abc import abstractmethod
from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar
from urllib.parse import urlsplit

import trio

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
from .api import CarrierError

RATE = 8000
START_TIMEOUT = 5.0
_MARK_EVERY = RATE // 2
_UNSUPPORTED_DATA = 1003


class CarrierTransport(SocketTransport):
    """A carrier's module fills in how its messages are spelt, and how it hangs up."""

    lead = 0.3
    call_id_name: ClassVar[str]
    """Which of the call's parameters is the carrier's id for it."""

    def __init__(self, worker: Worker, request: Request | None = None) -> None:
        super().__init__(worker.settings, RATE)
        self._worker = worker
        self._codec: ModuleType = mulaw
        self._params: dict[str, str] = {}
        self._started = trio.Event()
        self._marked = self._cleared = 0
        self._hangs_up = False

    @classmethod
    async def take_call(cls, worker: Worker, request: Request, handshake: Handshake) -> None:
        transport = cls(worker, request)
        await worker.start_call(transport, request.claims)
        await transport.accept(handshake)

    @abstractmethod
    def _take_start(self, body: Mapping[str, Any]) -> Mapping[str, str] | None:
        """Return the call's parameters, or what `_refuse_format` does."""

    @abstractmethod
    def _send_audio(self, payload: str) -> None: ...

    @abstractmethod
    def _send_mark(self, name: str) -> None: ...

    @abstractmethod
    def _send_clear(self) -> None: ...

    @abstractmethod
    async def _hang_up(self) -> None:
        """End the call through the carrier's API, if there are credentials for it."""

    async def parameters(self) -> Mapping[str, str] | None:
        if not await self._wait_for(self._started, START_TIMEOUT):
            self.life.end("protocol_error", POLICY_VIOLATION, "no 'start' message came")
            return None
        return dict(self._params)

    async def _wait_for(self, event: trio.Event, timeout: float) -> bool:
        """Whether `event` was set before the time was up and before the call ended."""

        async def wait(awaited: trio.Event) -> None:
            await awaited.wait()
            nursery.cancel_scope.cancel()

        with trio.move_on_after(timeout):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wait, event)
                nursery.start_soon(wait, self.life.ended)
        return event.is_set()

    def log_fields(self) -> Mapping[str, str]:
        return {self.call_id_name: self._params.get(self.call_id_name, "")[:128]}

    def handle(self, message: str | bytes) -> None:
        body = parse_object(message)
        match field_of(body, "event", str):  # A carrier may add kinds, so others pass in silence.
            case "media":
                self._take_media(field_of(body, "media", dict))
            case "mark":
                self._take_mark(field_of(field_of(body, "mark", dict), "name", str))
            case "playedStream":
                self._take_mark(field_of(body, "name", str))
            case "dtmf":
                self._take(Keypress(keypad_digit(field_of(body, "dtmf", dict))))
            case "start" if not self._started.is_set():
                if (params := self._take_start(body)) is not None:
                    self._params |= params
                    self._started.set()
            case "stop":
                self._lose_socket()

    def _refuse_format(self, wanted: str = "µ-law") -> None:
        detail = f"the audio must be mono {wanted} at {RATE} Hz"
        self.life.end("protocol_error", _UNSUPPORTED_DATA, detail)

    def _take_media(self, media: Mapping[str, Any]) -> None:
        try:
            data = base64.b64decode(field_of(media, "payload", str), validate=True)
        except ValueError:
            raise BadMessage("'payload' must be base64") from None
        if media.get("track", "inbound") == "inbound":
            self._take_audio(data, media)

    def _take_audio(self, data: bytes, media: Mapping[str, Any]) -> None:
        self._hear(self._codec.decode(data).tobytes())

    def _take_mark(self, name: str) -> None:
        # Clearing can send back every pending mark, as if it had played.
        if name.isascii() and name.isdigit() and len(name) < 16 and int(name) > self._cleared:
            self._playback.report(int(name) - 1, self._now())

    def play(self, frame: AudioFrame) -> None:
        self._playback.add(len(frame.samples), frame.start)
        self._send_audio(base64.b64encode(self._codec.encode(frame.samples)).decode())
        if not self._marked or self._playback.sent - self._marked >= _MARK_EVERY:
            self._marked = self._playback.sent
            self._send_mark(str(self._marked))

    def retract(self, *, seamless: bool) -> float:
        if seamless:
            return 0.0
        _, seconds = self._playback.take_back(self._now() - self.latency)
        if seconds:
            self._cleared = self._playback.sent
            self._send_clear()
        return seconds

    def _tell(self, event: str, **fields: object) -> None:
        self.send(to_json({"event": event, **fields}))

    def show(self, event: Event) -> None:
        super().show(event)
        if isinstance(event, Closed):
            self._hangs_up = self.life.ending is None

    async def _finish(self) -> None:
        # After a failure or a limit, the rest of the carrier's markup gets the caller instead.
        ending = self.life.ending
        is_ours = self._hangs_up and self.life.hang_up_reason != "transferred"
        if is_ours and ending is not None and ending.code == 1000:
            await self._try_to_hang_up()

    async def _try_to_hang_up(self) -> None:
        try:
            await self._hang_up()
        except CarrierError as error:
            log("could not hang up through the carrier's API", logging.WARNING, error=str(error))


def optional_object(message: Mapping[str, Any], name: str) -> dict[str, Any]:
    return {} if message.get(name) is None else dict(field_of(message, name, dict))


def public_place(request: Request, settings: Settings) -> tuple[str, str]:
    """The host, and the path's prefix, under which the carrier found our routes."""
    if settings.public_url:
        host, prefix = urlsplit(settings.public_url)[1:3]
    else:
        host, prefix = request.headers.get("host", ""), request.prefix
    return host, prefix.rstrip("/")


def host_spellings(host: str) -> list[str]:
    """Carriers are not consistent about whether the port is part of what they sign."""
    name, colon, port = host.rpartition(":")
    return [host, name] if colon and port.isdigit() else [host, f"{host}:443", f"{host}:80"]
