"""What is said on the data channel: our own messages if it has our label, and otherwise RTVI."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

import trio

from ....actors.messages.caller import CallerInput
from ..._logs import logger
from ..._transport import CallLife
from .. import control
from ..messages import TurnLimit, field_of, parse_object
from . import rtvi

OWN_LABEL = "trio-agent"
_MAX_REQUESTS = 16

ClientMessageHandler: TypeAlias = Callable[[str, Any], Awaitable[object]]


class Channel:
    """`send` takes a JSON object for the client, and `take` the caller's input."""

    def __init__(
        self,
        life: CallLife,
        send: Callable[[Mapping[str, Any]], None],
        take: Callable[[CallerInput], None],
    ) -> None:
        self.is_rtvi = True
        self.on_client_message: ClientMessageHandler | None = None
        self.is_client_ready = self.is_muted = False
        self._life, self._send, self._take = life, send, take
        self._turns = TurnLimit()
        self._translator = rtvi.EventTranslator()
        self._ready_id: object = None
        self._has_begun = False
        self._requests = trio.open_memory_channel[Mapping[str, Any]](_MAX_REQUESTS)

    def handle(self, text: str | bytes) -> None:
        if self.is_rtvi and isinstance(text, str) and text.startswith("ping"):
            return
        request = parse_object(text)
        if self.is_rtvi:
            self._handle_rtvi(request)
        elif request.get("type") == "hang_up":
            self._life.end("hang_up")
        elif request.get("type") != "position":
            self._take_turns([control.caller_input(request)])

    def show(self, event: Mapping[str, Any]) -> None:
        for message in self._translator.translate(event) if self.is_rtvi else [event]:
            self._send(message)

    def begin(self, call_id: str) -> None:
        self._has_begun = True
        if not self.is_rtvi:
            self._send({"t": 0.0, "type": "call_started", "call_id": call_id})
        elif self.is_client_ready:
            self._say_ready()

    def end(self) -> None:
        if self.is_rtvi:
            self._send(rtvi.GOODBYE)

    async def answer_requests(self) -> None:
        """Run the application's handler on each `client-message`, one at a time."""
        async for request in self._requests[1]:
            kind, data = request["data"]["t"], request["data"].get("d")
            answer: tuple[str, object]
            try:
                if self.on_client_message is None:
                    answer = "error-response", {"error": "this agent takes no client messages"}
                else:
                    result = await self.on_client_message(kind, data)
                    json.dumps(result)
                    answer = "server-response", {"t": kind, "d": result}
            except Exception:
                logger.exception("the handler of a client message failed")
                answer = "error-response", {"error": "something went wrong on the server"}
            self._send(rtvi.message(answer[0], answer[1], request.get("id")))

    def _handle_rtvi(self, request: Mapping[str, Any]) -> None:
        match field_of(request, "type", str):
            case "signalling":
                status = field_of(request, "message", dict)
                if status.get("type") == "trackStatus" and status.get("receiver_index") == 0:
                    self.is_muted = not status.get("enabled")
            case "client-ready":
                self.is_client_ready, self._ready_id = True, request.get("id")
                if self._has_begun:
                    self._say_ready()
            case "disconnect-bot":
                self._life.end("hang_up")
            case "send-text" | "dtmf":
                self._take_turns(rtvi.caller_input(request))
            case "client-message":
                field_of(field_of(request, "data", dict), "t", str)
                try:
                    self._requests[0].send_nowait(request)
                except trio.WouldBlock:
                    self._decline(request, "too many client messages are waiting")
            case _:
                self._decline(request, "this type of message is not supported")

    def _decline(self, request: Mapping[str, Any], why: str) -> None:
        self._send(rtvi.message("error-response", {"error": why}, request.get("id")))

    def _say_ready(self) -> None:
        data = {"version": rtvi.VERSION, "about": {"library": "trio-agent"}}
        self._send(rtvi.message("bot-ready", data, self._ready_id))

    def _take_turns(self, items: list[CallerInput]) -> None:
        self._turns.charge(len(items))
        for item in items:
            self._take(item)
