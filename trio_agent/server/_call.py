"""What a handler is given for each call."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeAlias

import trio
from attrs import field, frozen

from .. import Agent, Graph, Session, open_session
from ..actors.core.runtime import Runtime
from ..actors.errors import TrioAgentError, leaves
from ..actors.ports import Transport
from ._http import CallRefused
from ._transport import INTERNAL_ERROR, REFUSED, CallLife, ServedTransport


@frozen(eq=False)
class Call:
    """A caller who is waiting to be answered. To turn them away, raise `CallRefused`."""

    id: str
    params: Mapping[str, str] = field(repr=False)
    """The query string, or Twilio's custom parameters. A WebSocket client can put anything here."""
    claims: Mapping[str, str] = field(repr=False)
    """What was signed into the caller's token. These can be trusted."""
    _transport: ServedTransport = field(repr=False)
    _graph: Graph = field(repr=False)
    _runtime: Runtime = field(repr=False)
    _record: Path | None = field(repr=False)
    userdata: Any = field(default=None, repr=False)
    """What a dialled call was given. It is the session's, unless the handler gives another."""

    @property
    def session(self) -> Session | None:
        """None until the call is answered."""
        return self._transport.session

    @property
    def kind(self) -> str:
        """How the caller is connected, such as "websocket" or "twilio"."""
        return self._transport.kind

    @property
    def transport(self) -> Transport:
        """For what only one kind of call can do."""
        return self._transport.exposed

    @asynccontextmanager
    async def open_session(
        self,
        agent: Agent | None = None,
        graph: Graph | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        userdata: Any = None,
    ) -> AsyncIterator[Session]:
        """Answer the call, which lasts as long as the block.

        The graph defaults to the server's, and the agent to the graph's.
        """
        if self._transport.answered:
            raise TrioAgentError("this call was already answered; a call has one session")
        self._transport.answered = True
        graph = graph or self._graph
        async with open_session(
            agent or graph.make_agent(),
            self._transport,
            graph,
            options=options,
            userdata=self.userdata if userdata is None else userdata,
            runtime=self._runtime,
            call_id=self.id,
            record=self._record,
        ) as session:
            self._transport.session = session
            try:
                yield session
            except Exception as error:
                # Otherwise the session would close as if all were well, and hang up on the caller.
                session.close(reason=end_for(error, self._transport.life), drain=False)
                raise
            except trio.Cancelled as cancelled:
                if cancelled.source == "nursery":  # A task beside this one has raised.
                    self._transport.await_cause()
                    session.close(reason="error", drain=False)
                raise

    async def answer(
        self,
        agent: Agent | None = None,
        graph: Graph | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        userdata: Any = None,
    ) -> Session:
        """Answer the call, and return its session once it has closed."""
        async with self.open_session(agent, graph, options=options, userdata=userdata) as session:
            await session.wait_closed()
        return session


def end_for(error: Exception, life: CallLife) -> str:
    """End a call whose handler raised, and return the reason."""
    if isinstance(first := leaves(error)[0], CallRefused):
        life.end("refused", REFUSED, str(first) or "the call was refused")
        return "refused"
    life.end("error", INTERNAL_ERROR, "something went wrong on the server")
    return "error"


Handler: TypeAlias = Callable[[Call], Awaitable[object]]
