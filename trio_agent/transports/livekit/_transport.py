"""A call in a room: its audio, its captions, and how it begins and ends."""

import logging
from contextlib import suppress

import trio

from ...actors.errors import ConfigError, QueueFullError, TrioAgentError
from ...actors.messages import events
from ...actors.messages.audio import AudioFrame
from ...actors.messages.caller import HangUp, Keypress, TypedText
from ..pushed import PushTransport
from ._captions import Captions
from ._connection import RoomConnection
from ._messages import OUTPUT_RATE, Report, RoomState
from ._playback import Playback

logger = logging.getLogger("trio_agent.livekit")

RECONNECT_TIMEOUT = 15.0
"""How long a caller who dropped out, without hanging up, has to come back."""


class RoomTransport(PushTransport):
    sample_rate = OUTPUT_RATE
    lead = 0.2

    def __init__(self, caller_timeout: float) -> None:
        super().__init__()
        if not (isinstance(caller_timeout, int | float) and caller_timeout > 0):
            raise ConfigError(f"caller_timeout must be a number above 0, not {caller_timeout!r}")
        self._caller_timeout = caller_timeout
        self._connection = connection = RoomConnection(self._take)
        self._playback = Playback(lambda pcm: connection.tell(lambda c: c.speaker.write(pcm)))
        self._captions = Captions(lambda caption: connection.tell(lambda c: c.show(caption)))
        self._is_open = False

    def play(self, frame: AudioFrame) -> None:
        self._playback.play(frame.samples)

    def retract(self, *, seamless: bool) -> float:
        # The SDK's position is known only to 10 ms or so.
        return 0.0 if seamless else self._playback.retract()

    @property
    def latency(self) -> float:
        return self._playback.latency

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.AgentStateChanged):
            state: dict[str, str] = {"lk.agent.state": event.new_state}
            self._connection.tell(lambda client: client.frontend.set_attributes(state))
        self._captions.show(event)

    def _take(self, report: Report) -> None:
        connection = self._connection
        try:
            match report:
                case AudioFrame() if self._is_open:
                    self.push(report)
                case TypedText() | Keypress():
                    self.push(report)
                case RoomState():
                    self._playback.hold(report.reconnecting or connection.caller is None)
                case HangUp():
                    connection.end(report.reason)
        except QueueFullError:
            connection.end("input_overflow")

    async def _wait_for_caller(self) -> bool:
        return await self._connection.wait_until(
            lambda: self._connection.caller, self._caller_timeout
        )

    async def _wait_for_end(self) -> str:
        """Return the reason, once the caller has gone for good."""
        connection = self._connection
        await connection.wait_until(lambda: connection.last_caller)
        while await connection.wait_until(lambda: connection.caller is None):
            is_phone = connection.last_caller and connection.last_caller.kind == "sip"
            if is_phone and not connection.state.reconnecting:
                connection.end("hang_up")
            elif not await connection.wait_until(lambda: connection.caller, RECONNECT_TIMEOUT):
                connection.end("connection_lost")
        return connection.end_reason or "hang_up"

    async def _answer(self) -> None:
        """Publish the agent's voice, and wait until the caller can hear it."""
        connection = self._connection

        def has_answered() -> bool:
            caller = connection.caller
            return bool(caller and caller.attributes.get("sip.callStatus", "active") == "active")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._publish, nursery.cancel_scope)
            await connection.wait_until(lambda: False)
            nursery.cancel_scope.cancel()
        # What comes from a phone that we dialled is ringing until then.
        if not await connection.wait_until(has_answered, self._caller_timeout):
            connection.end("no_answer")
        self._is_open = True

    async def _publish(self, done: trio.CancelScope) -> None:
        try:
            await self._connection.ask("publish the agent's audio", lambda c: c.wait_until_heard())
        except TrioAgentError as error:
            # If the room has just closed, that news comes next and cancels this.
            await trio.sleep(1.0)
            logger.error("%s", error)
            self._connection.end("error")
        done.cancel()

    async def _flush(self) -> None:
        if self._is_open and self._connection.caller:
            with suppress(TrioAgentError), trio.move_on_after(2.0, shield=True):
                await self._connection.ask("send the last words", lambda client: client.flush())
