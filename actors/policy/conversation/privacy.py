"""Keeps what is said during a private task out of events and history."""

import math

from attrs import define, evolve

from ...messages import events as e
from ...messages.agents import PRIVATE_TEXT
from .agent_stack import AgentStack
from .floor import Floor
from .shared import Shared

LINGER = 1.0
"""A turn's last words can come this long after it was committed."""


@define
class Privacy:
    _shared: Shared
    _floor: Floor
    _agents: AgentStack
    _until: float | None = None
    """None while nothing is private. Infinite while the task runs or is still being heard."""

    @property
    def active(self) -> bool:
        return self._until is not None

    def begin(self) -> None:
        if self._until is None:
            self._shared.send(e.PrivacyChanged(True))
        self._until = math.inf

    def tick(self) -> None:
        if self._until is None:
            return
        floor, timers = self._floor, self._shared.timers
        speeches = (*floor.queue, *floor.cutting.values())
        if any(a.spec.private for a in self._agents.active) or any(s.ask.private for s in speeches):
            self._until = math.inf
            return
        self._until = min(self._until, timers.now + LINGER)
        # A turn that is open by then may go on with the same number.
        if timers.due(self._until) and floor.user.turn_id is None and not floor.user.holding:
            self._until = None
            self._shared.send(e.PrivacyChanged(False))

    def masked(self, event: e.Event) -> e.Event | None:
        """The event as the application may see it."""
        if not self.active:
            return event
        match event:
            case e.UserInputTranscribed() | e.UserTurnDropped():
                return evolve(event, transcript=PRIVATE_TEXT)
            case e.DTMFReceived():
                return evolve(event, digit="x")
            case e.OverlappingSpeech():
                return evolve(event, audio=None)
            case e.ErrorOccurred():
                # A provider or a parser may quote what it was given.
                return evolve(event, message=f"{PRIVATE_TEXT} The log says where it happened.")
            case e.AgentTranscript(speech_id):
                speech = self._floor.find(speech_id)
                return None if speech is None or speech.ask.private else event
        return event
