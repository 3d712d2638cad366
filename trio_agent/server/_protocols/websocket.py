"""The `/ws` protocol: PCM in binary frames, and JSON in text frames."""

from collections.abc import Mapping
from typing import Any, Self

from attrs import frozen

from ...actors.core.runtime import CallContext
from ...actors.messages.audio import AudioFrame, InputEnabled
from ...actors.messages.caller import CallerInput, CommitTurn, Keypress, TypedText
from ...actors.messages.events import ErrorOccurred, Event
from .._http import Handshake, Refusal, Request, Response
from .._settings import Settings
from .._worker import Worker
from .messages import (
    BadMessage,
    TokenBucket,
    field_of,
    keypad_digit,
    parse_object,
    to_json,
    typed_text,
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

        self._turns = TokenBucket(per_second=5, burst=30)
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
            item = _caller_input(control)
            # Each of these can cost a request to the LLM.
            if not self._turns.spend(1, self.life.heard_at):
                raise BadMessage("too many control messages a second; this one was ignored")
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
        view = event.to_dict() if self.settings.all_events else event.public_view()
        if view is not None:
            self.send(to_json(view))

    def complain(self, message: str, *, recoverable: bool = True) -> None:
        event = ErrorOccurred("server", message, recoverable, t=self._now())
        self.send(to_json(event.to_dict()))

    def _begin(self, call: CallContext) -> None:
        self._tell("call_started", call_id=call.call_id, sample_rate=self.sample_rate)
        super()._begin(call)

    def _tell(self, kind: str, **fields: object) -> None:
        self.send(to_json({"t": round(self._now(), 6), "type": kind, **fields}))


def _caller_input(control: Mapping[str, Any]) -> CallerInput:
    match control.get("type"):
        case "text":
            return TypedText(typed_text(field_of(control, "text", str)))
        case "dtmf":
            return Keypress(keypad_digit(control))
        case "commit_turn":
            return CommitTurn()
        case "input":
            return InputEnabled(field_of(control, "enabled", bool))
    raise BadMessage("'type' must be text, dtmf, commit_turn, input, position or hang_up")


async def take_call(worker: Worker, request: Request, handshake: Handshake) -> None:
    transport = WebSocketTransport(worker.settings, ClientRequest.parse(request.query))
    await worker.start_call(transport, request.claims)
    await transport.accept(handshake)


async def explain(worker: Worker, request: Request) -> Response:
    ClientRequest.parse(request.query)
    return await explain_socket(worker, request)
