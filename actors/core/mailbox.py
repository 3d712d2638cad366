"""The inbox of a deciding actor, and the loop that feeds its state machine."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import trio
from attrs import frozen

from ..errors import QueueFullError
from ..messages.turns import Tick
from ..policy.timers import Timers
from .channels import CONTROL_CAPACITY, drain, receive_until
from .runtime import CallContext
from .watchers import Watcher

T_contra = TypeVar("T_contra", contravariant=True)

_CROWDED = 256
"""From here on `send` waits, which leaves room for the messages that cannot."""
_TICK = Tick()
_INSTANT = 1e-9


@frozen
class Outbox(Generic[T_contra]):
    """One source's way into an inbox. Messages of one instant are handled in order of rank."""

    _channel: trio.MemorySendChannel[tuple[float, Any]]
    rank: float = 0
    _watcher: Watcher | None = None

    def ranked(self, rank: float) -> "Outbox[T_contra]":
        return self.for_edge(rank, self._watcher)

    def for_edge(self, rank: float, watcher: Watcher | None) -> "Outbox[T_contra]":
        return Outbox(self._channel, rank, watcher)

    def post(self, message: T_contra) -> None:
        try:
            self._channel.send_nowait((self.rank, message))
        except trio.WouldBlock:
            raise QueueFullError("the session has too many messages waiting") from None
        if self._watcher is not None:
            self._watcher(message)

    async def send(self, message: T_contra) -> None:
        while self.backlog >= _CROWDED:  # noqa: ASYNC110 (only in a flood, and for one batch)
            await trio.sleep(_INSTANT)
        await self._channel.send((self.rank, message))
        if self._watcher is not None:
            self._watcher(message)

    @property
    def backlog(self) -> int:
        return self._channel.statistics().current_buffer_used


Inbox: TypeAlias = trio.MemoryReceiveChannel[tuple[float, Any]]


def open_mailbox() -> tuple[Outbox[Any], Inbox]:
    sender, receiver = trio.open_memory_channel[tuple[float, Any]](CONTROL_CAPACITY)
    return Outbox(sender), receiver


@frozen
class Handled:
    """For the journal: a message that an actor took in, and what it decided on it."""

    t: float
    actor: str
    message: object
    decisions: Sequence[object]


Journal: TypeAlias = Callable[[Handled], None]


class Machine(Protocol):
    timers: Timers

    def handle(self, message: Any, now: float) -> Sequence[Any]: ...


async def run_machine(
    name: str,
    machine: Machine,
    inbox: Inbox,
    act: Callable[[Any, float], None],
    call: CallContext,
    journal: Journal | None,
    *,
    lateness: int,
) -> None:
    """Feed `machine` for ever.

    Trio runs tasks in no set order. Where the runtime is `ordered`, waiting `lateness` nanoseconds
    lets all the messages of an instant arrive, so that they can be sorted and every run agrees.
    """
    settle = lateness * _INSTANT if call.runtime._ordered else 0.0
    batch: list[tuple[float, Any]] = []
    while True:
        if settle:
            await trio.sleep(settle - _INSTANT / 2)
        batch += drain(inbox)
        if settle:
            # What comes at the very instant of handling then always joins the next batch.
            await trio.sleep(_INSTANT / 2)
        now = call.now()
        for message in (*map(itemgetter(1), sorted(batch, key=itemgetter(0))), _TICK):
            decisions = machine.handle(message, now)
            if journal is not None and (decisions or message is not _TICK):
                journal(Handled(now, name, message, decisions))
            for decision in decisions:
                act(decision, now)
        batch = await receive_until(inbox, call.deadline(machine.timers.next))
