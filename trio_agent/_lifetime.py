"""The task that opens a call's parts, starts its actors, and takes them down in order."""

import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

import trio
from attrs import define, field

from ._desk import Desk
from ._resources import Resources, open_resources
from ._session import Session
from ._watchers import load_watchers, start_watchers
from .actors.channels import bare_errors, open_service_nursery
from .actors.errors import describe
from .actors.mailbox import Outbox, open_mailbox
from .actors.messages.agents import AgentSpec
from .actors.messages.chat import LLMRequest
from .actors.messages.commands import SupervisorInput
from .actors.messages.events import Closed
from .actors.policy.history import for_model
from .actors.policy.settings import check_parts, resolve_options, transport_defaults
from .actors.runtime import CallContext, Runtime
from .actors.wiring import open_supervisor_mailbox, start_actors
from .agent import Agent
from .tools import FunctionTool

if TYPE_CHECKING:
    from .session import Plan

_LISTENERS_DEADLINE = 5.0
logger = logging.getLogger("trio_agent")


@define
class Machinery:
    """What a `Session` works with."""

    call: CallContext
    desk: Desk
    supervisor: Outbox[SupervisorInput]
    resources: Resources
    _tasks: trio.Nursery
    _listeners: trio.Nursery
    fakes: Mapping[str, Callable[[FunctionTool], FunctionTool]] = field(factory=dict)
    """For tests: what to put in place of the tools with these names."""
    on_agent: Callable[[Agent], object] | None = None
    """For tests: called with each agent before it joins the call."""

    def start_task(self, task: Callable[[], Awaitable[None]]) -> None:
        """It is cancelled when the call closes."""
        if not self.desk.closed.is_set():
            self._tasks.start_soon(task)

    def start_listener(self, task: Callable[..., Awaitable[None]], *args: object) -> None:
        """It gets a few seconds after the call closes, to deal with the last events."""
        if not self.desk.closed.is_set():
            self._listeners.start_soon(task, *args)


async def run_call(
    plan: "Plan", runtime: Runtime, over: trio.Event, task_status: trio.TaskStatus[Session]
) -> None:
    call = CallContext(runtime, plan.call_id or secrets.token_hex(8), [])
    desk = Desk(plan.transport)
    mailbox, (to_desk, notices) = open_supervisor_mailbox(), open_mailbox()

    def report(source: str, message: str) -> None:
        session._report(source, message)

    async with AsyncExitStack() as stack:
        stack.callback(over.set)
        guard = stack.enter_context(trio.CancelScope())
        listeners = await stack.enter_async_context(_open_listeners())
        stack.callback(_close_if_crashed, desk, call)
        resources = await stack.enter_async_context(open_resources(report))
        outer = await stack.enter_async_context(open_service_nursery())
        machinery = Machinery(
            call, desk, mailbox[0], resources, outer, listeners, plan.fakes, plan.on_agent
        )
        session = Session(machinery, plan.graph, plan.userdata)
        desk.behaviour = role = session._role_of(plan.agent)
        desk.on_idle = session._run_idle_hook
        spec = await role.prepare()
        check_parts(spec.stages, {**plan.graph.options, **spec.options})
        desk.options = resolve_options(spec, plan.graph.options, transport_defaults(plan.transport))
        await _prefill(spec, desk.options.max_history_items, desk.options.timeouts.llm_first_token)
        await load_watchers(plan.record)
        await stack.enter_async_context(plan.transport.open(call))
        actors = await stack.enter_async_context(open_service_nursery())
        call.begin()
        taps, transport = start_watchers(session, spec, plan.record)
        mailbox = machinery.supervisor, mailbox[1]
        start_actors(actors, spec, plan.graph.options, transport, call, mailbox, to_desk, taps)
        # From here on a cancellation hangs up, so that history and recordings are complete.
        guard.shield = True
        task_status.started(session)
        await desk.run(notices)


@asynccontextmanager
async def _open_listeners() -> AsyncIterator[trio.Nursery]:
    with bare_errors():
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.relative_deadline = _LISTENERS_DEADLINE


def _close_if_crashed(desk: Desk, call: CallContext) -> None:
    if desk.hub.closed is None:
        closed = Closed("error", desk.history, t=round(call.now(), 6))
        desk.let_go()
        desk.hub.publish(closed)


async def _prefill(spec: AgentSpec, limit: int, timeout: float) -> None:
    request = LLMRequest(for_model(spec.instructions, spec.context, limit))
    for llm in spec.stages.llm[:1]:
        try:
            with trio.move_on_after(timeout):
                await llm.prefill(request)
        except Exception as error:
            logger.warning("%s could not prefill: %s", llm.label, describe(error))
