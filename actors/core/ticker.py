"""One timer for all the audio of a process."""

import heapq
import math
from collections.abc import Callable

import trio

PERIOD = 0.02


class Ticker:
    """Wakes its users together on a 20 ms grid, and sleeps while it has none.

    A timed sleep costs several task switches, so sessions share this one.
    """

    def __init__(self) -> None:
        self._callbacks: dict[int, list[Callable[[], object]]] = {}
        self._slots: list[int] = []
        self._sleep = trio.CancelScope()

    def call_at(self, deadline: float, callback: Callable[[], object]) -> None:
        """Call a quick function that cannot fail, at the first tick from `deadline` on."""
        slot = math.ceil(deadline / PERIOD - 1e-6)
        if slot not in self._callbacks:
            self._callbacks[slot] = []
            heapq.heappush(self._slots, slot)
            if self._slots[0] == slot:
                self._sleep.deadline = slot * PERIOD
        self._callbacks[slot].append(callback)

    async def sleep_until(self, deadline: float) -> None:
        """Like `trio.sleep_until`, but cheaper, and up to one tick late."""
        due = trio.Event()
        self.call_at(deadline, due.set)
        await due.wait()

    async def run(self) -> None:
        while True:
            deadline = self._slots[0] * PERIOD if self._slots else math.inf
            with trio.CancelScope(deadline=deadline) as self._sleep:
                await trio.sleep_forever()
            now = trio.current_time()
            while self._slots and self._slots[0] * PERIOD <= now:
                for callback in self._callbacks.pop(heapq.heappop(self._slots)):
                    callback()
