"""What a session works with: its call, its state, its channels and its nurseries."""

from collections.abc import Awaitable, Callable

import trio
from attrs import define

from ..actors.core.edges import CallChannels
from ..actors.core.mailbox import Outbox
from ..actors.core.runtime import CallContext
from ..actors.messages.commands import SupervisorInput
from ..actors.messages.options import Overrides
from ._resources import Resources
from ._state import SessionState


@define
class CallParts:
    call: CallContext
    state: SessionState
    channels: CallChannels
    resources: Resources
    _tasks: trio.Nursery
    _listeners: trio.Nursery
    options: Overrides
    """The session's own, as the call began."""

    @property
    def supervisor(self) -> Outbox[SupervisorInput]:
        return self.channels.outbox("requests")

    def start_task(self, task: Callable[[], Awaitable[None]]) -> None:
        """It is cancelled when the call closes."""
        if not self.state.closed.is_set():
            self._tasks.start_soon(task)

    def start_listener(self, task: Callable[..., Awaitable[None]], *args: object) -> None:
        """It gets a few seconds after the call closes, to deal with the last events."""
        if not self.state.closed.is_set():
            self._listeners.start_soon(task, *args)
