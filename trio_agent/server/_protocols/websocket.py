"""The `/ws` protocol: PCM in binary frames, and JSON in text frames."""

from collections.abc import Mapping
from typing import Self

from attrs import frozen

from ...actors.core.runtime import CallContext
from ...actors.messages.audio import AudioFrame
from ...actors.messages.events import ErrorOccurred, Event
from .._http import Handshake, Refusal, Request, Response
from .._settings import Settings
from .._worker import Worker
from .control import caller_input, client_view, fit
from .messages import (
    TurnLimit,
    field_of,
    parse_object,
    to_json,
)
from .socket_transport import SocketTransport, explain_socket

_SPLICE_MARGIN = 0.06
"""How far ahead of the player a change of volume is made, so that the new audio is in time."""


@frozen
class ClientRequest:
    """What a client asked for in its query string."""

    sample_rate: int
    can_drop: bool
    parameters: Mapping[str, str]

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        rest = dict(query)
        rest.pop("token", None)
        rate, can_drop = rest.pop("sample_rate", "16000"), rest.pop("drop_audio", "0")
        if not (rate.isascii() and rate.isdigit() and len(rate) < 7 and 8000 <= int(rate) <= 96000):
            raise Refusal(400, "bad_request", "sample_rate must be from 8000 to 96000")
        if can_drop not in ("0", "1"):
            raise Refusal(400, "bad_request", "drop_audio must be 0 or 1")
        return cls(int(rate), can_drop == "1", rest)


class WebSocketTransport(SocketTransport):
    kind = "websocket"

    def __init__(self, settings: Settings, request: ClientRequest) -> None:
        super().__init__(settings, request.sample_rate)
        self._request = request

        self._turns = TurnLimit()
        if request.can_drop:
            self.lead = 0.3

    async def parameters(self) -> Mapping[str, str] | None:
        return None if await super().parameters() is None else self._request.parameters

    def handle(self, message: str | bytes) -> None:
        if not isinstance(message, str):
            self._hear(message)
            return
        control = parse_object(message)
        if control.get("type") == "position":
            self._playback.report(field_of(control, "sample", int), self._now())
        elif control.get("type") == "hang_up":
            self.life.end("hang_up")
        else:
            item = caller_input(control)
            self._turns.charge()
            self._take(item)

    def play(self, frame: AudioFrame) -> None:
        self._playback.add(len(frame.samples), frame.start)
        self.send(frame.samples.astype("<i2", copy=False).tobytes())

    def retract(self, *, seamless: bool) -> float:
        if not self._request.can_drop:
            return 0.0
        offset = _SPLICE_MARGIN if seamless else -self.latency
        first, seconds = self._playback.take_back(self._now() + offset)
        if seconds:
            self._tell("drop_audio", sample=first)
        return seconds

    def show(self, event: Event) -> None:
        super().show(event)
        if (view := client_view(event, self.settings)) is not None:
            # Several can come at once, and audio must still find room behind them.
            self.send(fit(view, self.settings.limits.send_buffer // 4))

    def complain(self, message: str, *, recoverable: bool = True) -> None:
        event = ErrorOccurred("server", message, recoverable, t=self._now())
        self.send(to_json(event.to_dict()))

    def _begin(self, call: CallContext) -> None:
        self._tell("call_started", call_id=call.call_id, sample_rate=self.sample_rate)
        super()._begin(call)

    def _tell(self, kind: str, **fields: object) -> None:
        self.send(to_json({"t": round(self._now(), 6), "type": kind, **fields}))


async def take_call(worker: Worker, request: Request, handshake: Handshake) -> None:
    transport = WebSocketTransport(worker.settings, ClientRequest.parse(request.query))
    await worker.start_call(transport, request.claims)
    await transport.accept(handshake)


async def explain(worker: Worker, request: Request) -> Response:
    ClientRequest.parse(request.query)
    return await explain_socket(worker, request)
