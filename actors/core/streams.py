"""Keeps a call-long stage alive through faults, and through changes of agent."""

import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

import trio
from attrs import define

from ..errors import ProviderError
from ..messages.agents import Stages
from ..messages.speech import StageFailed, StageWorked
from ..policy.health import RetryPlan, longer_cool_down
from ..ports import Provider
from .attempts import as_fault
from .mailbox import Inbox, Outbox

P = TypeVar("P", bound=Provider)

_STEADY_AFTER = 30.0
"""A stream that lasted this long had recovered, even if nobody spoke."""


async def follow_stages(
    inbox: Inbox, key: Callable[[Stages], object], run: Callable[[Stages], Awaitable[None]]
) -> None:
    """Start `run` again whenever the part of the stages that it uses changes."""

    async def run_in(scope: trio.CancelScope, stages: Stages) -> None:
        with scope:
            await run(stages)

    current, scope = object(), trio.CancelScope()
    async with trio.open_nursery() as nursery:
        async for _, stages in inbox:
            if key(stages) != current:
                scope.cancel()
                current, scope = key(stages), trio.CancelScope()
                nursery.start_soon(run_in, scope, stages)


@define
class Stream(Generic[P]):
    """Runs one member of a chain at a time. `run` must not return."""

    _stage: str
    _chain: Sequence[P]
    _reports: Outbox[StageFailed | StageWorked]
    _running: P | None = None
    _proved: bool = False
    _cool_down: float | None = None
    _return_at: float = math.inf
    _scope: trio.CancelScope | None = None

    def produced(self) -> None:
        if not self._proved:
            self._proved = True
            self._reports.post(StageWorked(self._stage, self._running))
            if self._running is self._chain[0]:
                self._cool_down = None

    def is_quiet(self) -> None:
        """Nothing is being said, so this is a safe moment to go back to the first member."""
        if self._return_at != math.inf and trio.current_time() >= self._return_at and self._scope:
            self._scope.cancel()

    async def keep_up(self, run: Callable[[P], Awaitable[None]]) -> None:
        """Returns after a final fault."""
        plan = RetryPlan(self._chain)
        while True:
            provider, began = plan.provider, trio.current_time()
            fault = await self._attempt(provider, run)
            if fault is None or self._proved or trio.current_time() - began > _STEADY_AFTER:
                plan = RetryPlan(self._chain, 0 if fault is None else plan.index)
            if fault is None:
                continue
            delay = plan.after(fault)
            self._reports.post(
                StageFailed(self._stage, f"{provider.label}: {fault}", delay is None)
            )
            if delay is None:
                return
            await trio.sleep(delay)

    async def _attempt(
        self, provider: P, run: Callable[[P], Awaitable[None]]
    ) -> ProviderError | None:
        self._running, self._proved, self._return_at = provider, False, math.inf
        if provider is not self._chain[0]:
            self._cool_down = longer_cool_down(self._cool_down)
            self._return_at = trio.current_time() + self._cool_down
        with trio.CancelScope() as self._scope:
            try:
                await run(provider)
            except Exception as error:
                await trio.lowlevel.checkpoint_if_cancelled()
                return as_fault(error, retry_crashes=True)
            return ProviderError("it stopped before the call did")
        return None
