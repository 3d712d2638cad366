"""A transport that plays clips when the agent's playback gives the cue."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Self

import numpy as np

from ..actors.core.runtime import CallContext
from ..actors.messages.audio import AudioFrame
from ..actors.messages.caller import CallerInput, HangUp
from ..actors.messages.events import (
    AgentStateChanged,
    Event,
    PlaybackFinished,
    PlaybackStarted,
    UserIdle,
)
from ..actors.ports import Transport
from .steps import ASK_FOR_MORE, Outcome, Step

_FRAME = 0.02
_PATIENCE = 120.0
"""For one step, on however slow a machine."""
_GOODBYE = 0.5
_MOST_SHORT_ANSWERS = 3


class Caller(Transport):
    """Takes the steps in order. Hangs up after the last, or at one that comes to nothing.

    A step that an answer was too short for is taken again, over the next answer.
    """

    keeps_time = True

    def __init__(
        self,
        steps: Sequence[Step],
        clips: Mapping[Step, AudioFrame],
        announce: Callable[[str], None],
    ) -> None:
        self.seen: list[Outcome] = []
        """The steps' outcomes so far, in order."""
        self._coming = list(steps)
        """The first stays here until its last outcome is seen."""
        self._clips = clips
        self._awaited: list[Outcome] = []
        self._announce = announce
        self._rate = clips[steps[0]].sample_rate
        self._unplayed = clips[steps[0]].samples[:0]
        self._sent = 0
        self._short_answers = 0
        self._lacks_answer = False
        self._next: Step | None = steps[0]
        """What to do when the time is due. None is to hang up."""
        self._due = steps[0].delay

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._call = call
        yield self

    async def receive(self) -> CallerInput:
        start, size = self._sent / self._rate, round(_FRAME * self._rate)
        await self._call.runtime.ticker.sleep_until(self._call.deadline(start + _FRAME))
        if start >= self._due and not len(self._unplayed):
            if self._next is None:
                return HangUp()
            self._begin(self._next, start)
        samples, self._unplayed = self._unplayed[:size], self._unplayed[size:]
        self._sent += size
        return AudioFrame(np.pad(samples, (0, size - len(samples))), self._rate, start)

    def show(self, event: Event) -> None:
        if not self._coming:
            return
        if isinstance(event, UserIdle):
            self._plan(None, event.t)
        elif self._lacks_answer:
            self._await_answer(event)
        elif self._awaited and self._awaited[0].is_shown_by(event):
            self._note_outcome(event.t)
        elif isinstance(event, PlaybackFinished):
            self._answer_ended(event)

    def _note_outcome(self, now: float) -> None:
        self.seen.append(self._awaited.pop(0))
        if not self._awaited:
            del self._coming[0]
            self._plan(self._coming[0] if self._coming else None, now)

    def _answer_ended(self, event: PlaybackFinished) -> None:
        outcomes = self._coming[0].outcomes
        if not (self._awaited or outcomes)[0].needs_answer:
            return
        if event.interrupted or self._short_answers == _MOST_SHORT_ANSWERS:
            self._coming = []
            return self._plan(None, event.t)
        self._short_answers += 1
        self.seen = [each for each in self.seen if each not in outcomes]
        self._awaited, self._lacks_answer = [], True
        self._plan(ASK_FOR_MORE, event.t + len(self._unplayed) / self._rate)

    def _await_answer(self, event: Event) -> None:
        if isinstance(event, PlaybackStarted):
            self._lacks_answer = False
            self._plan(self._coming[0], event.t)
        elif isinstance(event, AgentStateChanged) and event.new_state == "thinking":
            # Words over the answer's end may have made a turn, and then there is no need to ask.
            self._plan(None, event.t + _PATIENCE)

    def _plan(self, step: Step | None, since: float) -> None:
        self._next, self._due = step, since + (step.delay if step else _GOODBYE)

    def _begin(self, step: Step, now: float) -> None:
        self._unplayed, self._awaited = self._clips[step].samples, [*step.outcomes]
        self._plan(None, now + _PATIENCE)
        self._announce(f"(the caller {step.action})")
