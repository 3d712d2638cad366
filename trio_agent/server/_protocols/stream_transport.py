"""The base of transports whose client streams audio to the server itself."""

from collections.abc import Callable

import trio

from ...actors.core.runtime import CallContext
from ...actors.errors import QueueFullError
from ...actors.messages.audio import AudioFrame
from ...actors.messages.caller import CallerInput, HangUp
from ...transports.pushed import PushTransport
from .._settings import Settings
from .._transport import POLICY_VIOLATION, ServedTransport
from .inbound import Inbound

_MAX_EARLY_ITEMS = 1024


class StreamTransport(ServedTransport):
    """Subclasses give it the caller's audio with `_hear`, and all other input with `_take`."""

    def __init__(self, settings: Settings, input_rate: int) -> None:
        super().__init__(settings)
        self._input_rate = input_rate
        self.stall_timeout = settings.limits.stall_timeout
        self._input = PushTransport()
        self._inbound = Inbound(input_rate, self._put)

    async def receive(self) -> CallerInput:
        return await self._input.receive()

    def _offer_shortcut(self, take: Callable[[AudioFrame], None]) -> None:
        self._input._offer_shortcut(take)

    def _begin(self, call: CallContext) -> None:
        self._inbound.start(trio.current_time())

    def _end_input(self) -> None:
        try:
            self._input.push(HangUp(self.life.ending.reason if self.life.ending else "hang_up"))
        except QueueFullError:
            if self.session is not None and self.life.ending is not None:
                self.session.close(reason=self.life.ending.reason, drain=False)

    def _hear(self, pcm: bytes) -> None:
        self._inbound.push(pcm, self.life.heard_at)
        if self._inbound.ahead > self.settings.limits.max_audio_ahead:
            detail = f"audio came faster than real time at {self._input_rate} Hz"
            self.life.end("audio_rate", POLICY_VIOLATION, detail)

    def _take(self, item: CallerInput) -> None:
        """Pass on a key, text or a command, after the audio that came before it."""
        self._inbound.push_control(item, self.life.heard_at)
        if self._inbound.waiting > _MAX_EARLY_ITEMS:
            self._overflow()

    def _put(self, item: CallerInput) -> None:
        try:
            self._input.push(item)
        except QueueFullError:
            self._overflow()

    def _overflow(self) -> None:
        self.life.end("input_overflow", POLICY_VIOLATION, "input came faster than it was used")
