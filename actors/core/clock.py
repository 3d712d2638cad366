"""A clock that skips idle time, and the ways to tell it that real work is going on."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import attrs
import trio
import trio.lowlevel

T = TypeVar("T")

_real_jobs = trio.lowlevel.RunVar[int]("real_jobs", default=0)
_saved_threshold = trio.lowlevel.RunVar[float]("saved_threshold")


class SkippingClock(trio.abc.Clock):
    """Jumps to the next deadline when every task sleeps, but never past real work.

    Time runs at its true speed while a task waits for a thread, a socket or a `real_time()` block.
    Between such waits it stands still, so scripted times are exact. With `count_compute`, the
    event loop's own work takes time too.
    """

    def __init__(self, *, count_compute: bool = False) -> None:
        self._count_compute = count_compute
        self._now = 0.0
        self._running_since: float | None = None

    def start_clock(self) -> None:
        self._set(0.0, running=self._count_compute)

    def current_time(self) -> float:
        if self._running_since is None:
            return self._now
        return self._now + time.perf_counter() - self._running_since

    def deadline_to_sleep_time(self, deadline: float) -> float:
        # Trio asks this only when no task can run.
        now = self.current_time()
        if deadline <= now:
            return 0.0
        if deadline == math.inf or _real_work_is_outstanding():
            self._set(now, running=True)
            return deadline - now
        self._set(deadline, running=self._count_compute)
        return 0.0

    def _set(self, now: float, *, running: bool) -> None:
        self._now = now
        self._running_since = time.perf_counter() if running else None


def _real_work_is_outstanding() -> bool:
    if _real_jobs.get() or trio.to_thread.current_default_thread_limiter().borrowed_tokens:
        return True
    io = trio.lowlevel.current_statistics().io_statistics
    names = [each.name for each in attrs.fields(type(io)) if each.name.startswith("tasks_waiting")]
    # One waiter is Trio's own wake-up socket.
    return bool(sum(getattr(io, name) for name in names) > 1)


def is_simulated() -> bool:
    """Whether time stands still while tasks run, so that many things can happen at one instant."""
    clock = trio.lowlevel.current_clock()
    return isinstance(clock, SkippingClock) or hasattr(clock, "autojump_threshold")


def skips_idle_time() -> bool:
    """Whether the clock jumps by itself. A `MockClock` that is stepped by hand does not."""
    clock = trio.lowlevel.current_clock()
    if not hasattr(clock, "autojump_threshold"):
        return isinstance(clock, SkippingClock)
    threshold: float = _saved_threshold.get() if _real_jobs.get() else clock.autojump_threshold
    return threshold != math.inf


@contextmanager
def real_time() -> Iterator[None]:
    """Keep a `SkippingClock`, or Trio's `MockClock`, from jumping while the block runs."""
    clock = trio.lowlevel.current_clock()
    jumps_blindly = hasattr(clock, "autojump_threshold")
    if jumps_blindly and not _real_jobs.get():
        _saved_threshold.set(clock.autojump_threshold)  # type: ignore[attr-defined]
        clock.autojump_threshold = math.inf  # type: ignore[attr-defined]
        clock.rate += 1  # type: ignore[attr-defined]
    _real_jobs.set(_real_jobs.get() + 1)
    try:
        yield
    finally:
        _real_jobs.set(_real_jobs.get() - 1)
        if jumps_blindly and not _real_jobs.get():
            clock.rate -= 1  # type: ignore[attr-defined]
            clock.autojump_threshold = _saved_threshold.get()  # type: ignore[attr-defined]


async def run_blocking(
    work: Callable[[], T],
    *,
    limiter: trio.CapacityLimiter | None = None,
    stop: Callable[[], object] | None = None,
) -> T:
    """Run `work` in a thread. Cancelling returns at once, calls `stop` and abandons the thread.

    Give each model its own limiter, so that listening never queues behind generating.
    """
    with real_time():
        try:
            return await trio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=limiter)
        except trio.Cancelled:
            if stop is not None:
                stop()
            raise
