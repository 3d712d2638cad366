"""Opening a session, and taking it down however the block ends."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio

from ..actors.core.channels import open_service_nursery
from ..actors.core.runtime import Runtime, open_runtime
from ..actors.ports import Transport
from ..agent import Agent
from ..graph import Graph
from ._plan import Plan

if TYPE_CHECKING:
    from ._session import Session


@asynccontextmanager
async def open_session(
    agent: Agent,
    transport: Transport,
    graph: Graph | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    userdata: Any = None,
    runtime: Runtime | None = None,
    call_id: str | None = None,
    record: str | os.PathLike[str] | None = None,
) -> AsyncIterator["Session"]:
    """Load and warm the providers, open the transport, and start the call.

    Leaving the block closes the call once queued speech has played; use `wait_closed()` to stay
    until the caller leaves. An error or a cancellation hangs up, and waits only for tools that
    have started. `record` is a folder for the call's audio, events, trace and report.
    """
    graph = (graph or Graph()).with_options(options or {})
    plan = Plan(
        agent, transport, graph, userdata, call_id, None if record is None else Path(record)
    )
    async with open_planned_session(plan, runtime) as session:
        yield session


@asynccontextmanager
async def open_planned_session(plan: Plan, runtime: Runtime | None) -> AsyncIterator["Session"]:
    # The actors take long to import, and a program that only defines agents needs none.
    from ._lifetime import run_call

    async with AsyncExitStack() as stack:
        runtime = runtime or await stack.enter_async_context(open_runtime())
        nursery = await stack.enter_async_context(open_service_nursery())
        over = trio.Event()
        session: Session = await nursery.start(run_call, plan, runtime, over)
        try:
            yield session
            session.close()
            await over.wait()
        finally:
            session.close(reason="hang_up", drain=False)
            with trio.CancelScope(shield=True):
                await over.wait()
