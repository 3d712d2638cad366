"""The base of transports whose client streams audio to the server itself."""

from contextlib import suppress

import trio

from ...actors.core.runtime import CallContext
from ...actors.messages.caller import CallerInput, HangUp
from .._settings import Settings
from .._transport import POLICY_VIOLATION, ServedTransport
from .inbound import Inbound

_INBOX_CAPACITY = 1024


class StreamTransport(ServedTransport):
    """Subclasses give it the caller's audio with `_hear`, and all other input with `_take`."""

    stall_timeout = 5.5  # A socket loses nothing, so audio that has stopped is most likely late.

    def __init__(self, settings: Settings, input_rate: int) -> None:
        super().__init__(settings)
        self._input_rate = input_rate
        self._sender, self._inbox = trio.open_memory_channel[CallerInput](_INBOX_CAPACITY)
        self._inbound = Inbound(input_rate, self._put)

    async def receive(self) -> CallerInput:
        try:
            return await self._inbox.receive()
        except trio.EndOfChannel:
            return HangUp(self.life.ending.reason if self.life.ending else "hang_up")

    def _begin(self, call: CallContext) -> None:
        self._inbound.start(trio.current_time())

    def _end_input(self) -> None:
        self._sender.close()

    def _hear(self, pcm: bytes) -> None:
        self._inbound.push(pcm, self.life.heard_at)
        if self._inbound.ahead > self.settings.limits.max_audio_ahead:
            detail = f"audio came faster than real time at {self._input_rate} Hz"
            self.life.end("audio_rate", POLICY_VIOLATION, detail)

    def _take(self, item: CallerInput) -> None:
        """Pass on a key, text or a command, after the audio that came before it."""
        self._inbound.push_control(item, self.life.heard_at)
        if self._inbound.waiting > _INBOX_CAPACITY:
            self._overflow()

    def _put(self, item: CallerInput) -> None:
        try:
            with suppress(trio.ClosedResourceError):
                self._sender.send_nowait(item)
        except trio.WouldBlock:
            self._overflow()

    def _overflow(self) -> None:
        self.life.end("input_overflow", POLICY_VIOLATION, "input came faster than it was used")
