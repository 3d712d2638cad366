"""An agent's part in one call: the bridge between the user's class and the engine."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, Literal

import trio
from attrs import evolve, field, frozen

from ..actors.errors import ConfigError, StopResponse, TaskAborted, ToolError
from ..actors.messages.agents import AgentSpec, Stages, ToolResult, ToolSpec, TurnReview
from ..actors.messages.chat import AgentConfigUpdate, ChatItem, ChatMessage, FunctionCall
from ..actors.messages.commands import UpdateSpec
from ..actors.policy.conversation.requests import INSTRUCTIONS_ID
from ..actors.policy.settings import check_parts
from ..agent import Agent
from ..chat_context import ChatContext, UserMessage
from ..handles import Update
from ..tools import FunctionTool, RunContext, render_output
from ._agent_resources import AgentResources, overrides
from ._context import ModelContext
from ._resources import Need
from ._updates import Assignment

if TYPE_CHECKING:
    from ._agents import CallAgents
    from ._referral import Referral

DECLINED = "declined"
"""Why a task is aborted when the caller wants something else."""


@frozen
class Origin:
    """Which of an agent's hooks or tools the running code is part of."""

    kind: Literal["enter", "exit", "hook", "tool"]
    runner: "AgentRunner"
    call_id: str | None = None
    on_return: list[Callable[[], None]] = field(factory=list)


origin: ContextVar[Origin | None] = ContextVar("origin", default=None)


