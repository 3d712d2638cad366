"""The task that opens a call's parts, starts its actors, and takes them down in order."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from ..actors.core.channels import bare_errors, open_service_nursery
from ..actors.core.edges import CallChannels
from ..actors.core.runtime import CallContext, Runtime
from ..actors.messages.events import Closed
from ..actors.policy.settings import check_parts, resolve_options, transport_defaults
from ..actors.wiring import start_actors
from ._agents import CallAgents
from ._logs import CallLog, current_call
from ._parts import CallParts
from ._plan import Plan
from ._resources import open_resources
from ._session import Session
from ._side_requests import prefill
from ._state import SessionState
from ._user_actors import attach_user_actors
from ._watchers import load_watchers, start_watchers

_LISTENERS_DEADLINE = 5.0


async def run_call(
    plan: Plan, runtime: Runtime, over: trio.Event, task_status: trio.TaskStatus[Session]
) -> None:
    call = CallContext(runtime, plan.call_id or secrets.token_hex(8), [])
    state = SessionState(plan.transport, CallLog(call.call_id))
    current_call.set(state.log)
    channels = CallChannels()

    def report(source: str, message: str) -> None:
        session._report(source, message)

    async with AsyncExitStack() as stack:
        stack.callback(over.set)
        guard = stack.enter_context(trio.CancelScope())
        listeners = await stack.enter_async_context(_open_listeners())
        stack.callback(_close_if_crashed, state, call)
        resources = await stack.enter_async_context(open_resources(call, report))
        outer = await stack.enter_async_context(open_service_nursery())
        parts = CallParts(call, state, channels, resources, outer, listeners, plan.graph.options)
        agents = CallAgents(parts, plan)
        session = agents.session
        state.tell_agents = agents.take
        spec = await agents.base.prepare()
        check_parts(spec.stages, {**plan.graph.options, **spec.options})
        state.options = resolve_options(
            spec, plan.graph.options, transport_defaults(plan.transport)
        )
        await prefill(spec, state.options)
        await load_watchers(plan.record)
        await stack.enter_async_context(plan.transport.open(call))
        actors = await stack.enter_async_context(open_service_nursery())
        call.begin()
        transport = start_watchers(session, spec, plan.record)
        attach_user_actors(session, plan.graph)
        start_actors(actors, spec, plan.graph.options, transport, call, channels)
        # From here on a cancellation hangs up, so that history and recordings are complete.
        guard.shield = True
        task_status.started(session)
        await state.run(channels.inbox("session"))


@asynccontextmanager
async def _open_listeners() -> AsyncIterator[trio.Nursery]:
    with bare_errors():
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.relative_deadline = _LISTENERS_DEADLINE


def _close_if_crashed(state: SessionState, call: CallContext) -> None:
    if state.hub.closed is None:
        closed = Closed("error", tuple(state.items), t=round(call.now(), 6))
        state.release_waiters()
        state.hub.publish(closed)
