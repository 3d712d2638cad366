"""What is asked of every provider, whatever its stage."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeAlias

import numpy as np
import trio
from attrs import define, field, frozen

from ...actors.core.channels import CallbackChannel, open_service_nursery
from ...actors.core.runtime import CallContext, Runtime, open_runtime
from ...actors.errors import describe, leaves
from ...actors.messages.audio import LISTENING_RATE, AudioFrame
from ...actors.messages.options import check_options
from ...actors.ports import Provider

CALL_AGE = 100.0
"""Checks run late in a call, so that a provider's own clock cannot pass for the session's."""

_CUT_AFTER = (0.0, 0.02, 0.3)


class ConformanceError(AssertionError):
    """A provider or a transport broke its contract."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise ConformanceError(complaint)


def require_frame(frame: AudioFrame, rate: int) -> None:
    samples = frame.samples
    mono = isinstance(samples, np.ndarray) and samples.dtype == np.int16 and samples.ndim == 1
    require(mono, "samples must be a one-dimensional int16 array")
    require(0 < frame.sample_rate == rate, f"the rate changed from {rate} to {frame.sample_rate}")


def hum(duration: float) -> AudioFrame:
    """A buzz at the pitch and the level of a voice."""
    time = np.arange(round(duration * LISTENING_RATE)) / LISTENING_RATE
    wave = np.sum([np.sin(2 * np.pi * 140 * n * time) / n for n in range(1, 12)], axis=0)
    return AudioFrame.from_floats(0.15 * wave, LISTENING_RATE)


@define
class Trial:
    """One use of a provider. One that is to be cut has an endless input and a stalled reader."""

    to_be_cut: bool = False
    produced: trio.Event = field(factory=trio.Event)
    output: list[Any] = field(factory=list)

    def inbox(self, items: Iterable[Any]) -> trio.MemoryReceiveChannel[Any]:
        sender, receiver = trio.open_memory_channel[Any](math.inf)
        for item in items:
            sender.send_nowait(item)
        if not self.to_be_cut:
            sender.close()
        return receiver

    def outbox(self) -> trio.abc.SendChannel[Any]:
        async def take(item: Any) -> None:
            self.output.append(item)
            self.produced.set()
            await trio.sleep(math.inf if self.to_be_cut else 0)

        return CallbackChannel(take)


Use: TypeAlias = Callable[[Any, Trial], Awaitable[None]]
"""Uses the opened provider once, and checks what came of it."""


@frozen
class TimeLimits:
    timeout: float
    promptly: float

    @contextmanager
    def step(self, doing: str) -> Iterator[None]:
        """Bound a step, and name it in whatever goes wrong."""
        try:
            with trio.move_on_after(self.timeout) as scope:
                yield
        except Exception as error:
            cause = leaves(error)[0]
            said = str(cause) if isinstance(cause, ConformanceError) else describe(cause)
            raise ConformanceError(f"{doing}: {said}") from cause
        require(not scope.cancelled_caught, f"{doing}: not finished after {self.timeout:g} s")

    def require_prompt(self, cancelled_at: float) -> None:
        took = trio.current_time() - cancelled_at
        require(took <= self.promptly, f"it took {took:.1f} s to stop")

    async def require_tasks(self, most: int, when: str) -> None:
        with trio.move_on_after(self.promptly):
            while count_tasks() > most:  # noqa: ASYNC110
                await trio.sleep(0.01)
        require(count_tasks() <= most, f"{count_tasks() - most} tasks leaked {when}")


def count_tasks() -> int:
    """The tasks under this one, and Trio's system tasks."""

    def children(task: trio.lowlevel.Task | None) -> list[trio.lowlevel.Task]:
        return [each for n in task.child_nurseries for each in n.child_tasks] if task else []

    def below(task: trio.lowlevel.Task) -> int:
        return sum(1 + below(child) for child in children(task))

    return below(trio.lowlevel.current_task()) + len(children(trio.lowlevel.current_root_task()))


@asynccontextmanager
async def open_call(
    subject: Any, runtime: Runtime, limits: TimeLimits, age: float = CALL_AGE
) -> AsyncIterator[Any]:
    origin: list[float] = []
    doing = "opening"
    try:
        with trio.move_on_after(limits.timeout) as scope:
            async with subject.open(CallContext(runtime, "conformance", origin)) as opened:
                origin.append(trio.current_time() - age)
                scope.deadline, doing = math.inf, "during the call"
                yield opened
                scope.relative_deadline, doing = limits.timeout, "closing"
    except Exception as error:
        if isinstance(cause := leaves(error)[0], ConformanceError):
            raise cause from cause.__cause__
        raise ConformanceError(f"{doing}: {describe(cause)}") from cause
    require(not scope.cancelled_caught, f"{doing}: not finished after {limits.timeout:g} s")


async def check_provider(provider: Provider, kind: type, use: Use, limits: TimeLimits) -> None:
    require(isinstance(provider, kind), f"{type(provider).__name__} must be a {kind.__name__}")
    with limits.step("describing itself"):
        require(isinstance(provider.label, str) and provider.label, "label must be text")
        check_options(provider.recommended_options)
    async with open_runtime() as runtime:
        # The first may download a model.
        await provider.prepare(runtime)
        with limits.step("preparing again"):
            await provider.prepare(runtime)
        async with open_call(provider, runtime, limits) as opened:
            require(isinstance(opened, kind), f"open must yield a {kind.__name__}")
            await _use_and_cut(opened, use, limits)
        tasks = count_tasks()
        await _two_calls(provider, runtime, use, limits)
        with limits.step("hanging up"):
            with trio.CancelScope() as scope:
                async with open_call(provider, runtime, limits):
                    cancelled_at = trio.current_time()
                    scope.cancel()
                    await trio.lowlevel.checkpoint()
            limits.require_prompt(cancelled_at)
        await limits.require_tasks(tasks, "after their calls had ended")


async def _use_and_cut(opened: Any, use: Use, limits: TimeLimits) -> None:
    with limits.step("first use"):
        await use(opened, Trial())
    tasks = count_tasks()
    for delay in _CUT_AFTER:
        with limits.step("cancelling"):
            trial = Trial(to_be_cut=True)
            async with open_service_nursery() as nursery:
                nursery.start_soon(use, opened, trial)
                with trio.move_on_after(delay):
                    await trial.produced.wait()
                cancelled_at = trio.current_time()
            limits.require_prompt(cancelled_at)
    with limits.step("use after cancelling"):
        await use(opened, Trial())
    await limits.require_tasks(tasks, "from one use to the next")


async def _two_calls(provider: Provider, runtime: Runtime, use: Use, limits: TimeLimits) -> None:
    async def call() -> None:
        async with open_call(provider, runtime, limits) as opened:
            with limits.step("two calls at once"):
                await use(opened, Trial())

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(call)
            nursery.start_soon(call)
    except ExceptionGroup as group:
        first = leaves(group)[0]
        raise first from first.__cause__
