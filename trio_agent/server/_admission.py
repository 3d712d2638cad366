"""Lets calls in while there is room."""

import trio

from ._http import Refusal
from ._load import PERIOD, LoadModel, Verdict
from ._settings import Limits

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

    @property
    def fullness(self) -> float:
        """From 0 to 1: how near the worker is to the nearer of its limits."""
        limits = self._limits
        busy = self.load.busy / limits.max_load if limits.max_load else 0.0
        return min(1.0, max(self.calls / limits.max_calls, busy))

    async def take_slot(self) -> None:
        """Hold a slot until `free_slot`, or raise `Refusal`. A burst is let in by stages."""
        with trio.move_on_after(MAX_WAIT):
            async with self._queue:
                while self.check() is Verdict.WAIT:
                    with trio.move_on_after(PERIOD):
                        await self._call_ended.wait()
                self.calls += 1
                return
        raise _overloaded()

    def free_slot(self) -> None:
        self.calls -= 1
        self._call_ended.set()
        self._call_ended = trio.Event()


def _overloaded() -> Refusal:
    return Refusal(503, "overloaded", "this server is too busy for another call")
