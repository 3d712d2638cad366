"""The agents of one call: which one is in charge, and what they share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from ..actors.errors import ConfigError, describe, suggest
from ..actors.messages import commands as c
from ..actors.messages import events as e
from ..actors.messages.agents import AgentSpec
from ..actors.messages.chat import ChatItem
from ..actors.messages.options import check_options
from ..actors.policy.settings import check_parts
from ..actors.ports import Provider, TurnModel
from ..agent import Agent
from ..agent._checks import check_settings, warn_of_misspellings
from ..handles import Update
from ._agent_resources import AgentResources
from ._bounded_llm import TokenLimits
from ._context import ModelContext
from ._parts import CallParts
from ._plan import Plan
from ._resources import Need
from ._runner import AgentRunner, origin
from ._session import Session
from ._side_requests import SideRequests, prefill
from ._tool_calls import ToolCalls
from ._updates import Assignment, Change, Updates


class CallAgents:
    """It is what `Session` knows as `Agents`.

    The graph, the language and the context belong to the call, so they hold through handoffs.
    """

    def __init__(self, parts: CallParts, plan: Plan) -> None:
        self.session = session = Session(parts, self, plan.userdata)
        self.parts, self.graph, self.fakes = parts, plan.graph, plan.fakes
        self.language: str | None = None
        self.context = ModelContext()
        self.limits = TokenLimits(lambda: session.options.context.max_tokens, session._report)
        self.tool_calls = ToolCalls(session)
        self._updates = Updates(session, parts.resources)
        self._side_requests = SideRequests(self)
        self._on_agent: Callable[[Agent], object] | None = plan.on_agent
        self._specs: dict[int, tuple[AgentSpec, list[Need], int]] = {}
        """Each spec in use, with what it keeps open and how many updates it has seen."""
        self.base = parts.state.behaviour = self.runner_of(plan.agent)
        """The agent that is no task."""
        self.context, self.base.earlier = self.base.earlier, ModelContext()

    @property
    def current(self) -> AgentRunner:
        assert isinstance(self.parts.state.behaviour, AgentRunner)
        return self.parts.state.behaviour

    @property
    def current_agent(self) -> Agent:
        return self.current.agent

    @property
    def live(self) -> list[AgentRunner]:
        return [self.base, *(t for t in self.parts.state.tasks if isinstance(t, AgentRunner))]

    def runner_of(self, agent: Agent, parent: AgentRunner | None = None) -> AgentRunner:
        if not isinstance(agent, Agent):
            raise ConfigError(f"an Agent is needed here, not {agent!r}")
        earlier = agent._own_runner
        if isinstance(earlier, AgentRunner) and earlier.session is self.session:
            return earlier
        if earlier is not None and earlier.session.close_reason is None:
            raise ConfigError("this agent is in another call. Make a new agent for each call.")
        check_settings(agent)
        warn_of_misspellings(agent)
        agent._has_the_calls_language = False
        if self._on_agent is not None:
            self._on_agent(agent)
        inherited = parent.resources if parent else None
        resources = AgentResources(agent, self.parts.resources, self.limits, inherited)
        agent._runner = runner = AgentRunner(agent, self, resources, parent)
        if replaced := self._copied_from(agent):
            runner.own_context = ModelContext.of(agent._earlier, replaced)
            runner.earlier = ModelContext()
        return runner

    def _copied_from(self, agent: Agent) -> Sequence[ChatItem]:
        """The history that its `chat_ctx=` is an edited copy of, and so takes the place of."""
        if not agent._earlier and agent._earlier_replaces is None:
            return ()
        history, ids = self.session.history, {item.id for item in agent._earlier}
        if agent._earlier_replaces and agent._earlier_replaces[:1] == history[:1]:
            return agent._earlier_replaces
        return history[
            : max((n + 1 for n, item in enumerate(history) if item.id in ids), default=0)
        ]

    def successor(self, agent: Agent) -> AgentRunner:
        if isinstance(agent, Agent) and hasattr(agent, "__await__"):
            name = type(agent).__name__
            raise ConfigError(f"{name} is a task, so it cannot take over the call: await it")
        return self.runner_of(agent)

    def handoff_to(self, agent: Agent) -> c.HandOff:
        source = origin.get()
        return c.HandOff(self.successor(agent), source.call_id if source else None)

    def provider(self, stage: str) -> Provider | None:
        return next(iter(self.current.resources.chain(stage, self.graph)), None)

    def retain(self, spec: AgentSpec, needs: list[Need]) -> None:
        self.parts.resources.retain(needs)
        self._specs[id(spec)] = (spec, needs, self._updates.count)

    def take(self, notice: c.Notice) -> None:
        match notice:
            case c.SpecRetired(spec):
                self.parts.resources.release(self._specs.pop(id(spec))[1])
            case c.SilentWait(call_ids):
                self.tool_calls.silent_wait(call_ids)
            case c.AgentChanged(AgentRunner() as runner) if runner.parent is None:
                self._took_over(runner)
            case e.UserIdle(count):
                self.session.start_soon(self.current.run_hook, "on_user_idle", count)
            case e.UserNotUnderstood(_, count):
                self.session.start_soon(self.current.run_hook, "on_user_not_understood", count)
            case e.Event():
                self._side_requests.see(notice)

    def _took_over(self, runner: AgentRunner) -> None:
        if runner is self.base:
            return
        self.base = runner
        self.context, runner.own_context = runner.own_context or self.context, None
        prepared = self._specs.get(id(runner.spec))
        if prepared is None or prepared[2] != self._updates.count:
            # Something changed after it was prepared, as the last agent's `on_exit` may do.
            try:
                self.update("handoff", [], runner)
            except Exception as error:
                self.session._report("update", describe(error))
        if runner.stages.realtime is not None:
            self.session.start_soon(prefill, runner.spec, self.session.options)

    def update(self, kind: str, assignments: Sequence[Assignment], runner: AgentRunner) -> Update:
        """A change to one agent also reaches the tasks above it."""

        def affected() -> list[AgentRunner]:
            live = self.live
            return live[live.index(runner) :] if runner in live else []

        return self._updates.apply(Change(kind, lambda: assignments, affected))

    def update_language(self, runner: AgentRunner, language: str | None) -> Update:
        assignments: list[Assignment] = [(self, "language", language)]
        for agent in (each.agent for each in {runner, *self.live}):
            assignments += [(agent, "language", language), (agent, "_has_the_calls_language", True)]
        return self._updates.apply(Change("language", lambda: assignments, lambda: self.live))

    def update_providers(
        self, stages: Mapping[str, object], then: Callable[[], None] = lambda: None
    ) -> Update:
        def assignments() -> list[Assignment]:
            return [(self, "graph", self.graph.with_providers(**stages))]

        return self._updates.apply(Change("providers", assignments, lambda: self.live, then))

    def update_options(self, values: Mapping[str, Any]) -> Update:
        detector = values.get("turn_detection")
        brings_model = isinstance(detector, TurnModel)
        checked = check_options({**values, "turn_detection": "model"} if brings_model else values)
        others = {k: v for k, v in checked.items() if not (brings_model and k == "turn_detection")}
        check_parts(self.current.stages, others)
        post = partial(self.session._post, c.UpdateOptions(checked))
        if brings_model:
            return self.update_providers({"turn_model": detector}, post)
        post()
        return Update()._end()

    async def ask(
        self, prompt: str, llm: object, schema: object, context: Iterable[ChatItem] | None
    ) -> Any:
        return await self._side_requests.ask(prompt, llm, schema, context)

    def check_tool_choice(self, choice: object) -> None:
        names = [tool.schema.name for tool in self.current.spec.tools]
        choices = ["auto", "none", *(["required"] if names else []), *names]
        if choice not in choices:
            raise ConfigError(f"tool_choice cannot be {choice!r}. {suggest(str(choice), choices)}")

    def speech_defaults(self) -> dict[str, Any]:
        """What follows for a speech from the hook or tool that asks for it."""
        source, runner = origin.get(), self.current
        if source is None or source.runner.session is not self.session:
            return {"private": runner.spec.private and runner.referral is None}
        entered_earlier = source.kind == "enter" and source.runner is not runner
        return {
            "origin": "hook" if entered_earlier else source.kind,
            "private": source.runner.spec.private and source.runner.referral is None,
        }

    def clear_origin(self) -> None:
        """For a new task, which is no part of the hook or tool that started it."""
        origin.set(None)
