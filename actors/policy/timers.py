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

    def advance(self, now: float) -> None:
        self.now = now

    def restart(self) -> None:
        self.next = math.inf

    def has_passed(self, at: float) -> bool:
        return at <= self.now + ROUNDING

    def wake_at(self, at: float) -> None:
        """Ask for a tick at that time, if it is still to come."""
        if not self.has_passed(at):
            self.next = min(self.next, at)

    def due(self, at: float) -> bool:
        """For the steps of a tick: act now, or be woken then. A query uses `has_passed`."""
        self.wake_at(at)
        return self.has_passed(at)
