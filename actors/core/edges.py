"""Opens one call's channels from the table of edges, with whatever users attached to them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import trio

from ..topology import EDGES
from .channels import LossySender, open_lossy_channel
from .in_line import ActorFailed, Forward, UserActor, run_in_line
from .mailbox import Inbox, Outbox, open_mailbox
from .watchers import Watchers


class CallChannels:
    """Add watchers and in-line actors before asking for the ends of their edges."""

    def __init__(self) -> None:
        self.watchers = Watchers()
        self.in_line: Mapping[str, Sequence[UserActor]] = {}
        self.on_deaf: Callable[[ActorFailed], None] = lambda failure: None
        """Told when an actor between the caller and the turn detector has failed."""
        self._mailboxes: dict[str, tuple[Outbox[Any], Inbox]] = defaultdict(open_mailbox)

    def inbox(self, actor: str) -> Inbox:
        """All the control edges that lead to an actor share one mailbox, so it sees one order."""
        return self._mailboxes[actor][1]

    def outbox(self, name: str, consumer: str | None = None) -> Outbox[Any]:
        edge = EDGES[name]
        mailbox = self._mailboxes[consumer or next(iter(edge.consumers))][0]
        return mailbox.for_edge(edge.rank, self.watchers.of(name))

    def lossy(
        self, name: str, consumer: str
    ) -> tuple[LossySender[Any], trio.MemoryReceiveChannel[Any]]:
        return open_lossy_channel(EDGES[name].consumers[consumer])

    async def run_call_actors(
        self, name: str, kind: type, source: trio.MemoryReceiveChannel[Any], forward: Forward
    ) -> None:
        """After a failure the edge is still read, so that its producer takes no blame."""
        if failure := await run_in_line(self.in_line[name], name, kind, source, forward):
            self.on_deaf(failure)
            async for _ in source:
                pass


def open_speech_channel(
    name: str,
) -> tuple[trio.MemorySendChannel[Any], trio.MemoryReceiveChannel[Any]]:
    (bound,) = EDGES[name].consumers.values()
    return trio.open_memory_channel[Any](bound)
