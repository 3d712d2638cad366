"""Call asyncio-only code, such as a database driver, from a tool or a hook."""

import asyncio
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Generic, ParamSpec, TypeVar

import trio

from .actors.core.clock import real_time
from .actors.errors import TrioAgentError

__all__ = ["run"]

P = ParamSpec("P")
T = TypeVar("T")

_UNWIND_TIMEOUT = 5.0

_run_loop = trio.lowlevel.RunVar[asyncio.AbstractEventLoop | None]("asyncio_loop", default=None)


async def run(async_fn: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Await `async_fn(*args, **kwargs)` on an asyncio loop, and return or raise what it does.

    One loop serves a whole `trio.run`, so connections and pools outlast the call that made them.
    It has its own thread: hand results back, and do not touch the session from `async_fn`.

    Cancelling cancels the asyncio task, and waits up to five seconds for it to unwind. A task
    that finishes all the same returns its result. A test clock does not skip ahead meanwhile.
    """
    if not callable(async_fn):
        if asyncio.iscoroutine(async_fn):
            async_fn.close()
        raise TypeError("aio.run takes a function and its arguments: write aio.run(fetch, url)")
    await trio.lowlevel.checkpoint_if_cancelled()
    job = _Job(partial(async_fn, *args, **kwargs), _run_loop.get() or _start_loop())
    with real_time():
        try:
            await job.done.wait()
        except BaseException as interruption:
            job.cancel()
            with trio.CancelScope(deadline=trio.current_time() + _UNWIND_TIMEOUT, shield=True):
                await job.done.wait()
            if not (job.finished and isinstance(interruption, trio.Cancelled)):
                raise
    return job.unwrap()


class _Job(Generic[T]):
    """One asyncio task, as Trio sees it."""

    def __init__(self, work: Callable[[], Awaitable[T]], loop: asyncio.AbstractEventLoop) -> None:
        self.done = trio.Event()
        self._token = trio.lowlevel.current_trio_token()
        self._loop = loop
        self._values: list[T] = []
        self._error: BaseException | None = None
        try:
            loop.call_soon_threadsafe(self._start, work)
        except RuntimeError:
            raise TrioAgentError("the asyncio loop has closed") from None

    @property
    def finished(self) -> bool:
        return bool(self._values) or self._error is not None

    def cancel(self) -> None:
        with suppress(RuntimeError):  # The loop has closed, and its tasks with it.
            self._loop.call_soon_threadsafe(lambda: self._task.cancel())

    def unwrap(self) -> T:
        if self._error is not None:
            raise self._error
        if not self._values:
            raise TrioAgentError("the asyncio task was cancelled from the asyncio side")
        return self._values[0]

    def _start(self, work: Callable[[], Awaitable[T]]) -> None:
        self._task = self._loop.create_task(self._capture(work))
        self._task.add_done_callback(self._report)

    async def _capture(self, work: Callable[[], Awaitable[T]]) -> None:
        try:
            self._values.append(await work())
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Left alone, even SystemExit would stop the loop.
            self._error = error

    def _report(self, _task: object) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.done.set)


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    stopped = loop.create_future()

    def spin() -> None:
        # The runner cancels what is left, and closes generators and the loop.
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(asyncio.wait([stopped]))

    async def stop_with_trio() -> None:
        try:
            await trio.sleep_forever()
        finally:
            loop.call_soon_threadsafe(stopped.set_result, None)
            thread.join(_UNWIND_TIMEOUT)

    thread = threading.Thread(target=spin, name="trio_agent.aio", daemon=True)
    thread.start()
    trio.lowlevel.spawn_system_task(stop_with_trio)
    _run_loop.set(loop)
    return loop


def _adopt(loop: asyncio.AbstractEventLoop) -> None:
    """Use a host application's loop, to which its pools are bound, for this Trio run."""
    _run_loop.set(loop)
