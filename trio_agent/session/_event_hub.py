"""Hands a session's events to its readers. None of them can hold up the call."""

import weakref
from collections import deque
from collections.abc import AsyncIterator

import trio
from attrs import evolve

from ..actors.core.watchers import Watcher
from ..actors.errors import ConfigError, suggest
from ..actors.messages import events as e
from ..actors.messages.chat import ChatItem, ChatMessage
from ..actors.messages.options import SendTranscripts
from ..actors.topology import EDGES

READER_CAPACITY = EDGES["events"].consumers["application"]


class EventReader(AsyncIterator[e.Event]):
    """When it is full the oldest events go, and an `events_lost` event stands in their place."""

    def __init__(self, wanted: type[e.Event] = e.Event) -> None:
        self._wanted = wanted
        self._events: deque[e.Event] = deque(maxlen=READER_CAPACITY)
        self._lost = 0
        self._ended = False
        self._waiters = trio.lowlevel.ParkingLot()

    def put(self, event: e.Event) -> None:
        self._ended = isinstance(event, e.Closed)
        if isinstance(event, self._wanted):
            self._lost += len(self._events) == READER_CAPACITY
            self._events.append(event)
        elif not self._ended:
            return
        self._waiters.unpark_all()

    async def __anext__(self) -> e.Event:
        if self._events or self._ended:
            await trio.lowlevel.checkpoint()
        while not self._events:
            if self._ended:
                raise StopAsyncIteration
            await self._waiters.park()
        lost, self._lost = self._lost, 0
        return e.EventsLost(lost, t=self._events[0].t) if lost else self._events.popleft()


class EventHub:
    def __init__(self) -> None:
        self._first: EventReader | None = EventReader()
        # Weak, so that a reader which is left behind by `break` stops collecting.
        self._readers = weakref.WeakSet([self._first])
        self.closed: e.Closed | None = None
        self.watcher: Watcher | None = None

    def publish(self, event: e.Event) -> None:
        if isinstance(event, e.Closed):
            self.closed = event
        for reader in self._readers:
            reader.put(event)
        if self.watcher is not None:
            self.watcher(event)

    def reader(self) -> EventReader:
        """The first one holds everything since the start."""
        first, self._first = self._first, None
        return first or self.subscribe(e.Event)

    def subscribe(self, wanted: type[e.Event]) -> EventReader:
        reader = EventReader(wanted)
        self._readers.add(reader)
        if self.closed is not None:
            reader.put(self.closed)
        return reader


def event_class(kind: str | type[e.Event]) -> type[e.Event]:
    classes = {each.type: each for each in vars(e).values() if _is_event_class(each)}
    if kind is e.Event or kind in classes.values():
        assert not isinstance(kind, str)
        return kind
    if kind not in classes:
        raise ConfigError(f"unknown event type {kind!r}. {suggest(str(kind), classes)}")
    found: type[e.Event] = classes[kind]
    return found


def _is_event_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, e.Event) and value is not e.Event


def for_client(event: e.Event, send: SendTranscripts) -> e.Event | None:
    """The event without the side's words that the client is not to get."""

    def is_shown(item: ChatItem) -> bool:
        role = item.role if isinstance(item, ChatMessage) else None
        return {"user": send.user, "assistant": send.agent}.get(role or "", True)

    match event:
        case e.UserInputTranscribed() | e.UserTurnDropped() if not send.user:
            return None
        case e.AgentTranscript() if not send.agent:
            return None
        case e.ConversationItemAdded(item) | e.ConversationItemUpdated(item) if not is_shown(item):
            return None
        case e.Closed(_, history):
            return evolve(event, history=tuple(filter(is_shown, history)))
    return event
