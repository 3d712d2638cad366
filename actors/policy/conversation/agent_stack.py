"""Which agent is in charge: handoffs, and tasks that take over for a while."""

from collections import deque

from attrs import define, field

from ...messages.agents import AgentSpec, Behaviour
from ...messages.chat import AgentHandoff, ChatItem
from ...messages.commands import Command, RunEnter, RunExit, TaskOver
from ..timers import Timers
from .history import History
from .speech import ActiveAgent


@define
class AgentStack:
    _timers: Timers
    _out: list[Command]
    _history: History
    frames: list[ActiveAgent] = field(factory=list)
    aborted: list[ActiveAgent] = field(factory=list)
    """Frames that have left while their turn hook still runs."""
    successors: deque[Behaviour] = field(factory=deque)
    exiting: bool = False
    _first_context: tuple[ChatItem, ...] = ()

    @property
    def top(self) -> ActiveAgent:
        return self.frames[-1]

    @property
    def changing(self) -> bool:
        return self.exiting or bool(self.successors)

    def is_suspended(self, frame: ActiveAgent) -> bool:
        """A task has the conversation. An agent that has left may still have a tool awaiting it."""
        return len(self.frames) > 1 and frame is not self.top

    def find(self, behaviour: Behaviour) -> ActiveAgent | None:
        return next((each for each in self.frames if each.spec.behaviour is behaviour), None)

    def context(self, frame: ActiveAgent) -> tuple[ChatItem, ...]:
        """All that this agent knows of the conversation."""
        return (*self._first_context, *frame.spec.context, *self._history.with_placeholders)

    def push(self, spec: AgentSpec) -> None:
        if not self.frames:
            self._first_context = spec.context
        self._enter(spec, self.top.spec.name if self.frames else None)

    def _enter(self, spec: AgentSpec, old_name: str | None) -> None:
        self.frames.append(ActiveAgent(spec, entering_since=self._timers.now))
        self._history.add(AgentHandoff(old_name, spec.name))
        self._out.append(RunEnter(spec.behaviour))

    def pop_to(self, depth: int, reason: str) -> None:
        """End the tasks above the first `depth` frames. Their unanswered turns move down."""
        while len(self.frames) > depth:
            task = self._leave()
            self.top.waiting += task.waiting
            self._history.add(AgentHandoff(task.spec.name, self.top.spec.name))
            self._out.append(TaskOver(task.spec.behaviour, reason))

    def _leave(self) -> ActiveAgent:
        frame = self.frames.pop()
        if frame.reviewing is not None:
            self.aborted.append(frame)
        return frame

    def begin_exit(self, timeout: float, *, closing: bool = False) -> None:
        self.exiting = True
        successor = None if closing else self.successors.popleft()
        self._out.append(RunExit(self.top.spec.behaviour, successor, timeout))

    def replace(self, spec: AgentSpec) -> None:
        self.pop_to(1, "handoff")
        old = self._leave()
        self._enter(spec, old.spec.name)
        self.top.waiting, self.top.unseen_results = old.waiting, old.unseen_results
