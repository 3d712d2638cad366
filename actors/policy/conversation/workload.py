"""What the agent has in hand, and which of it each rule waits for."""

from collections.abc import Callable
from typing import TypeAlias

from attrs import frozen

from .agent_stack import AgentStack
from .floor import Floor
from .shared import Shared
from .steps import Steps


@frozen
class Workload:
    _shared: Shared
    _floor: Floor
    _agents: AgentStack
    _steps: Steps

    def has(self, kinds: "tuple[Work, ...]") -> bool:
        return any(kind(self) for kind in kinds)

    def speech(self) -> bool:
        return bool(self._floor.queue)

    def cut(self) -> bool:
        return bool(self._floor.cutting)

    def turn(self) -> bool:
        return bool(self._agents.top.reviewing or self._agents.top.waiting)

    def tool(self) -> bool:
        return self._steps.running

    def follow_up(self) -> bool:
        return bool(self._steps.awaited)

    def handoff(self) -> bool:
        return self._agents.handing_off

    def task_end(self) -> bool:
        return self._agents.top.ending

    def on_enter(self) -> bool:
        return not self._shared.timers.has_passed(self.on_enter_deadline)

    @property
    def on_enter_deadline(self) -> float:
        """An `on_enter` may rightly run for the whole call, so it is waited for only so long."""
        since = self._agents.top.entering_since
        return 0.0 if since is None else since + self._shared.options.timeouts.turn_hook


Work: TypeAlias = Callable[[Workload], bool]
_W = Workload

CHANGES_HISTORY = (_W.speech, _W.cut, _W.turn)
"""A preemptive reply that started now would be built on a history that is about to change."""
KEEPS_THE_FLOOR = (*CHANGES_HISTORY, _W.follow_up, _W.handoff, _W.task_end)
"""The agent does not bring up a tool's late result until this is over."""
KEEPS_USER_WAITING = (_W.speech, _W.turn, _W.tool)
"""The user's silence is no absence, and the last `on_exit` is not yet due."""
MAY_LEAD_TO_SPEECH = (*KEEPS_THE_FLOOR, _W.tool)
"""A turn that has had no answer may still get one."""
ANY_WORK = (*CHANGES_HISTORY, _W.tool, _W.handoff, _W.on_enter)
"""The agent is not idle, and a graceful close goes on listening."""
