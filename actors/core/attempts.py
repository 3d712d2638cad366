"""Deadlines around a provider, and the one loop that retries it and fails over."""

import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import trio
from attrs import define, field

from ..errors import ProviderError, TrioAgentError, describe, leaves
from ..messages.speech import StageFailed, StageWorked
from ..policy.health import RetryPlan
from ..ports import Provider
from .mailbox import Outbox

T = TypeVar("T")
P = TypeVar("P", bound=Provider)
_BURST = 0.001
logger = logging.getLogger("trio_agent")


def as_fault(error: Exception, *, retry_crashes: bool) -> ProviderError:
    for leaf in leaves(error):
        if isinstance(leaf, ProviderError):
            return leaf
    is_crash = not isinstance(leaves(error)[0], TrioAgentError)
    if is_crash:
        logger.error("a provider crashed", exc_info=error)
    return ProviderError(describe(error), retryable=is_crash and retry_crashes)


class DeadlineMissed(ProviderError):
    """A provider gave nothing for too long."""


@define
class Watchdog:
    """One attempt's deadline. It runs only while we wait for the provider."""

    _first_limit: float
    _later_limit: float
    produced: bool = False
    """The provider has given output, so the later limit applies."""
    _scope: trio.CancelScope = field(factory=trio.CancelScope)
    _pauses: int = 0

    @property
    def _limit(self) -> float:
        return self._later_limit if self.produced else self._first_limit

    def restart(self, *, produced: bool = False) -> None:
        self.produced |= produced
        deadline = math.inf if self._pauses else trio.current_time() + self._limit
        # Moving a deadline costs more than handling a token, and tokens come in bursts.
        if not self._scope.deadline <= deadline <= self._scope.deadline + _BURST:
            self._scope.deadline = deadline

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While the provider waits for us."""
        self._pauses += 1
        self.restart()
        try:
            yield
        finally:
            self._pauses -= 1
            self.restart()

    async def send(self, channel: trio.MemorySendChannel[T], item: T) -> None:
        """Send the provider's output on. A full channel is not its fault."""
        try:
            channel.send_nowait(item)
        except trio.WouldBlock:
            with self.paused():
                await channel.send(item)

    async def run(self, work: Callable[[], Awaitable[None]]) -> None:
        self.restart()
        with self._scope:
            await work()
        if self._scope.cancelled_caught:
            raise DeadlineMissed(f"no answer for {self._limit:g} s")


async def run_with_retries(
    stage: str,
    chain: Sequence[P],
    attempt: Callable[[P], Awaitable[None]],
    made_progress: Callable[[], bool],
    reports: Outbox[StageFailed | StageWorked],
    speech_id: str | None = None,
) -> P | None:
    """Retry and fail over until an attempt returns. Gives its provider, or None on a final fault.

    `made_progress` is asked about the attempt that has just failed. A speech's attempt that made
    progress is final, because a second one would repeat its words. A stream, which has no
    `speech_id`, goes on from where it was, so progress gives it a fresh set of retries.
    """
    plan, is_stream = RetryPlan(chain), speech_id is None
    while True:
        provider = plan.provider
        try:
            await attempt(provider)
            return provider
        except Exception as error:
            # A provider may fail as it is cancelled, which is nobody's concern any more.
            await trio.lowlevel.checkpoint_if_cancelled()
            fault = as_fault(error, retry_crashes=is_stream)
        if not made_progress():
            delay = plan.after(fault)
        elif is_stream:
            plan = RetryPlan(chain, plan.index)
            delay = plan.after(fault)
        else:
            delay = None
        message, timed_out = f"{provider.label}: {fault}", isinstance(fault, DeadlineMissed)
        reports.post(StageFailed(stage, message, delay is None, provider, speech_id, timed_out))
        if delay is None:
            return None
        await trio.sleep(delay)


async def run_request(
    stage: str,
    chain: Sequence[P],
    attempt: Callable[[P, Watchdog], Awaitable[None]],
    limits: tuple[float, float],
    reports: Outbox[StageFailed | StageWorked],
    speech_id: str,
) -> bool:
    """One speech's request, with a new deadline for each attempt. False after a final fault."""
    watchdog = Watchdog(*limits)

    async def with_deadline(provider: P) -> None:
        nonlocal watchdog
        watchdog = Watchdog(*limits)
        await attempt(provider, watchdog)

    provider = await run_with_retries(
        stage, chain, with_deadline, lambda: watchdog.produced, reports, speech_id
    )
    if provider is not None:
        reports.post(StageWorked(stage, provider))
    return provider is not None


_user_deadline: ContextVar[trio.CancelScope | None] = ContextVar("user_deadline", default=None)


@contextmanager
def user_deadline(seconds: float) -> Iterator[trio.CancelScope]:
    """Bound a tool or a hook."""
    with trio.move_on_after(seconds) as scope:
        _user_deadline.set(scope)
        yield scope


@contextmanager
def deadline_suspended() -> Iterator[None]:
    """Stop the enclosing tool's or hook's clock, while it waits on a dialogue with the user."""
    scope = _user_deadline.get()
    if scope is None or scope.deadline == math.inf:
        yield
        return
    left, scope.deadline = scope.deadline - trio.current_time(), math.inf
    try:
        yield
    finally:
        scope.deadline = trio.current_time() + left
