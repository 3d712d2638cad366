"""Moves every WebRTC call's packets on the shared tick, with one hop to asyncio for them all."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import trio

from .... import aio
from ....actors.core.runtime import Runtime
from ....actors.core.ticker import PERIOD, Ticker
from ..._logs import logger
from .peer import Peer


class Pump:
    def __init__(self, ticker: Ticker, loop: asyncio.AbstractEventLoop) -> None:
        self._ticker, self._loop = ticker, loop
        self._steps: dict[Callable[[], Peer | None], None] = {}
        self._is_ticking = False
        self._flushing: set[asyncio.Task[None]] = set()

    @classmethod
    async def of(cls, runtime: Runtime) -> Self:
        async def find_loop() -> asyncio.AbstractEventLoop:
            return asyncio.get_running_loop()

        async def make() -> Self:
            return cls(runtime.ticker, await aio.run(find_loop))

        return await runtime.shared(__name__, make)

    def add(self, step: Callable[[], Peer | None]) -> None:
        """Call `step`, which must not raise, at each tick, and flush the peer that it returns."""
        self._steps[step] = None
        if not self._is_ticking:
            self._tick()

    def remove(self, step: Callable[[], Peer | None]) -> None:
        self._steps.pop(step, None)

    def _tick(self) -> None:
        if peers := [peer for step in list(self._steps) if (peer := step())]:
            with suppress(RuntimeError):  # The host's loop has closed.
                self._loop.call_soon_threadsafe(self._start_flush, peers)
        self._is_ticking = bool(self._steps)
        if self._is_ticking:
            self._ticker.call_at(trio.current_time() + PERIOD / 20, self._tick)

    def _start_flush(self, peers: list[Peer]) -> None:
        task = self._loop.create_task(_flush(peers))
        self._flushing.add(task)
        task.add_done_callback(self._flushing.discard)


async def _flush(peers: list[Peer]) -> None:
    for peer in peers:
        try:
            await peer.flush()
        except Exception:
            peer.is_closed = True
            logger.exception("a WebRTC connection could not send")
