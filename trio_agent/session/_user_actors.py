"""Attaches a graph's own actors to one call: those that stand in an edge, and those that watch."""

from collections.abc import Collection
from functools import partial
from typing import Any, cast

import trio

from ..actors.core.channels import CallbackChannel, open_lossy_channel
from ..actors.core.in_line import ActorFailed, UserActor, blame_actor
from ..actors.messages.events import ErrorOccurred, EventsLost
from ..actors.topology import EDGES
from ..graph import Graph
from ..graph._actors import ActorFunction, actor_name, with_session
from ..phones import _answering
from ._agents import CallAgents
from ._session import Session

_WAITING_MESSAGES = 1024
"""About 20 s of audio."""


def attach_user_actors(session: Session, graph: Graph) -> None:
    channels = session._parts.channels
    channels.in_line = {
        edge: [UserActor(actor_name(each), with_session(each, session)) for each in actors]
        for edge, actors in graph.actors.items()
        if EDGES[edge].in_line
    }
    channels.on_deaf = partial(_tell_of_deafness, session)
    for actor in graph.actors["events"]:
        _start_watcher(session, actor, ["events"], CallbackChannel(_discard))
    watchers = [each for actors in graph.watch.values() for each in actors]
    for place, actor in enumerate(watchers):
        if actor not in watchers[:place]:
            edges = [edge for edge, actors in graph.watch.items() if actor in actors]
            _start_watcher(session, actor, edges)
    if session.options.voicemail.detect:
        cast(CallAgents, session._agents).current.enters_later = True
        _start_watcher(session, _answering.detect_answer, _answering.EDGES)
    session._state.hub.watcher = channels.watchers.of("events")


async def _discard(_: object) -> None:
    pass


def _tell_of_deafness(session: Session, failure: ActorFailed) -> None:
    if session.close_reason is None:
        session._parts.supervisor.post(ErrorOccurred("actor", str(failure), recoverable=False))
        if apology := session.options.error_message:
            session.say(apology)


class _WatcherInbox(trio.abc.ReceiveChannel[Any]):
    def __init__(self, edges: Collection[str]) -> None:
        self._tells_of_loss = "events" in edges
        bound = EDGES["events"].consumers["application"] if "events" in edges else _WAITING_MESSAGES
        self.sender, self._receiver = open_lossy_channel(bound)
        self.was_read = False

    async def receive(self) -> Any:
        self.was_read = True
        if self._tells_of_loss and (lost := self.sender.lost):
            self.sender.lost = 0
            return EventsLost(lost)
        return await self._receiver.receive()

    async def aclose(self) -> None:
        await self._receiver.aclose()


def _start_watcher(
    session: Session, actor: ActorFunction, edges: Collection[str], *outbox: object
) -> None:
    inbox, scope = _WatcherInbox(edges), trio.CancelScope()
    for edge in edges:
        session._parts.channels.watchers.add(edge, inbox.sender.put)

    async def end_with_the_call() -> None:
        await session.wait_closed()
        inbox.sender.close()
        # One that reads gets a few seconds for its last messages. One that does not needs none.
        if not inbox.was_read:
            scope.cancel()

    async def watch() -> None:
        with scope:
            try:
                async with inbox:
                    await with_session(actor, session)(inbox, *outbox)
            except trio.EndOfChannel:
                pass
            except Exception as error:
                failure = blame_actor(actor_name(actor), " and ".join(edges), error)
                session._report("actor", str(failure))

    session._parts.start_listener(end_with_the_call)
    session._parts.start_listener(watch)
