"""Timers for state machines that have no clock."""

import math

from attrs import define

ROUNDING = 1e-7


@define
class Timers:
    """Collects the earliest time that a machine is waiting for, anew at each tick.

    A timer is never set or cancelled, so none can go stale: it exists only while it is asked about.
    """

    now: float = 0.0
    next: float = math.inf

    def restart(self) -> None:
        self.next = math.inf

    def due(self, at: float) -> bool:
        if at <= self.now + ROUNDING:
            return True
        self.next = min(self.next, at)
        return False
