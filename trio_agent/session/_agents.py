"""The agents of one call: which one is in charge, and what each is given to work with."""

from collections.abc import Callable, Mapping
from typing import Any

from ..actors.errors import ConfigError
from ..actors.messages.commands import HandOff
from ..actors.policy.settings import check_parts
from ..agent import Agent
from ..handles import Update
from ._agent_resources import AgentResources
from ._parts import CallParts
from ._plan import Plan
from ._runner import AgentRunner, origin
from ._session import Session


class CallAgents:
    """It is what `Session` knows as `Agents`."""

    def __init__(self, parts: CallParts, plan: Plan) -> None:
        self.session = Session(parts, self, plan.userdata)
        self.graph, self.fakes = plan.graph, plan.fakes
        self._parts = parts
        self._on_agent: Callable[[Agent], object] | None = plan.on_agent

    @property
    def current(self) -> AgentRunner:
        assert isinstance(self._parts.state.behaviour, AgentRunner)
        return self._parts.state.behaviour

    @property
    def current_agent(self) -> Agent:
        return self.current.agent

    def runner_of(self, agent: Agent, parent: AgentRunner | None = None) -> AgentRunner:
        if not isinstance(agent, Agent):
            raise ConfigError(f"an Agent is needed here, not {agent!r}")
        earlier = agent._own_runner
        if isinstance(earlier, AgentRunner) and earlier.session is self.session:
            return earlier
        if earlier is not None and earlier.session.close_reason is None:
            raise ConfigError("this agent is in another call. Make a new agent for each call.")
        if self._on_agent is not None:
            self._on_agent(agent)
        inherited = parent.resources if parent else None
        resources = AgentResources(agent, self._parts.resources, self._parts.call, inherited)
        agent._runner = runner = AgentRunner(agent, self, resources)
        return runner

    def handoff_to(self, agent: Agent) -> HandOff:
        source = origin.get()
        return HandOff(self.runner_of(agent), source.call_id if source else None)

    def check_options(self, options: Mapping[str, Any]) -> None:
        check_parts(self.current.stages, options)

    def update_providers(self, stages: Mapping[str, object]) -> Update:
        self.graph = self.graph.with_providers(**stages)
        return self.current.refresh()

    def run_idle_hook(self, count: int) -> None:
        self.session.start_soon(self.current.on_idle, count)

    def speech_origin(self) -> str | None:
        """Which kind of hook or tool the running code is part of."""
        source = origin.get()
        if source is None or source.runner.session is not self.session:
            return None
        entered_earlier = source.kind == "enter" and source.runner is not self.current
        return "hook" if entered_earlier else source.kind

    def clear_origin(self) -> None:
        """For a new task, which is no part of the hook or tool that started it."""
        origin.set(None)
