"""The caller's wait after a turn: what ends it, what it was spent on, and why it may not end."""

import math

from attrs import define

from ...messages.events import ReplySkipped
from ...messages.latency import Wait, metrics_without_a_wait
from ...messages.reasons import Reason
from .shared import Shared
from .speech import Speech, Turn

SETTLING = 1.0
"""The code that awaited a task, or a new agent's `on_enter`, gets this long to speak."""


@define
class CallerWait:
    """It begins with a committed turn, and ends with the first sound of any speech."""

    _shared: Shared
    _wait: Wait | None = None
    _unexplained: Turn | None = None
    _idle_since: float | None = None

    def begin(self, turn: Turn) -> None:
        self._wait = Wait(turn.times["user_ended"], turn.times["committed"])
        self._unexplained, self._idle_since = turn, None

    def hook_started(self) -> None:
        if self._wait is not None:
            self._wait.reviewed = math.inf

    def hook_returned(self) -> None:
        if self._wait is not None:
            self._wait.reviewed = self._shared.now

    def agent_changes(self) -> None:
        if self._wait is not None:
            self._wait.handoff_began(self._shared.now)

    def failed(self, stage: str, speech: Speech) -> None:
        if self._wait is not None:
            self._wait.failed(stage, speech.times, self._shared.now)

    def end_with(self, speech: Speech) -> dict[str, float]:
        """Returns the latency of a speech whose first sound is now."""
        wait, now = self._wait, self._shared.now
        self.forget()
        if wait is not None:
            return wait.metrics(speech.times, now)
        return metrics_without_a_wait(
            (speech.turn.times if speech.turn else {}) | speech.times, now
        )

    def forget(self) -> None:
        self._wait = self._unexplained = None

    def no_reply(self, turn: Turn | None, reason: Reason, *, always: bool = False) -> None:
        """Say why this turn gets no reply, by default only if nothing has been heard since."""
        if turn is not None and (always or self._wait is not None):
            self._shared.send(ReplySkipped(turn.message.id, reason))
        if (
            turn is not None
            and self._unexplained
            and self._unexplained.message.id == turn.message.id
        ):
            self._unexplained = None

    def tick(self, *, busy: bool) -> None:
        """Whatever path a turn took, an agent that ends up idle without a word says so."""
        if busy or self._unexplained is None:
            self._idle_since = None
            return
        self._idle_since = self._shared.now if self._idle_since is None else self._idle_since
        if self._shared.timers.due(self._idle_since + SETTLING):
            self.no_reply(self._unexplained, Reason.NO_REPLY)
