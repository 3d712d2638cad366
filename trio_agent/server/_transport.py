"""What the WebSocket and Twilio transports have in common."""

import json
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, ClassVar, Self

import trio

from ..actors.core.runtime import CallContext
from ..actors.messages import events
from ..actors.messages.caller import CallerInput, HangUp
from ..actors.ports import Transport
from ._inbound import GAP, Inbound
from ._line import INTERNAL_ERROR, POLICY_VIOLATION, BadMessage, CallSocket
from ._playback import Playback
from ._settings import Limits

_INBOX_CAPACITY = 1024
_SIGNS_OF_LIFE = (
    events.AgentStateChanged,
    events.UserInputTranscribed,
    events.ConversationItemAdded,
    events.AgentTranscript,
    events.DTMFReceived,
)


class SocketTransport(Transport):
    kind: ClassVar[str]

    def __init__(
        self,
        line: CallSocket,
        sample_rate: int,
        limits: Limits,
        observe: Callable[[events.Event], None],
    ) -> None:
        self.line = line
        self.sample_rate = sample_rate
        self.answered = False
        self.call: CallContext | None = None
        """Set once the session's providers are ready."""
        self._limits, self._observe = limits, observe
        self._sender, self._inbox = trio.open_memory_channel[CallerInput](_INBOX_CAPACITY)
        self._inbound = Inbound(sample_rate, self._put)
        self._playback = Playback(sample_rate)
        self._active_at = line.opened_at
        self._close_reason = "closed"
        self._released = trio.Event()

    @abstractmethod
    async def parameters(self) -> Mapping[str, str] | None:
        """Wait for the client to introduce the call. None if it never does."""

    @abstractmethod
    def handle(self, message: str | bytes) -> None:
        """Take one message from the client, or raise `BadMessage`."""

    def complain(self, message: str, *, recoverable: bool = True) -> None:
        """Tell the client what it did wrong, if the protocol has a way."""

    def _begin(self, call: CallContext) -> None:
        """The session is about to start."""

    async def _finish(self) -> None:
        """The call is over, and the socket is about to close."""

    async def run(self) -> None:
        """Read the socket until the call ends, and then close it."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.line.read, self.handle, self.complain)
            await self.line.ended.wait()
            self._sender.close()
            if self.line.ending and self.line.ending.detail:
                self.complain(self.line.ending.detail, recoverable=False)
            if self.call is not None:
                with trio.move_on_after(1.0):  # For the session's `close` event.
                    await self._released.wait()
            await self._finish()
            await self.line.aclose()
            nursery.cancel_scope.cancel()

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self.call, self._active_at = call, trio.current_time()
        self._begin(call)
        self._inbound.start(self._active_at)
        self._watch(self._active_at)
        try:
            yield self
        except Exception:
            self._close_reason = "error"
            raise
        finally:
            self.line.end(
                self._close_reason, INTERNAL_ERROR if self._close_reason == "error" else 1000
            )
            self._released.set()

    async def receive(self) -> CallerInput:
        try:
            return await self._inbox.receive()
        except trio.EndOfChannel:
            return HangUp(self.line.ending.reason if self.line.ending else "hang_up")

    @property
    def latency(self) -> float:
        return self._playback.latency

    def show(self, event: events.Event) -> None:
        self._observe(event)
        if isinstance(event, _SIGNS_OF_LIFE):
            self._active_at = trio.current_time()
        elif isinstance(event, events.Closed):
            self._close_reason = event.reason

    def _now(self) -> float:
        return self.call.now() if self.call else 0.0

    def _put(self, item: CallerInput) -> None:
        try:
            with suppress(trio.ClosedResourceError):
                self._sender.send_nowait(item)
        except trio.WouldBlock:
            self._overflow()

    def _hear(self, pcm: bytes) -> None:
        self._inbound.push(pcm, self.line.heard_at)
        if self._inbound.ahead > self._limits.max_audio_ahead:
            detail = f"audio came faster than real time at {self.sample_rate} Hz"
            self.line.end("audio_rate", POLICY_VIOLATION, detail)

    def _take(self, item: CallerInput) -> None:
        """Pass on a key, text or a command, after the audio that came before it."""
        self._inbound.push_control(item, self.line.heard_at)
        if self._inbound.waiting > _INBOX_CAPACITY:
            self._overflow()

    def _overflow(self) -> None:
        self.line.end("input_overflow", POLICY_VIOLATION, "input came faster than it was used")

    def _watch(self, due: float) -> None:
        """Keep the call's time limits, and fill gaps in its audio, from the shared ticker."""
        if self.line.ending is not None or self.call is None:
            return
        now, limits = trio.current_time(), self._limits
        if now - self.line.opened_at >= limits.max_duration:
            detail = f"a call may last {limits.max_duration:g} s"
            self.line.end("max_duration", POLICY_VIOLATION, detail)
        elif now - min(self._active_at, self.line.heard_at) >= limits.idle_timeout:
            self.line.end("idle", POLICY_VIOLATION, f"idle for {limits.idle_timeout:g} s")
        # If this process was the one that stalled, the audio is waiting in the socket.
        wanted = now + 0.04 if now - due > 0.1 else self._inbound.poll(now)
        due = min(max(wanted, now + 0.01), now + GAP)
        self.call.runtime.ticker.call_at(due, lambda: self._watch(due))


def parse_object(message: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(message)
    except (ValueError, RecursionError):
        raise BadMessage("a text message must be JSON") from None
    if not isinstance(value, dict):
        raise BadMessage("a text message must be a JSON object")
    return value


def field_of(message: Mapping[str, Any], name: str, kind: type) -> Any:
    value = message.get(name)
    if type(value) is not kind:
        kinds = {str: "a string", int: "a whole number", bool: "true or false", dict: "an object"}
        raise BadMessage(f"{name!r} must be {kinds[kind]}")
    return value


def keypad_digit(message: Mapping[str, Any]) -> str:
    digit: str = field_of(message, "digit", str)
    if len(digit) != 1 or digit not in "0123456789*#ABCD":
        raise BadMessage("'digit' must be one of 0 to 9, *, # and A to D")
    return digit


def to_json(value: Mapping[str, Any]) -> str:
    return json.dumps(value, separators=(",", ":"))
