"""The application's side of a call: takes the supervisor's notices and acts on them."""

import logging
from collections.abc import Callable

import trio
from attrs import define, field

from ..actors.core.channels import drain
from ..actors.core.mailbox import Inbox
from ..actors.messages import commands as c
from ..actors.messages import events as e
from ..actors.messages.chat import ChatItem
from ..actors.messages.metrics import UsageTotals
from ..actors.messages.options import Options
from ..actors.policy.usage import add_usage
from ..actors.ports import Transport
from ..handles import SpeechHandle
from ._event_hub import EventHub, for_client
from ._logs import CallLog

logger = logging.getLogger("trio_agent")


@define
class SessionState:
    transport: Transport
    log: CallLog
    hub: EventHub = field(factory=EventHub)
    items: list[ChatItem] = field(factory=list)
    """The history, to be read in place."""
    handles: dict[str, SpeechHandle] = field(factory=dict)
    tasks: dict[object, trio.MemorySendChannel[str]] = field(factory=dict)
    behaviour: object = None
    options: Options = field(factory=Options)
    agent_state: e.AgentState = "initializing"
    user_state: e.UserState = "listening"
    usage: UsageTotals = field(factory=UsageTotals)
    tell_agents: Callable[[c.Notice], None] = lambda notice: None
    closed: trio.Event = field(factory=trio.Event)

    async def run(self, inbox: Inbox) -> None:
        """Returns once `close` has been published."""
        while True:
            for _, notice in (await inbox.receive(), *drain(inbox)):
                if isinstance(notice, c.Barrier):
                    notice.passed.set()
                    continue
                self._take(notice)
                if self.closed.is_set():
                    return
                self.tell_agents(notice)

    def _take(self, notice: c.Notice) -> None:
        match notice:
            case e.Event():
                self._publish(notice)
            case c.HistoryChanged(index, item, is_new):
                self.items[index : index if is_new else index + 1] = [item]
            case c.SpeechDone(handle_id, outcome, reason, unheard):
                if handle := self.handles.pop(handle_id, None):
                    handle._end(outcome, reason, unheard)
            case c.AgentChanged(behaviour, options):
                self.behaviour, self.options = behaviour, options
            case c.TaskOver(behaviour, reason):
                if awaiter := self.tasks.pop(behaviour, None):
                    awaiter.send_nowait(reason)

    def _publish(self, event: e.Event) -> None:
        match event:
            case e.AgentStateChanged():
                self.agent_state = event.new_state
            case e.UserStateChanged():
                self.user_state = event.new_state
            case e.MetricsCollected(metrics):
                self.usage = add_usage(self.usage, metrics)
            case e.ErrorOccurred(source, message, recoverable):
                self.log.error(source, message, recoverable=recoverable)
            case e.PrivacyChanged(private):
                self.log.private = private
            case e.Closed():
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
