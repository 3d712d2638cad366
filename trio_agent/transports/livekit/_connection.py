"""Trio's side of a connection to a room."""

import importlib
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, TypeVar

import trio

from ... import aio
from ...actors.core.channels import open_service_nursery
from ...actors.core.clock import real_time, run_blocking
from ...actors.errors import ConfigError, TrioAgentError
from ._messages import Participant, Report, RoomState

if TYPE_CHECKING:
    from ._sdk.client import RoomClient

T = TypeVar("T")

logger = logging.getLogger("trio_agent.livekit")

_JOIN_TIMEOUT, _LEAVE_TIMEOUT, _REQUEST_TIMEOUT = 30.0, 5.0, 15.0


async def import_with_sdk(name: str, package: str | None) -> ModuleType:
    """In a thread, since it takes long enough to hold up every call's audio."""
    try:
        return await run_blocking(partial(importlib.import_module, name, package))
    except ModuleNotFoundError as error:
        needed = f"LiveKit rooms need the extra 'livekit' ({error.name} is missing)"
        raise ConfigError(f"{needed}: pip install '.[livekit]'") from None


async def load_sdk() -> "type[RoomClient]":
    client: type[RoomClient] = (await import_with_sdk("._sdk.client", __package__)).RoomClient
    return client


class RoomConnection:
    """Keeps the room's state, and gives all else that the SDK reports to `take`."""

    def __init__(self, take: Callable[[Report], None]) -> None:
        self.state = RoomState()
        self.last_caller: Participant | None = None
        self.end_reason: str | None = None
        self.nursery: trio.Nursery | None = None
        """Set while the room is joined."""
        self._take = take
        self._client: RoomClient | None = None
        self._changed = trio.Event()

    @property
    def caller(self) -> Participant | None:
        return self.state.participants.get(self.state.caller or "")

    @asynccontextmanager
    async def join(
        self, url: str, token: str, caller: str | None, text_topics: list[str]
    ) -> AsyncIterator[trio.Nursery]:
        make_client, trio_token = await load_sdk(), trio.lowlevel.current_trio_token()

        def report(message: Report) -> None:
            with suppress(trio.RunFinishedError):
                trio_token.run_sync_soon(self._receive, message)

        async def join() -> None:
            self._client = client = make_client(report, caller)
            for topic in text_topics:
                client.data.subscribe_text(topic)
            await client.join(url, token)

        with real_time():
            async with open_service_nursery() as nursery:
                self.nursery = nursery
                try:
                    with trio.move_on_after(_JOIN_TIMEOUT) as patience:
                        await aio.run(join)
                    if patience.cancelled_caught:
                        raise TrioAgentError(f"cannot join the room at {url}: timed out")
                    await self.wait_until(lambda: self.state.name, _JOIN_TIMEOUT)
                    yield nursery
                finally:
                    client, self._client, self.nursery = self._client, None, None
                    self.end("closed")
                    if client is not None:
                        with trio.move_on_after(_LEAVE_TIMEOUT, shield=True):
                            await aio.run(client.leave)

    def end(self, reason: str) -> None:
        """The first reason stands."""
        self.end_reason = self.end_reason or reason
        self._notify()

    async def wait_until(self, is_true: Callable[[], object], timeout: float = math.inf) -> bool:
        """False if the time runs out, or the call ends."""
        with trio.move_on_after(timeout):
            while not (is_true() or self.end_reason):
                await self._changed.wait()
        return bool(is_true()) and not self.end_reason

    def tell(self, step: "Callable[[RoomClient], object]") -> None:
        """Run `step` on the SDK's loop, after those told before it. Out of a room, do nothing."""
        if (client := self._client) is not None:
            client.loop.call_soon_threadsafe(step, client)

    async def ask(
        self,
        what: str,
        step: "Callable[[RoomClient], Awaitable[T]]",
        timeout: float = _REQUEST_TIMEOUT,
    ) -> T:
        if self._client is None or not self.state.name:
            raise TrioAgentError(f"cannot {what}: the agent is not in the room")
        try:
            with trio.fail_after(timeout):
                return await aio.run(step, self._client)
        except TrioAgentError:
            raise
        except Exception as error:
            cause = "timed out" if isinstance(error, trio.TooSlowError) else error
            raise TrioAgentError(f"cannot {what}: {cause}") from error

    def _receive(self, message: Report) -> None:
        if self.nursery is None:
            return
        if isinstance(message, RoomState):
            self.state = message
            self.last_caller = self.caller or self.last_caller
            self._notify()
        try:
            self._take(message)
        except Exception:
            # Trio would end the whole run, with every other call.
            logger.exception("the caller's input could not be used")
            self.end("error")

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
