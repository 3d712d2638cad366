"""Providers and toolsets that are open for one call, for as long as something uses them."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeAlias

import trio
from attrs import field, frozen

from ..actors.core.channels import open_service_nursery
from ..actors.core.runtime import CallContext
from ..actors.errors import describe
from ..actors.ports import Provider, replaces

Opener: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]

_CLOSE_DEADLINE = 3.0
logger = logging.getLogger("trio_agent")


@frozen
class Need:
    """Something that must be open. A provider needs no `opener`."""

    key: Any
    opener: Opener | None = None


@frozen
class _Open:
    key: object
    value: Any
    unused: trio.Event = field(factory=trio.Event)


@asynccontextmanager
async def open_provider(provider: Provider, call: CallContext) -> AsyncIterator[Any]:
    await provider.prepare(call.runtime)
    async with provider.open(call) as opened:
        yield opened


class Resources:
    """Each is held open by a task of its own, so that it can be opened and closed in mid-call."""

    def __init__(
        self, nursery: trio.Nursery, call: CallContext, report: Callable[[str, str], None]
    ) -> None:
        self._nursery, self.call, self.report = nursery, call, report
        self._open: dict[int, _Open] = {}
        self._users: Counter[int] = Counter()
        self._lock = trio.Lock()
        self._holders: set[trio.Event] = set()

    def __getitem__(self, key: object) -> Any:
        return self._open[id(key)].value

    def are_open(self, needs: Iterable[Need]) -> bool:
        return all(id(need.key) in self._open for need in needs)

    def retain(self, needs: Iterable[Need]) -> None:
        self._users.update(id(need.key) for need in needs)

    def release(self, needs: Iterable[Need]) -> None:
        """What has no other user is closed."""
        for key in (id(need.key) for need in needs):
            self._users[key] -= 1
            if not self._users[key]:
                del self._users[key]
                if key in self._open:
                    self._open.pop(key).unused.set()

    @asynccontextmanager
    async def opened(self, needs: list[Need]) -> AsyncIterator[None]:
        """They are open inside the block, and afterwards if they were retained there."""
        self.retain(needs)
        try:
            for need in needs:
                if not self.are_open([need]):
                    await self._open_one(need)
            yield
        finally:
            self.release(needs)

    async def _open_one(self, need: Need) -> None:
        key = need.key
        if need.opener is None and not replaces(key, Provider, "open"):
            # It has nothing to hold open, and so needs no task.
            await key.prepare(self.call.runtime)
            self._open[id(key)] = _Open(key, key)
            return
        async with self._lock:
            if id(key) not in self._open:
                await self._nursery.start(self._hold, need)

    async def _hold(self, need: Need, task_status: trio.TaskStatus[None]) -> None:
        closed = None
        try:
            async with (
                need.opener() if need.opener else open_provider(need.key, self.call) as value
            ):
                held = self._open[id(need.key)] = _Open(need.key, value)
                self._holders.add(closed := trio.Event())
                task_status.started()
                await held.unused.wait()
        except Exception as error:
            if closed is None:
                raise
            logger.error("a provider or toolset failed", exc_info=error)
            self.report("provider", describe(error))
        finally:
            if closed is not None:
                self._holders.remove(closed)
                closed.set()

    async def close(self) -> None:
        while self._open:
            self._open.popitem()[1].unused.set()
        with trio.move_on_after(_CLOSE_DEADLINE):
            for closed in list(self._holders):
                await closed.wait()


@asynccontextmanager
async def open_resources(
    call: CallContext, report: Callable[[str, str], None]
) -> AsyncIterator[Resources]:
    async with open_service_nursery() as nursery:
        resources = Resources(nursery, call, report)
        yield resources
        await resources.close()
