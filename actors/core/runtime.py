"""What the sessions of a process share: models, the ticker, and tasks such as a VAD batcher."""

import gc
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from typing import Any, TypeVar, cast

import trio
from attrs import frozen

from .channels import open_service_nursery
from .clock import skips_idle_time
from .ticker import Ticker

T = TypeVar("T")

_GC_THRESHOLDS = (30_000, 2, 2)
"""About twenty ended calls' worth of objects. Older ones are then looked at sooner than usual."""


class Runtime:
    """Make one with `open_runtime()`."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self.ticker = Ticker()
        self._ordered = skips_idle_time()
        """Whether waiting a few nanoseconds, to sort an instant's messages, costs nothing."""
        self._nursery = nursery
        self._values: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, trio.Lock] = defaultdict(trio.Lock)
        nursery.start_soon(self.ticker.run)

    async def shared(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """The value for `key`. It is made once, however many sessions ask at the same time."""
        if key not in self._values:
            async with self._locks[key]:
                if key not in self._values:
                    self._values[key] = await make()
        return cast(T, self._values[key])

    def start_soon(self, task: Callable[[], Awaitable[object]]) -> None:
        """Run a task until the runtime closes. It must not raise: that would end every session."""
        self._nursery.start_soon(task)


@contextmanager
def tuned_collector() -> Iterator[None]:
    """Each collection stops every call's audio, so wait for garbage rather than for mere churn."""
    before = gc.get_threshold()
    if not 0 < before[0] < _GC_THRESHOLDS[0]:
        yield
        return
    gc.set_threshold(*_GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@asynccontextmanager
async def open_runtime(*, tune_gc: bool = False) -> AsyncIterator[Runtime]:
    """Share models and the ticker between the sessions that are given this runtime.

    `tune_gc` makes the process collect garbage less often meanwhile, which suits many calls.
    """
    with tuned_collector() if tune_gc else nullcontext():
        async with open_service_nursery() as nursery:
            yield Runtime(nursery)


@frozen
class CallContext:
    """What a provider or a transport knows of the call that it serves."""

    runtime: Runtime
    call_id: str
    _origin: list[float]
    """Holds Trio's time at the session's zero, once everything is open and the call has begun."""

    def now(self) -> float:
        """Seconds on the session's clock, which stands at zero until the call begins."""
        return trio.current_time() - self._origin[0] if self._origin else 0.0

    def deadline(self, session_time: float) -> float:
        """A time on the session's clock, as a time on Trio's."""
        return session_time + (self._origin[0] if self._origin else trio.current_time())

    def begin(self) -> None:
        self._origin.append(trio.current_time())
