"""How long a call has been idle. Time in which the caller waits for the agent does not count."""

from ..actors.messages import events

_SIGNS_OF_LIFE = (
    events.AgentStateChanged,
    events.UserInputTranscribed,
    events.ConversationItemAdded,
    events.AgentTranscript,
    events.DTMFReceived,
)


class IdleTime:
    def __init__(self, now: float) -> None:
        self._active_at = self._heard_at = self._checked_at = now
        self._excused = 0.0
        """How much of the time since the client was last heard it spent waiting."""
        self._is_agent_busy = False
        self._running_tools: set[str] = set()

    def observe(self, event: events.Event, now: float) -> None:
        if isinstance(event, _SIGNS_OF_LIFE):
            self._active_at = now
        match event:
            case events.AgentStateChanged(new_state=state):
                self._is_agent_busy = state in ("thinking", "speaking")
            case events.ToolStarted(call_id=call_id):
                self._running_tools.add(call_id)
            case events.FunctionToolsExecuted(function_calls=calls):
                self._running_tools -= {call.call_id for call in calls}

    def measure(self, now: float, heard_at: float, *, in_task: bool, on_hold: bool) -> float:
        """The longer of two: since anyone spoke or typed, and since the client sent anything.

        A tool that awaits a task is waiting for the caller, and not the other way round. While
        the other side has the agent `on_hold`, only a client that stops sending is idle.
        """
        if heard_at > self._heard_at:
            self._heard_at, self._excused = heard_at, 0.0
        if self._is_agent_busy or (self._running_tools and not in_task):
            self._active_at = now
            self._excused += now - max(self._checked_at, self._heard_at)
        if on_hold:
            self._active_at = now
        self._checked_at = now
        return max(now - self._active_at, now - self._heard_at - self._excused)
