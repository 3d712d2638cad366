"""The two sides' states, and the user's absence."""

from attrs import define

from ...messages.events import (
    AgentState,
    AgentStateChanged,
    UserIdle,
    UserNotUnderstood,
    UserState,
    UserStateChanged,
)
from .shared import Shared
from .waiting import CallerWait

AGENT_STATES: tuple[tuple[str, AgentState], ...] = (
    ("paused", "listening"),
    ("audio plays", "speaking"),
    ("a reply is on its way", "thinking"),
)
"""The first fact that holds gives the agent's state. If none does, it is listening."""


@define
class Presence:
    _shared: Shared
    _wait: CallerWait
    agent: AgentState = "initializing"
    user: UserState = "listening"
    _quiet_since: float | None = None
    _idle_count: int = 0
    _not_understood: int = 0

    def set_agent(self, state: AgentState) -> None:
        if state != self.agent:
            self._shared.send(AgentStateChanged(self.agent, state))
            self.agent = state

    def user_is_here(self, *, speaking: bool | None = None) -> None:
        self._quiet_since, self._idle_count = None, 0
        if speaking is not None or self.user == "away":
            self._set_user("speaking" if speaking else "listening")

    def understood(self) -> None:
        self.user_is_here()
        self._not_understood = 0

    def not_understood(self, duration: float) -> None:
        self._not_understood += 1
        self._shared.send(UserNotUnderstood(round(duration, 6), self._not_understood))

    def _set_user(self, state: UserState) -> None:
        if state != self.user:
            self._shared.send(UserStateChanged(self.user, state))
            self.user = state

    def tick(self, *, busy: bool) -> None:
        """The user's silence counts only while it is their turn to speak."""
        timers, timeout = self._shared.timers, self._shared.options.user_away_timeout
        if busy or not timeout or self.agent != "listening" or self.user == "speaking":
            self._quiet_since = None
            return
        if self._quiet_since is None:
            self._quiet_since = timers.now
        if timers.due(self._quiet_since + timeout):
            self._quiet_since = timers.now
            timers.wake_at(self._quiet_since + timeout)
            self._idle_count += 1
            self._wait.forget()
            self._set_user("away")
            self._shared.send(UserIdle(self._idle_count))
