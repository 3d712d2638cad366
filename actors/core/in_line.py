"""Users' actors that stand in an edge. If one fails, nothing more passes: it may be a redactor."""

import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, TypeAlias

import trio
from attrs import frozen
from trio.abc import ReceiveChannel, SendChannel

from ..audio.samples import playable
from ..errors import TrioAgentError, describe, leaves
from ..messages.audio import AudioFrame
from .attempts import Watchdog
from .channels import CallbackChannel, send_eagerly

logger = logging.getLogger("trio_agent")

_BETWEEN_ACTORS = 16
Forward: TypeAlias = Callable[[Any], Awaitable[None]]
_Waiting: TypeAlias = Callable[[], AbstractContextManager[None]]


@frozen
class UserActor:
    name: str
    run: Callable[[ReceiveChannel[Any], SendChannel[Any]], Awaitable[None]]


class ActorFailed(TrioAgentError):
    """The message names the actor."""


def blame_actor(name: str, edge: str, error: BaseException) -> ActorFailed:
    logger.error("the actor %s failed", name, exc_info=error)
    return ActorFailed(f"the actor {name} on {edge} failed: {describe(error)}")


class _Inbox(ReceiveChannel[Any]):
    """Gives an actor the edge's public messages. The engine's own go round it, in their place."""

    def __init__(
        self,
        source: trio.MemoryReceiveChannel[Any],
        kind: type,
        forward: Forward,
        waiting: _Waiting,
    ):
        self._source, self._kind, self._forward, self._waiting = source, kind, forward, waiting
        self.last: object = None
        """A closing mark, which must follow whatever the actor sends when its inbox ends."""

    async def receive(self) -> Any:
        with self._waiting():
            return await self._next_message()

    async def _next_message(self) -> Any:
        while not isinstance(message := await self._source.receive(), self._kind):
            left = self._source.statistics()
            if left.open_send_channels or left.current_buffer_used:
                await self._forward(message)
            else:
                self.last = message
        return message

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


async def _run(
    actor: UserActor,
    edge: str,
    kind: type,
    source: trio.MemoryReceiveChannel[Any],
    forward: Forward,
    idle: float,
) -> None:
    watchdog = Watchdog(idle, idle)
    waiting: _Waiting = nullcontext if idle == math.inf else watchdog.paused

    async def send(message: object) -> None:
        if not isinstance(message, kind):
            raise TrioAgentError(f"it sent {type(message).__name__}, not {kind.__name__}")
        with waiting():
            await forward(playable(message) if isinstance(message, AudioFrame) else message)

    inbox = _Inbox(source, kind, forward, waiting)
    try:
        with suppress(trio.EndOfChannel):
            await watchdog.run(partial(actor.run, inbox, CallbackChannel(send)))
        async for _ in inbox:
            raise TrioAgentError("it returned before its inbox ended")
    except Exception as error:
        await trio.lowlevel.checkpoint_if_cancelled()
        raise blame_actor(actor.name, edge, error) from None
    if inbox.last is not None:
        await forward(inbox.last)


async def run_in_line(
    actors: Sequence[UserActor],
    edge: str,
    kind: type,
    source: trio.MemoryReceiveChannel[Any],
    forward: Forward,
    idle: float = math.inf,
) -> ActorFailed | None:
    """Pass `source` through the actors until it ends, or until one of them fails.

    An actor that neither reads nor sends for `idle` seconds has failed.
    """

    async def run_into(
        actor: UserActor,
        inbox: trio.MemoryReceiveChannel[Any],
        sender: trio.MemorySendChannel[Any],
    ) -> None:
        await _run(actor, edge, kind, inbox, partial(send_eagerly, sender), idle)
        sender.close()

    failure = None
    try:
        async with trio.open_nursery() as nursery:
            for actor in actors[:-1]:
                sender, receiver = trio.open_memory_channel[Any](_BETWEEN_ACTORS)
                nursery.start_soon(run_into, actor, source, sender)
                source = receiver
            await _run(actors[-1], edge, kind, source, forward, idle)
    except* ActorFailed as group:
        failure = ActorFailed(str(leaves(group)[0]))
    return failure
