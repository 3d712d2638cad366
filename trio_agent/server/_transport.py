"""What the server needs of every transport that it serves, however the caller is connected."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import ClassVar, Self

import trio
from attrs import frozen

from .. import AgentTask, Session
from ..actors.core.runtime import CallContext
from ..actors.messages import events
from ..actors.ports import Transport
from ._idle import IdleTime
from ._settings import Settings

GOING_AWAY, POLICY_VIOLATION, TOO_BIG, INTERNAL_ERROR, REFUSED = 1001, 1008, 1009, 1011, 4403

_CHECK_LIMITS_EVERY = 0.25
_WAIT_FOR_CAUSE = 1.0


@frozen
class Ending:
    reason: str
    code: int = 1000
    """A WebSocket close code. 1000 is an ordinary end."""
    detail: str = ""
    """Set when the server ends a call against the caller's will, and safe to show to them."""


class CallLife:
    """When a call began, when its client was last heard from, and why it ended."""

    def __init__(self) -> None:
        self.ending: Ending | None = None
        self.ended = trio.Event()
        self.hang_up_reason = "hang_up"
        """What it means if the client goes away now."""
        self.opened_at = self.heard_at = trio.current_time()

    def end(self, reason: str, code: int = 1000, detail: str = "") -> None:
        """The first reason stands."""
        if self.ending is None:
            self.ending = Ending(reason, code, detail)
            self.ended.set()


class ServedTransport(Transport):
    """Give one to `Worker.start_call`. The call then lasts until something calls `life.end`.

    Once `life` has ended, `receive` must return `HangUp`. A subclass sets `life.heard_at` whenever
    the client sends anything, or the call ends as idle.
    """

    kind: ClassVar[str]

    def __init__(self, settings: Settings) -> None:
        self.id = f"call_{secrets.token_hex(8)}"
        self.settings = settings
        self.life = CallLife()
        self.answered = False
        self.session: Session | None = None
        self.call: CallContext | None = None
        """Set once the session's providers are ready."""
        self.observe: Callable[[events.Event], None] = lambda event: None
        self._idle = IdleTime(self.life.opened_at)
        self._awaits_cause = False
        self._close_reason = "closed"
        self._session_closed = trio.Event()

    async def parameters(self) -> Mapping[str, str] | None:
        """Wait, for a bounded time, until there is a caller, and return `Call.params`.

        The call holds its slot meanwhile. If nobody comes, end `life` and return None.
        """
        await trio.lowlevel.checkpoint()
        return {}

    @property
    def exposed(self) -> Transport:
        """What the handler sees as `Call.transport`."""
        return self

    def log_fields(self) -> Mapping[str, str]:
        """More for the log's "call started" line, such as the carrier's id for the call."""
        return {}

    def complain(self, message: str, *, recoverable: bool = True) -> None:
        """Tell the client what went wrong, if the protocol has a way."""

    async def _connect(self) -> None:
        """Runs beside the call, and is cancelled after `_disconnect`. An error ends the call."""

    def _begin(self, call: CallContext) -> None:
        """The session is about to start."""

    def _end_input(self) -> None:
        """`life` has ended, so make `receive` return."""

    async def _disconnect(self) -> None:
        """The call is over: let go of the client, within a bounded time."""

    async def run(self) -> None:
        """Return once the call has ended and the client has been let go."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._connect)
            try:
                await self.life.ended.wait()
            finally:
                self._end_input()
            if self.life.ending and self.life.ending.detail:
                self.complain(self.life.ending.detail, recoverable=False)
            if self.call is not None:
                with trio.move_on_after(1.0):  # For the session's `close` event.
                    await self._session_closed.wait()
            await self._disconnect()
            nursery.cancel_scope.cancel()

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self.call, self._idle = call, IdleTime(trio.current_time())
        self._begin(call)
        self._keep_limits()
        try:
            yield self
        except Exception:
            self._close_reason = "error"
            raise
        finally:
            if not self._awaits_cause:
                self.end_as_session_did()
            self._session_closed.set()

    def end_as_session_did(self) -> None:
        failed = self._awaits_cause or self._close_reason == "error"
        self.life.end(*(("error", INTERNAL_ERROR) if failed else (self._close_reason, 1000)))

    def await_cause(self) -> None:
        """The handler is failing. Its exception says how the call ends, if that comes soon."""
        if self.call is not None:
            self._awaits_cause = True
            due = trio.current_time() + _WAIT_FOR_CAUSE
            self.call.runtime.ticker.call_at(due, self.end_as_session_did)

    def show(self, event: events.Event) -> None:
        self.observe(event)
        self._idle.observe(event, trio.current_time())
        if isinstance(event, events.Closed):
            self._close_reason = event.reason

    def _now(self) -> float:
        return self.call.now() if self.call else 0.0

    def _keep_limits(self) -> None:
        life, limits, now = self.life, self.settings.limits, trio.current_time()
        if life.ending is not None or self.call is None:
            return
        in_task = self.session is not None and isinstance(self.session.current_agent, AgentTask)
        on_hold = self.session is not None and self.session.options.hold_turns
        idle_for = self._idle.measure(now, life.heard_at, in_task=in_task, on_hold=on_hold)
        if now - life.opened_at >= limits.max_duration:
            life.end("max_duration", POLICY_VIOLATION, f"a call may last {limits.max_duration:g} s")
        elif idle_for >= limits.idle_timeout:
            life.end("idle", POLICY_VIOLATION, f"idle for {limits.idle_timeout:g} s")
        self.call.runtime.ticker.call_at(now + _CHECK_LIMITS_EVERY, self._keep_limits)
