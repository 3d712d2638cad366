"""Bounded channels with stated overflow rules, and the nursery that actors live in."""

import math
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterator,
)
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar

import trio

from ..errors import leaves

T = TypeVar("T")

CONTROL_CAPACITY = 16384
"""For channels whose readers never wait on anything else. Nothing is dropped: overflow raises."""


class LossySender(Generic[T]):
    """The sending end of a channel that never waits: when it is full, the oldest item goes."""

    def __init__(self, sender: trio.MemorySendChannel[T], receiver: trio.MemoryReceiveChannel[T]):
        self._sender = sender
        self._receiver = receiver
        self.lost = 0

    def put(self, item: T) -> None:
        try:
            self._sender.send_nowait(item)
        except trio.WouldBlock:
            self._receiver.receive_nowait()
            self._sender.send_nowait(item)
            self.lost += 1
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            self.lost += 1

    def close(self) -> None:
        self._sender.close()


def open_lossy_channel(capacity: int) -> tuple[LossySender[Any], trio.MemoryReceiveChannel[Any]]:
    sender, receiver = trio.open_memory_channel[Any](capacity)
    return LossySender(sender, receiver), receiver


def drain(receiver: trio.MemoryReceiveChannel[T], limit: int = 1 << 30) -> list[T]:
    """What the channel holds now, without waiting."""
    items: list[T] = []
    try:
        while len(items) < limit:
            items.append(receiver.receive_nowait())
    except (trio.WouldBlock, trio.EndOfChannel):
        pass
    return items


async def receive_eagerly(receiver: trio.MemoryReceiveChannel[T]) -> T:
    """Switch tasks only if there is nothing yet: on a reply's path, each switch delays audio."""
    try:
        return receiver.receive_nowait()
    except trio.WouldBlock:
        pass
    return await receiver.receive()


async def send_eagerly(sender: trio.MemorySendChannel[T], item: T) -> None:
    """Switch tasks only if the channel is full."""
    try:
        return sender.send_nowait(item)
    except trio.WouldBlock:
        pass
    await sender.send(item)


async def receive_until(inbox: trio.MemoryReceiveChannel[T], deadline: float) -> list[T]:
    """The next item, or nothing once the deadline has passed."""
    if deadline == math.inf:
        return [await inbox.receive()]
    with trio.CancelScope(deadline=deadline):
        return [await inbox.receive()]
    return []


class CallbackChannel(trio.abc.SendChannel[T]):
    """Hands each item to a function in the sender's own task, which saves a task switch."""

    def __init__(self, handle: Callable[[T], Awaitable[None]]) -> None:
        self._handle = handle

    async def send(self, value: T) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        await self._handle(value)

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


@contextmanager
def bare_errors() -> Iterator[None]:
    """Let a single exception out as itself, not in a group."""
    try:
        yield
    except BaseExceptionGroup as group:
        first, *others = leaves(group)
        if others:
            raise
        context, suppressed = first.__context__, first.__suppress_context__
        try:
            raise first from first.__cause__
        finally:
            # Raising it in here would make the group its context.
            first.__context__, first.__suppress_context__ = context, suppressed


@asynccontextmanager
async def open_service_nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks end with the block. A single exception comes out bare."""
    with bare_errors():
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()


async def for_each(items: AsyncIterable[T], handle: Callable[[T], Awaitable[None]]) -> None:
    """Read a user's iterable, even a generator that yields inside a nursery or a cancel scope."""
    async with AsyncExitStack() as stack:
        if isinstance(generator := items, AsyncGenerator):
            items = await stack.enter_async_context(trio.as_safe_channel(lambda: generator)())
        async for item in items:
            await handle(item)
