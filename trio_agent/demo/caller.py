"""A transport that plays clips when the agent's playback gives the cue."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Self

import numpy as np

from ..actors.messages.audio import AudioFrame
from ..actors.messages.caller import CallerInput, HangUp
from ..actors.messages.events import Event, UserIdle
from ..actors.ports import Transport
from ..actors.runtime import CallContext
from .steps import Outcome, Step

_FRAME = 0.02
_PATIENCE = 120.0
"""For one step, on however slow a machine."""
_GOODBYE = 0.5


class Caller(Transport):
    """Takes the steps in order. Hangs up after the last, or at one that comes to nothing."""

    keeps_time = True

    def __init__(
        self, steps: Sequence[Step], clips: Sequence[AudioFrame], announce: Callable[[str], None]
    ) -> None:
        self.seen: list[Outcome] = []
        """The steps' outcomes so far, in order."""
        self._coming = list(zip(steps, clips, strict=True))
        self._awaited: list[Outcome] = []
        self._announce = announce
        self._rate = clips[0].sample_rate
        self._unplayed = clips[0].samples[:0]
        self._sent = 0
        self._due = steps[0].delay
        """When the next step begins or, while an outcome is awaited, when the caller gives up."""

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._call = call
        yield self

    async def receive(self) -> CallerInput:
        start, size = self._sent / self._rate, round(_FRAME * self._rate)
        await self._call.runtime.ticker.sleep_until(self._call.deadline(start + _FRAME))
        if start >= self._due and not len(self._unplayed):
            if self._awaited or not self._coming:
                return HangUp()
            self._begin_step(start)
        samples, self._unplayed = self._unplayed[:size], self._unplayed[size:]
        self._sent += size
        return AudioFrame(np.pad(samples, (0, size - len(samples))), self._rate, start)

    def show(self, event: Event) -> None:
        if not self._awaited:
            return
        if isinstance(event, UserIdle):
            self._due = event.t
        elif self._awaited[0].is_shown_by(event):
            self.seen.append(self._awaited.pop(0))
            if not self._awaited:
                self._due = event.t + (self._coming[0][0].delay if self._coming else _GOODBYE)

    def _begin_step(self, now: float) -> None:
        step, clip = self._coming.pop(0)
        self._unplayed, self._awaited, self._due = clip.samples, [*step.outcomes], now + _PATIENCE
        self._announce(f"(the caller {step.action})")
