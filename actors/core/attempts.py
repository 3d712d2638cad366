"""Deadlines and retries around a provider, shared by the actors that call one."""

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


@define
class Watchdog:
    """One attempt's deadline. It runs only while the provider has the ball."""

    _first: float
    _later: float
    scope: trio.CancelScope = field(factory=trio.CancelScope)
    produced: bool = False
    _rests: int = 0

    def feed(self, *, produced: bool = False) -> None:
        self.produced |= produced
        limit = self._later if self.produced else self._first
        deadline = math.inf if self._rests else trio.current_time() + limit
        # Moving a deadline costs more than handling a token, and tokens come in bursts.
        if not self.scope.deadline <= deadline <= self.scope.deadline + _BURST:
            self.scope.deadline = deadline

    @contextmanager
    def resting(self) -> Iterator[None]:
        """While the provider waits for us."""
        self._rests += 1
        self.feed()
        try:
            yield
        finally:
            self._rests -= 1
            self.feed()

    async def hand_over(self, channel: trio.MemorySendChannel[T], item: T) -> None:
        """Send on. A full channel is not the provider's fault."""
        try:
            channel.send_nowait(item)
        except trio.WouldBlock:
            with self.resting():
                await channel.send(item)

    async def watch(self, work: Callable[[], Awaitable[None]]) -> None:
        self.feed()
        with self.scope:
            await work()
        if self.scope.cancelled_caught:
            raise ProviderError(
                f"no answer for {self._later if self.produced else self._first:g} s"
            )


async def try_chain(
    stage: str,
    chain: Sequence[P],
    attempt: Callable[[P, Watchdog], Awaitable[None]],
    deadlines: tuple[float, float],
    reports: Outbox[StageFailed | StageWorked],
    speech_id: str,
) -> bool:
    """Try until one attempt works. One that has produced output cannot be repeated."""
    plan = RetryPlan(chain)
    while True:
        provider, watchdog = plan.provider, Watchdog(*deadlines)
        try:
            await attempt(provider, watchdog)
        except Exception as error:
            # A provider may fail as it is cancelled, which is nobody's concern any more.
            await trio.lowlevel.checkpoint_if_cancelled()
            fault = as_fault(error, retry_crashes=False)
        else:
            reports.post(StageWorked(stage, provider))
            return True
        delay = None if watchdog.produced else plan.after(fault)
        reports.post(
            StageFailed(stage, f"{provider.label}: {fault}", delay is None, provider, speech_id)
        )
        if delay is None:
            return False
        await trio.sleep(delay)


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
