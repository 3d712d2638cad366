"""Lets calls in while there is room."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from ._load import PERIOD, LoadModel, Verdict
from ._settings import Limits
from ._wire import Refusal

MAX_WAIT = 4.0


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.load = LoadModel()
        self.calls = 0
        self.draining = False
        self._limits = limits
        self._queue = trio.StrictFIFOLock()
        self._call_ended = trio.Event()

    def check(self) -> Verdict:
        """Raise `Refusal` if a new call would be turned away."""
        if self.draining:
            raise Refusal(503, "draining", "this server is shutting down")
        if self.calls >= self._limits.max_calls:
            raise Refusal(503, "full", "this server has as many calls as it may take")
        if self._limits.max_load is None:
            return Verdict.ADMIT
        verdict = self.load.judge(self.calls, self._limits.max_load)
        if verdict is Verdict.REFUSE:
            raise _overloaded()
        return verdict

    @asynccontextmanager
    async def admit(self) -> AsyncIterator[None]:
        """Hold a place for one call, or raise `Refusal`. A burst is let in by stages."""
        with trio.move_on_after(MAX_WAIT) as patience:
            async with self._queue:
                while self.check() is Verdict.WAIT:
                    with trio.move_on_after(PERIOD):
                        await self._call_ended.wait()
                self.calls += 1
        if patience.cancelled_caught:
            raise _overloaded()
        try:
            yield
        finally:
            self.calls -= 1
            self._call_ended.set()
            self._call_ended = trio.Event()

    async def wait_empty(self) -> None:
        while self.calls:
            await self._call_ended.wait()


def _overloaded() -> Refusal:
    return Refusal(503, "overloaded", "this server is too busy for another call")