class AgentRunner:
    def __init__(
        self,
        agent: Agent,
        agents: "CallAgents",
        resources: AgentResources,
        parent: "AgentRunner | None",
    ) -> None:
        self.agent, self.agents, self.session = agent, agents, agents.session
        self.resources, self.parent = resources, parent
        self.task_lock = trio.StrictFIFOLock()
        """Tasks that this agent's code awaits at the same time run one after another."""
        self.spec = AgentSpec("", self, Stages())
        self.earlier = ModelContext.of(agent._earlier)
        """What this agent knows beyond the call's context."""
        self.own_context: ModelContext | None = None
        """It takes the place of the call's."""
        self.referral: Referral | None = None
        self.enters_later = False
        """The greeting waits until it is known who has answered the phone."""
        self._tools: dict[str, FunctionTool] = {}
        self._configs: list[tuple[int, AgentConfigUpdate]] = []

    @property
    def stages(self) -> Stages:
        return self.spec.stages

    @property
    def root(self) -> "AgentRunner":
        return self if self.parent is None else self.parent.root

    def model_context(self) -> ModelContext:
        inherited = self.agents.context if self.parent is None else self.parent.model_context()
        return (self.own_context or inherited).plus(self.earlier)

    def needs(self) -> list[Need]:
        return self.resources.needs(self.agents.graph) + (
            self.root.needs() if self.referral else []
        )

    async def prepare(self) -> AgentSpec:
        resources = self.agents.parts.resources
        while True:
            async with resources.opened(self.needs()):
                # An update may have come meanwhile.
                if resources.are_open(self.needs()):
                    return self._adopt(*self.build())

    def plan_update(self) -> Callable[[], None]:
        spec, tools = self.build()
        return lambda: self.session._post(UpdateSpec(self._adopt(spec, tools)))

    def build(self) -> tuple[AgentSpec, dict[str, FunctionTool]]:
        """The agent as it is now. It changes nothing, so that an update can still be refused."""
        agent, resources, agents = self.agent, self.resources, self.agents
        tools, context = resources.tools(), self.model_context()
        tools |= {name: agents.fakes[name](t) for name, t in tools.items() if name in agents.fakes}
        spec = AgentSpec(
            name=agent.name or type(agent).__name__,
            behaviour=self,
            stages=resources.stages(agents.graph, agents.language),
            instructions=agent.instructions,
            options=resources.options(),
            context=context.items,
            replaced=context.replaced,
            has_turn_hook=overrides(agent, "on_user_turn_completed"),
            hold_audio=resources.loop("hold_audio"),
            background_audio=resources.loop("background_audio"),
            private=resources.private,
        )
        check_parts(spec.stages, spec.options)
        if self.referral is not None:
            spec, tools = self.referral.as_parent(spec)
        specs = (
            ToolSpec(t.schema, t.timeout, t.cancellable, t.ignore_on_enter) for t in tools.values()
        )
        return evolve(spec, tools=tuple(specs)), tools

    def _adopt(self, spec: AgentSpec, tools: dict[str, FunctionTool]) -> AgentSpec:
        self.spec = spec
        self.agents.retain(spec, self.needs())
        # A call that was generated before an update can still run.
        self._tools |= tools
        config = AgentConfigUpdate(spec.instructions, tuple(sorted(tools)), "")
        last = self._configs[-1][1] if self._configs else None
        if self.referral is None and (last is None or evolve(last, id="") != config):
            place = 0 if last is None else len(self.session._state.items)
            self._configs.append((place, AgentConfigUpdate(config.instructions, config.tools)))
        return spec

    def context(self) -> list[ChatItem]:
        items: list[ChatItem] = list(self.session.history)
        for place, config in reversed(self._configs[1:]):
            items.insert(place, config)
        instructions = ChatMessage("system", self.agent.instructions, id=INSTRUCTIONS_ID)
        first = [config for _, config in self._configs[:1]]
        return [instructions, *first, *self.model_context().with_history(items)]

    def update(self, **settings: object) -> Update:
        assignments: list[Assignment] = [(self.agent, *each) for each in settings.items()]
        return self.agents.update(next(iter(settings)), assignments, self)

    def update_language(self, language: str | None) -> Update:
        return self.agents.update_language(self, language)

    def replace_context(self, items: Sequence[ChatItem], replaced: Sequence[ChatItem]) -> Update:
        """An agent's edit is the call's. A task's ends with the task."""
        context = ModelContext.of(items, replaced)
        owner, name = (
            (self.agents, "context") if self is self.agents.base else (self, "own_context")
        )
        assignments = [(owner, name, context), (self, "earlier", ModelContext())]
        return self.agents.update("context", assignments, self)

    @contextmanager
    def _running(self, source: Origin) -> Iterator[Origin]:
        """Around a hook. A task that it awaited may be aborted, which needs no handling."""
        origin.set(source)
        try:
            yield source
        except TaskAborted as error:
            if not self._pass_on(error) and error.reason == DECLINED and self.stages.llm:
                self.session.generate_reply()
        finally:
            for action in source.on_return:
                action()

    def _pass_on(self, error: TaskAborted) -> bool:
        """A caller who leaves one question leaves the task that it is part of."""
        if passes := error.reason == DECLINED and self.parent is not None:
            self.agent.complete(error)  # type: ignore[attr-defined]
        return passes

    async def run_hook(self, name: str, *args: object) -> None:
        kinds: dict[str, Literal["enter", "exit"]] = {"on_enter": "enter", "on_exit": "exit"}
        with self._running(Origin(kinds.get(name, "hook"), self)):
            _check_hook_result(name, await getattr(self.agent, name)(*args))

    async def on_enter(self) -> None:
        if self.enters_later:
            self.enters_later = False
        else:
            await self.run_hook("on_enter")

    async def on_exit(self) -> None:
        await self.run_hook("on_exit")

    async def on_turn(self, context: tuple[ChatItem, ...], message: ChatMessage) -> TurnReview:
        turn_ctx = ChatContext(context)
        draft, reply = UserMessage(message.text, message.id, message.metrics), False
        if self.referral is not None:
            self.referral.end()
        with self._running(Origin("hook", self)) as source, suppress(StopResponse):
            hook: Callable[..., Awaitable[object]] = self.agent.on_user_turn_completed
            _check_hook_result("on_user_turn_completed", await hook(turn_ctx, draft))
            reply = not source.on_return
        if not reply:
            return TurnReview(str(draft.text), reply=False)
        before, after = ({item.id: item for item in items} for items in (context, turn_ctx))
        added = tuple(item for item in turn_ctx if before.get(item.id) != item)
        removed = frozenset(key for key, item in before.items() if after.get(key) != item)
        return TurnReview(str(draft.text), True, added, removed)

    def bind_tool(self, call: FunctionCall) -> Callable[[], Awaitable[ToolResult]]:
        if (tool := self._tools.get(call.name)) is None:
            raise ToolError(f"Unknown function: {call.name}")
        body = tool.bind(call.arguments, RunContext(self.session, call))
        self.agents.tool_calls.refuse_duplicate(tool, call)
        return partial(self._run_tool, tool, call, body)

    async def _run_tool(
        self, tool: FunctionTool, call: FunctionCall, body: Callable[[], Awaitable[object]]
    ) -> ToolResult:
        with self._running(Origin("tool", self, call.call_id)):
            try:
                return self._result_of(await self.agents.tool_calls.run(tool, call, self, body))
            except TaskAborted as error:
                # A caller who declined is still there, and is owed a reply.
                owed = error.reason == DECLINED and not self._pass_on(error)
                return ToolResult(str(error), cancelled=not owed)
            except StopResponse:
                pass
        return ToolResult(None)

    def _result_of(self, value: object) -> ToolResult:
        first, rest = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
        if isinstance(first, Agent):
            return ToolResult(render_output(rest), self.agents.successor(first))
        return ToolResult(None if value is None else render_output(value))


def _check_hook_result(name: str, result: object) -> None:
    if isinstance(result, Agent) or (isinstance(result, type) and issubclass(result, Agent)):
        raise ConfigError(
            f"{name} returned an agent, which does nothing. To hand off from a hook, call "
            "self.session.update_agent(...). To run a task, await it."
        )
