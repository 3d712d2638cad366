"""An agent's part in one call: the bridge between the user's class and the engine."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Literal

import trio
from attrs import frozen

from ..actors.core.channels import open_service_nursery
from ..actors.errors import StopResponse, TaskAborted, ToolError, describe
from ..actors.messages.agents import AgentSpec, Stages, ToolResult, ToolSpec, TurnReview
from ..actors.messages.chat import AgentConfigUpdate, ChatItem, ChatMessage, FunctionCall
from ..actors.messages.commands import Interrupt, UpdateSpec
from ..actors.policy.settings import check_parts
from ..agent import Agent
from ..chat_context import ChatContext, UserMessage
from ..handles import Update
from ..tools import FunctionTool, RunContext, render_output
from ._agent_resources import AgentResources, overrides

if TYPE_CHECKING:
    from ._agents import CallAgents


@frozen
class Origin:
    """Which of an agent's hooks or tools the running code is part of."""

    kind: Literal["enter", "exit", "hook", "tool"]
    runner: "AgentRunner"
    call_id: str | None = None


origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


class AgentRunner:
    def __init__(self, agent: Agent, agents: "CallAgents", resources: AgentResources) -> None:
        self.agent, self.agents, self.session = agent, agents, agents.session
        self.task_lock = trio.StrictFIFOLock()
        """Tasks that this agent's code awaits at the same time run one after another."""
        self.task_ended_at = -math.inf
        self.stages = Stages()
        self.resources = resources
        self._tools: dict[str, FunctionTool] = {}
        self._configs: list[tuple[int, AgentConfigUpdate]] = []
        self._earlier: tuple[ChatItem, ...] = ()

    async def prepare(self) -> AgentSpec:
        while not self.resources.is_ready(self.agents.graph):
            await self.resources.open(self.agents.graph)
        spec = self._spec()
        check_parts(spec.stages, spec.options)
        return spec

    def _spec(self) -> AgentSpec:
        agent, resources = self.agent, self.resources
        fakes, tools = self.agents.fakes, resources.tools()
        tools |= {name: fakes[name](tool) for name, tool in tools.items() if name in fakes}
        self.stages = resources.stages(self.agents.graph)
        specs = [
            ToolSpec(t.schema, t.timeout, t.cancellable, t.ignore_on_enter) for t in tools.values()
        ]
        # A call that was generated before an update can still run.
        self._tools |= tools
        self._note_config(tuple(sorted(tools)))
        self._earlier = tuple(
            item for item in agent._earlier if not item.id.startswith("instructions")
        )
        return AgentSpec(
            name=agent.name or type(agent).__name__,
            behaviour=self,
            stages=self.stages,
            instructions=agent.instructions,
            tools=tuple(specs),
            options=resources.options(),
            context=self._earlier,
            has_turn_hook=overrides(agent, "on_user_turn_completed"),
            hold_audio=resources.hold_audio(),
        )

    def _note_config(self, tools: tuple[str, ...]) -> None:
        instructions, last = (
            self.agent.instructions,
            self._configs[-1][1] if self._configs else None,
        )
        if last is None or (last.instructions, last.tools) != (instructions, tools):
            place = 0 if last is None else len(self.session.history)
            self._configs.append((place, AgentConfigUpdate(instructions, tools)))

    def context(self) -> list[ChatItem]:
        items: list[ChatItem] = list(self.session.history)
        for place, config in reversed(self._configs[1:]):
            items.insert(place, config)
        instructions = ChatMessage("system", self.agent.instructions, id="instructions")
        first = [config for _, config in self._configs[:1]]
        return list(
            {item.id: item for item in (instructions, *first, *self._earlier, *items)}.values()
        )

    def refresh(self) -> Update:
        """Tell the supervisor of a change: at once, unless something must be opened first."""
        update, session = Update(), self.session
        if session.close_reason is not None:
            return update._end()
        if self.resources.is_ready(self.agents.graph):
            session._post(UpdateSpec(self._spec()))
            return update._end()

        async def open_first() -> None:
            try:
                session._post(UpdateSpec(await self.prepare()))
            except Exception as error:
                update._error = error
                session._report("update", describe(error))
            finally:
                update._end(update._error)

        session.start_soon(open_first)
        return update

    async def on_enter(self) -> None:
        origin.set(Origin("enter", self))
        with suppress(TaskAborted):
            await self.agent.on_enter()

    async def on_exit(self) -> None:
        origin.set(Origin("exit", self))
        with suppress(TaskAborted):
            await self.agent.on_exit()

    async def on_idle(self, count: int) -> None:
        origin.set(Origin("hook", self))
        with suppress(TaskAborted):
            await self.agent.on_user_idle(count)

    async def on_turn(self, context: tuple[ChatItem, ...], message: ChatMessage) -> TurnReview:
        origin.set(Origin("hook", self))
        turn_ctx, draft = (
            ChatContext(context),
            UserMessage(message.text, message.id, message.metrics),
        )
        try:
            await self.agent.on_user_turn_completed(turn_ctx, draft)
        except (StopResponse, TaskAborted):
            return TurnReview(str(draft.text), reply=False)
        before, after = ({item.id: item for item in items} for items in (context, turn_ctx))
        added = tuple(item for item in turn_ctx if before.get(item.id) != item)
        removed = frozenset(key for key, item in before.items() if after.get(key) != item)
        return TurnReview(str(draft.text), True, added, removed)

    def bind_tool(self, call: FunctionCall) -> Callable[[], Awaitable[ToolResult]]:
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(f"Unknown function: {call.name}")
        return partial(
            self._run_tool, tool, call, tool.bind(call.arguments, RunContext(self.session, call))
        )

    async def _run_tool(
        self, tool: FunctionTool, call: FunctionCall, body: Callable[[], Awaitable[object]]
    ) -> ToolResult:
        origin.set(Origin("tool", self, call.call_id))
        try:
            async with open_service_nursery() as nursery:
                if tool.filler:
                    nursery.start_soon(self._say_filler, tool.filler, tool.filler_delay)
                value = await body()
        except TaskAborted as error:
            return ToolResult(str(error), cancelled=True)
        except StopResponse:
            return ToolResult(None)
        parts = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
        if isinstance(successor := parts[0], Agent):
            return ToolResult(render_output(parts[1]), self.agents.runner_of(successor))
        return ToolResult(None if value is None else render_output(value))

    async def _say_filler(self, text: str, delay: float) -> None:
        await trio.sleep(delay)
        # A dialogue with the user is no wait, so the delay starts again after it.
        while self.task_lock.locked() or trio.current_time() < self.task_ended_at + delay:
            async with self.task_lock:
                pass
            await trio.sleep_until(self.task_ended_at + delay)
        if self.session.current_agent is self.agent:
            handle = self.session.say(text)
            try:
                await handle
            finally:
                self.session._post(Interrupt(force=True, handle_id=handle.id, only_if_unheard=True))
