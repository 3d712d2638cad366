"""The application's side of a call: takes the supervisor's notices and acts on them."""

import logging
from collections.abc import Callable

import trio
from attrs import define, field

from ..actors.core.channels import drain
from ..actors.core.mailbox import Inbox
from ..actors.messages import commands as c
from ..actors.messages.chat import ChatItem
from ..actors.messages.events import (
    AgentState,
    AgentStateChanged,
    Closed,
    Event,
    UserIdle,
    UserState,
    UserStateChanged,
)
from ..actors.messages.options import Options
from ..actors.ports import Transport
from ..handles import SpeechHandle
from ._event_hub import EventHub, for_client

logger = logging.getLogger("trio_agent")


@define
class SessionState:
    transport: Transport
    hub: EventHub = field(factory=EventHub)
    history: tuple[ChatItem, ...] = ()
    handles: dict[str, SpeechHandle] = field(factory=dict)
    tasks: dict[object, trio.MemorySendChannel[str]] = field(factory=dict)
    behaviour: object = None
    options: Options = field(factory=Options)
    agent_state: AgentState = "initializing"
    user_state: UserState = "listening"
    on_idle: Callable[[int], None] | None = None
    closed: trio.Event = field(factory=trio.Event)

    async def run(self, inbox: Inbox) -> None:
        """Returns once `close` has been published."""
        while True:
            for _, notice in (await inbox.receive(), *drain(inbox)):
                self._take(notice)
                if self.closed.is_set():
                    return

    def _take(self, notice: c.Notice | c.Barrier) -> None:
        match notice:
            case c.HistoryChanged(items):
                self.history = items
            case c.SpeechDone(handle_id, outcome, reason):
                if handle := self.handles.pop(handle_id, None):
                    handle._end(outcome, reason)
            case c.AgentChanged(behaviour, options):
                self.behaviour, self.options = behaviour, options
            case c.TaskOver(behaviour, reason):
                if awaiter := self.tasks.pop(behaviour, None):
                    awaiter.send_nowait(reason)
            case c.Barrier(passed):
                passed.set()
            case _:
                self.publish(notice)

    def publish(self, event: Event) -> None:
        if isinstance(event, AgentStateChanged):
            self.agent_state = event.new_state
        elif isinstance(event, UserStateChanged):
            self.user_state = event.new_state
        elif isinstance(event, UserIdle) and self.on_idle is not None:
            self.on_idle(event.count)
        elif isinstance(event, Closed):
            self.release_waiters()
        self.hub.publish(event)
        if (shown := for_client(event, self.options.send_transcripts)) is not None:
            try:
                self.transport.show(shown)
            except Exception:
                logger.exception("the transport failed to show an event")

    def release_waiters(self) -> None:
        for handle_id in list(self.handles):
            self._take(c.SpeechDone(handle_id, "dropped", "closed"))
        for behaviour in list(self.tasks):
            self.tasks.pop(behaviour).send_nowait("closed")
        self.closed.set()
