"""Keeps a call-long stage alive through faults, and through changes of agent."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Generic, TypeVar

import trio
from attrs import define, field

from ..errors import ProviderError
from ..messages.agents import Stages
from ..messages.speech import StageFailed, StageWorked
from ..policy.health import CoolDown
from ..ports import Provider
from .attempts import run_with_retries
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
    _has_produced: bool = False
    _began: float = 0.0
    _cool_down: CoolDown = field(factory=CoolDown)
    """The first member's."""
    _scope: trio.CancelScope | None = None

    def produced(self) -> None:
        if not self._has_produced:
            self._has_produced = True
            self._reports.post(StageWorked(self._stage, self._running))
            if self._running is self._chain[0]:
                self._cool_down = CoolDown()

    def is_quiet(self) -> None:
        """Nothing is being said, so this is a safe moment to go back to the first member."""
        on_fallback = self._running is not self._chain[0]
        if on_fallback and self._scope and self._cool_down.is_over(trio.current_time()):
            self._scope.cancel()

    async def keep_up(self, run: Callable[[P], Awaitable[None]]) -> None:
        """Returns after a final fault."""
        attempt = partial(self._attempt, run)
        # An attempt returns only to go back to the first member.
        while await run_with_retries(
            self._stage, self._chain, attempt, self._had_recovered, self._reports
        ):
            pass

    def _had_recovered(self) -> bool:
        return self._has_produced or trio.current_time() - self._began > _STEADY_AFTER

    async def _attempt(self, run: Callable[[P], Awaitable[None]], provider: P) -> None:
        self._running, self._has_produced = provider, False
        self._began = trio.current_time()
        if provider is not self._chain[0]:
            self._cool_down = self._cool_down.after_fault(self._began)
        with trio.CancelScope() as self._scope:
            try:
                await run(provider)
            except Exception:
                # It may fail as it is cancelled. The cancellation must then end in this scope.
                await trio.lowlevel.checkpoint_if_cancelled()
                raise
            raise ProviderError("it stopped before the call did")
