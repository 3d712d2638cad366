"""Decides which audio to transcribe, and when, from the frames and the VAD's events."""

from collections import deque
from typing import Literal

import attrs
import numpy as np
from numpy.typing import NDArray

from trio_agent.actors.messages.audio import (
    LISTENING_RATE,
    AudioFrame,
    Flush,
    InputEnabled,
    SpeechContinued,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
)
from trio_agent.actors.ports import STTInput

from ._pieces import piece_length

_BEFORE = 0.3
_AFTER = 0.06
"""A VAD misses the soft edges of words, so a little more is taken on each side."""
_LONGEST = 10.0
_KEPT = 30.0
_FIRST_GLANCE = 0.24
"""Enough to tell "stop" from "yes", so the agent can fall silent before the word is over."""
_MOST_BETWEEN_GLANCES = 1.5


@attrs.frozen
class Step:
    """`opened` has no audio. A `glance` comes while they speak, a `draft` when they go quiet."""

    kind: Literal["opened", "glance", "draft", "final"]
    start: float
    end: float
    samples: NDArray[np.float32] = attrs.field(eq=False, repr=False)
    origin: float = attrs.field(default=0.0, eq=False)
    """The time of the first sample, a little before the sound."""


class _RecentAudio:
    def __init__(self) -> None:
        self._frames: deque[AudioFrame] = deque()
        self.end = 0.0

    def add(self, frame: AudioFrame) -> None:
        self._frames.append(frame)
        self.end = frame.end

    def forget_before(self, time: float) -> None:
        while self._frames and self._frames[0].end < time:
            self._frames.popleft()

    def between(self, start: float, end: float) -> NDArray[np.float32]:
        """Gaps between frames become silence."""
        start, end = max(start, self.end - 2 * _KEPT), min(end, self.end)
        samples = np.zeros(max(0, round((end - start) * LISTENING_RATE)), np.float32)
        for frame in self._frames:
            at = round((frame.start - start) * LISTENING_RATE)
            first, last = max(at, 0), min(at + len(frame.samples), len(samples))
            if first < last:
                samples[first:last] = frame.samples[first - at : last - at] / 32768
        return samples


class UtteranceSegmenter:
    """An utterance is the sound since the last final. Each one ends in exactly one final."""

    def __init__(self, *, glances: bool = True) -> None:
        self._audio = _RecentAudio()
        self._glances = glances
        self._settled = 0.0
        self._start: float | None = None
        self._next_glance = 0.0
        self._quiet_since: float | None = None
        self._due: Literal["draft", "final"] | None = None
        """Waits here for its audio, since the VAD's events can come ahead of the frames."""

    @property
    def is_open(self) -> bool:
        return self._start is not None

    def is_quiet_since(self, time: float) -> bool:
        return self._quiet_since == time

    def push(self, item: STTInput) -> list[Step]:
        steps = []
        match item:
            case AudioFrame():
                self._audio.add(item)
            case SpeechStarted(start) | SpeechContinued(start):
                steps = (self.close() if self._due == "final" else []) + self._open(start)
                self._quiet_since = self._due = None
            case SpeechPaused(end) if self.is_open:
                self._quiet_since, self._due = end, "draft"
            case SpeechEnded(start, end) if self.is_open or end > self._settled:
                steps = self._open(start)
                self._quiet_since, self._due = end, "final"
            case Flush():
                steps = self._flush()
            case InputEnabled(False):
                steps = self.close()
        steps += self._advance()
        self._audio.forget_before(max(self._settled, self._audio.end - _KEPT))
        return steps

    def close(self) -> list[Step]:
        if self._start is None:
            return []
        end = self._audio.end if self._quiet_since is None else self._quiet_since
        step = self._step("final", self._start, end, _AFTER)
        self._settled = max(self._settled, step.end)
        self._start = self._quiet_since = self._due = None
        return [step]

    def _flush(self) -> list[Step]:
        speaking, now = self.is_open and self._quiet_since is None, self._audio.end
        steps = self.close() or [Step("final", now, now, np.zeros(0, np.float32))]
        return steps + self._open(now) if speaking else steps

    def _open(self, start: float) -> list[Step]:
        if self._start is not None:
            return []
        self._start = max(start, self._settled)
        self._next_glance = self._start + _FIRST_GLANCE
        return [Step("opened", self._start, self._start, np.zeros(0, np.float32))]

    def _advance(self) -> list[Step]:
        if self._start is None:
            return []
        if self._quiet_since is None:
            return self._keep_up(self._start, self._audio.end)
        if self._due is None or self._audio.end < self._quiet_since + _AFTER:
            return []
        if self._due == "final":
            return self.close()
        self._due = None
        return [self._step("draft", self._start, self._quiet_since, _AFTER)]

    def _keep_up(self, start: float, now: float) -> list[Step]:
        """Settles the start of a long turn, so that little is left to do when it ends."""
        if now - start > _LONGEST + 1:
            length = piece_length(self._audio.between(start, now), _LONGEST) / LISTENING_RATE
            step = self._step("final", start, start + length)
            self._start = self._settled = step.end
            return [step]
        if self._glances and now >= self._next_glance:
            self._next_glance = now + min((now - start) / 2, _MOST_BETWEEN_GLANCES)
            return [self._step("glance", start, now)]
        return []

    def _step(
        self, kind: Literal["glance", "draft", "final"], start: float, end: float, after: float = 0
    ) -> Step:
        origin = max(start - _BEFORE, self._settled)
        return Step(kind, start, max(start, end), self._audio.between(origin, end + after), origin)
