"""Providers and toolsets that are open for one call."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeAlias

import trio

from ..actors.core.channels import open_service_nursery
from ..actors.errors import describe

Opener: TypeAlias = Callable[[], AbstractAsyncContextManager[Any]]

_CLOSE_DEADLINE = 3.0
logger = logging.getLogger("trio_agent")


class Resources:
    """Each is held open by a task of its own, so that it can be opened in mid-call."""

    def __init__(self, nursery: trio.Nursery, report: Callable[[str, str], None]) -> None:
        self._nursery, self.report = nursery, report
        self._open: dict[int, tuple[object, Any]] = {}
        self._lock = trio.Lock()
        self._holders: list[trio.Event] = []
        self._call_over = trio.Event()

    def __contains__(self, key: object) -> bool:
        return id(key) in self._open

    def __getitem__(self, key: object) -> Any:
        return self._open[id(key)][1]

    def add(self, value: object) -> None:
        """For what has nothing to hold open, and so needs no task."""
        self._open[id(value)] = (value, value)

    async def open(self, key: object, opener: Opener) -> None:
        async with self._lock:
            if key not in self:
                self._open[id(key)] = (key, await self._nursery.start(self._hold, opener))

    async def _hold(self, opener: Opener, task_status: trio.TaskStatus[Any]) -> None:
        released = None
        try:
            async with opener() as value:
                self._holders.append(released := trio.Event())
                task_status.started(value)
                await self._call_over.wait()
        except Exception as error:
            if released is None:
                raise
            logger.error("a provider or toolset failed", exc_info=error)
            self.report("provider", describe(error))
        finally:
            if released is not None:
                released.set()

    async def release(self) -> None:
        self._call_over.set()
        with trio.move_on_after(_CLOSE_DEADLINE):
            for released in self._holders:
                await released.wait()


@asynccontextmanager
async def open_resources(report: Callable[[str, str], None]) -> AsyncIterator[Resources]:
    async with open_service_nursery() as nursery:
        resources = Resources(nursery, report)
        yield resources
        await resources.release()
