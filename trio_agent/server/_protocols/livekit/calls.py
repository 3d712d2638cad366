"""A room as one of the server's calls, with its limits, its metrics and its drain."""

import logging
import math
from abc import abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Self

import trio

from ....actors.core.runtime import CallContext
from ....actors.errors import QueueFullError, TrioAgentError
from ....actors.messages import events
from ....actors.messages.caller import HangUp
from ....phones import DialRequest, NotAnswered
from ....transports.livekit import LiveKitAccount, LiveKitRoom
from ....transports.livekit._account import socket_url
from ....transports.livekit._api import check_trunk
from ..._logs import log
from ..._transport import INTERNAL_ERROR, ServedTransport
from ..._worker import Worker

_ASSIGNMENT_TIMEOUT = 7.5


class RoomCall(ServedTransport, LiveKitRoom):
    kind = "livekit"

    def __init__(self, worker: Worker, account: LiveKitAccount, params: Mapping[str, str]) -> None:
        ServedTransport.__init__(self, worker.settings)
        patience = worker.settings.limits.idle_timeout
        LiveKitRoom.__init__(self, account.url, "", caller_timeout=patience, account=account)
        self._worker, self._params = worker, params
        self._has_caller = trio.Event()
        # LiveKit's server watches the client's connection, and tells us when it is lost.
        self.life.heard_at = math.inf

    @abstractmethod
    def _enter(self) -> AbstractAsyncContextManager[None]:
        """Join the room, and yield once it has a caller or the call has ended."""

    async def parameters(self) -> Mapping[str, str] | None:
        await self._has_caller.wait()
        if self.life.ending is not None or (caller := self.caller) is None:
            return None
        params = {**caller.attributes, "room": self.name, "identity": caller.identity}
        if caller.kind == "sip":
            numbers = [
                params.get(f"sip.{name}", "") for name in ("phoneNumber", "trunkPhoneNumber")
            ]
            params["from"], params["to"] = reversed(numbers) if self.outbound else numbers
        else:  # Only LiveKit SIP may say that a call came from a number.
            params = {
                k: v for k, v in params.items() if k not in ("from", "to") and k[:4] != "sip."
            }
        return params | dict(self._params)

    def log_fields(self) -> Mapping[str, str]:
        return {"room": self.name}

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        async with ServedTransport.open(self, call):
            await self._answer()
            yield self

    def show(self, event: events.Event) -> None:
        ServedTransport.show(self, event)
        LiveKitRoom.show(self, event)

    async def _connect(self) -> None:
        try:
            async with self._enter():
                self._has_caller.set()
                await trio.sleep_forever()
        except TrioAgentError as error:
            self._fail(error)
        finally:
            # A session may yet open, when nothing is left in the room to tell it of the end.
            with suppress(QueueFullError):
                self.push(HangUp(self.life.ending.reason if self.life.ending else "hang_up"))

    def _fail(self, error: TrioAgentError) -> None:
        log("cannot join the room", logging.ERROR, cause=str(error))
        self.life.end("error", INTERNAL_ERROR)

    async def _end_call(self, reason: str) -> None:
        self.life.end(reason)
        await super()._end_call(reason)

    def _end_input(self) -> None:
        self._has_caller.set()
        self._connection.end(self.life.ending.reason if self.life.ending else "hang_up")


class JobCall(RoomCall):
    """It holds a slot from the moment that we say that we are available."""

    def __init__(self, worker: Worker, account: LiveKitAccount, params: Mapping[str, str]) -> None:
        super().__init__(worker, account, params)
        self.assigned, self.finished = trio.Event(), trio.Event()

    def assign(self, url: str, token: str) -> None:
        self._address = url or self._address[0], token
        self.assigned.set()

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            self.finished.set()

    @asynccontextmanager
    async def _enter(self) -> AsyncIterator[None]:
        with trio.move_on_after(_ASSIGNMENT_TIMEOUT):
            await self.assigned.wait()
        if not self.assigned.is_set():
            self.life.end("not_assigned")
            await trio.sleep_forever()
        self._address = socket_url(self._address[0]), self._address[1]
        async with self._joined(self._worker.runtime):
            if not await self._wait_for_caller():
                self.life.end(self._connection.end_reason or "no_caller")
            yield


class DialledCall(RoomCall):
    def __init__(self, worker: Worker, request: DialRequest) -> None:
        account = worker.settings.livekit or LiveKitAccount.from_environment()
        check_trunk(account)
        super().__init__(worker, account, request.params)
        self.outbound = True
        self.not_answered: NotAnswered | None = None
        self._request = request

    @asynccontextmanager
    async def _enter(self) -> AsyncIterator[None]:
        async with self._dialled(self._request, self._worker.runtime):
            if self.caller is None:
                self.life.end("hang_up")
            yield

    def _fail(self, error: TrioAgentError) -> None:
        why = error if isinstance(error, NotAnswered) else NotAnswered("failed", str(error))
        self.not_answered = why
        self.life.end(why.status)
