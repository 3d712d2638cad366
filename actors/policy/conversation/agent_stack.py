"""Which agent is in charge: handoffs, and tasks that take over for a while."""

from collections import deque
from collections.abc import Iterable

from attrs import define, field

from ...messages.agents import AgentSpec, Behaviour
from ...messages.chat import AgentHandoff
from ...messages.commands import RunEnter, RunExit, SpecRetired, TaskOver
from ...messages.reasons import Reason
from .history import History
from .shared import Shared
from .speech import Turn
from .waiting import CallerWait


@define(eq=False)
class ActiveAgent:
    """One agent's time in charge. A task stacks another on top; a handoff replaces them all."""

    spec: AgentSpec
    entering_since: float | None = None
    """Set while its `on_enter` runs."""
    ending: bool = False
    """A task that has its result. It leaves once its hook and its tools have returned."""
    has_greeted: bool = False
    waiting: deque[Turn] = field(factory=deque)
    reviewing: Turn | None = None
    """The turn that its hook has."""
    unseen_results: dict[str, int] = field(factory=dict)
    """Calls whose outputs no reply has been given, with their step's depth."""

    def update(self, spec: AgentSpec) -> None:
        self.spec = spec

    def entered(self) -> None:
        self.entering_since = None

    def greeted(self) -> None:
        self.has_greeted = True

    def end(self) -> None:
        self.ending = True

    def add_turn(self, turn: Turn, *, first: bool = False) -> None:
        self.waiting.insert(0 if first else len(self.waiting), turn)

    def next_turn(self) -> Turn:
        return self.waiting.popleft()

    def set_reviewing(self, turn: Turn | None) -> None:
        self.reviewing = turn

    def pass_turns_to(self, other: "ActiveAgent") -> None:
        while self.waiting:
            other.add_turn(self.next_turn())

    def add_result(self, call_id: str, depth: int) -> None:
        self.unseen_results[call_id] = depth

    def forget_results(self, call_ids: Iterable[str]) -> None:
        for call_id in list(call_ids):
            self.unseen_results.pop(call_id, None)

    def pass_results_to(self, other: "ActiveAgent") -> None:
        for call_id, depth in self.unseen_results.items():
            other.add_result(call_id, depth)
        self.unseen_results = {}


@define
class AgentStack:
    _shared: Shared
    _history: History
    _wait: CallerWait
    active: list[ActiveAgent] = field(factory=list)
    """The agent, then the tasks that it awaits. The last one is in charge."""
    exiting: bool = False
    _left_in_hook: list[ActiveAgent] = field(factory=list)
    _successors: deque[Behaviour] = field(factory=deque)
    _retiring: list[AgentSpec] = field(factory=list)

    @property
    def top(self) -> ActiveAgent:
        return self.active[-1]

    @property
    def handing_off(self) -> bool:
        return self.exiting or bool(self._successors)

    @property
    def left_in_hook(self) -> list[ActiveAgent]:
        """Agents that have left while their turn hook still runs."""
        return [agent for agent in self._left_in_hook if agent.reviewing is not None]

    def is_suspended(self, agent: ActiveAgent) -> bool:
        """A task has the conversation. An agent that has left may still have a tool awaiting it."""
        return len(self.active) > 1 and agent is not self.top

    def find(self, behaviour: Behaviour) -> ActiveAgent | None:
        return next((each for each in self.active if each.spec.behaviour is behaviour), None)

    def update(self, spec: AgentSpec) -> None:
        agent = self.find(spec.behaviour)
        self.retire(spec if agent is None else agent.spec)
        if agent is not None:
            agent.update(spec)

    def retire(self, spec: AgentSpec) -> None:
        self._retiring.append(spec)

    def release_unused(self, in_use: Iterable[AgentSpec]) -> None:
        """Tell the application which providers and toolsets it may close."""
        if self._retiring:
            used = {id(spec) for spec in in_use}
            self._shared.send(*(SpecRetired(s) for s in self._retiring if id(s) not in used))
            self._retiring = [spec for spec in self._retiring if id(spec) in used]

    def push(self, spec: AgentSpec) -> None:
        """Start the first agent, or a task, which takes the turns that are waiting."""
        if not self.active:
            return self._enter(spec, None)
        parent = self.top
        self._wait.agent_changes()
        self._enter(spec, parent.spec.name)
        parent.pass_turns_to(self.top)

    def end_task(self, task: ActiveAgent) -> None:
        self.pop_to(self.active.index(task) + 1, Reason.PARENT_ENDED)
        task.end()

    def pop_to(self, depth: int, reason: Reason) -> None:
        """End the tasks above the first `depth` agents. Their unanswered turns move down."""
        while len(self.active) > depth:
            task = self._leave()
            task.pass_turns_to(self.top)
            self._wait.agent_changes()
            self._history.add(AgentHandoff(task.spec.name, self.top.spec.name))
            self._shared.send(TaskOver(task.spec.behaviour, reason))

    def queue_handoff(self, successor: Behaviour) -> None:
        self._successors.append(successor)

    def cancel_handoffs(self) -> None:
        self._successors.clear()

    def begin_handoff(self) -> None:
        """One at a time, so that each agent's `on_exit` comes before the next `on_enter`."""
        if self._successors and not self.exiting:
            self.pop_to(1, Reason.HANDOFF)
            self.begin_exit(self._shared.options.timeouts.close, self._successors.popleft())

    def begin_exit(self, timeout: float, successor: Behaviour | None = None) -> None:
        self.exiting = True
        self._wait.agent_changes()
        self._shared.send(RunExit(self.top.spec.behaviour, successor, timeout))

    def exited(self, successor: AgentSpec | None) -> None:
        """With no successor, the call is closing or the new agent could not start."""
        self.exiting = False
        if successor is not None:
            self.pop_to(1, Reason.HANDOFF)
            old = self._leave()
            self._enter(successor, old.spec.name)
            old.pass_turns_to(self.top)
            old.pass_results_to(self.top)

    def _enter(self, spec: AgentSpec, old_name: str | None) -> None:
        self.active.append(ActiveAgent(spec, entering_since=self._shared.now))
        self._history.add(AgentHandoff(old_name, spec.name))
        self._shared.send(RunEnter(spec.behaviour))

    def _leave(self) -> ActiveAgent:
        agent = self.active.pop()
        self.retire(agent.spec)
        self._left_in_hook = [*self.left_in_hook, agent]
        return agent
