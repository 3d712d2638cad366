"""One call's audio on its way through Silero: cut into frames, and from scores to events."""

import numpy as np
from attrs import define, field
from numpy.typing import NDArray

from trio_agent.actors.messages.audio import LISTENING_RATE, AudioFrame, InputEnabled
from trio_agent.actors.ports import VADInput

from .._vad_reader import Stream
from ._caller_level import CallerLevel

_FRAME = 512
_CONTEXT = 64
"""Silero wants these samples from before each frame. Without them it silently hears nothing."""
WIDTH = _CONTEXT + _FRAME
_STEP = _FRAME / LISTENING_RATE
_NO_CONTEXT = bytes(2 * _CONTEXT)
_RELEASE = 0.7
"""Speech goes on until the probability falls to this share of the threshold."""
_PLAIN_SILENCE = 16
_SETTLING_FRAMES = 8
"""After this many frames of plain silence, the model is left out and forgets what it has heard."""


@define(eq=False)
class SileroStream(Stream):
    """Audio is kept as bytes, which are far cheaper than small arrays to join and to cut."""

    threshold: float
    caller: CallerLevel | None
    frames: list[bytes] = field(factory=list)
    state: NDArray[np.float32] | None = None
    _starts: list[float] = field(factory=list)
    _rest: bytes = _NO_CONTEXT
    _voiced: bool = False
    _silent_frames: int = _SETTLING_FRAMES

    def take(self, item: VADInput) -> None:
        if not isinstance(item, AudioFrame):
            self.is_full = item != InputEnabled(True)
            return
        pcm = self._rest + item.samples.astype(np.int16, copy=False).tobytes()
        start = item.end - (len(pcm) // 2 - _CONTEXT) / LISTENING_RATE
        offset = 0
        while len(pcm) - offset >= 2 * WIDTH:
            self.frames.append(pcm[offset : offset + 2 * WIDTH])
            self._starts.append(start)
            offset, start = offset + 2 * _FRAME, start + _STEP
        self._rest = pcm[offset:]

    def needs_model(self, peak: int) -> bool:
        """Ask once for each frame. Only the audio decides, so batching cannot change a result."""
        self._silent_frames = self._silent_frames + 1 if peak < _PLAIN_SILENCE else 0
        return self._silent_frames <= _SETTLING_FRAMES

    def judge(self, probabilities: list[float] | None, peaks: list[int]) -> None:
        """Take a score for each of the frames, or None if none of them needed the model."""
        if probabilities is None and self.frames:
            self.state = None
        for index, start in enumerate(self._starts):
            needed = self.threshold * (_RELEASE if self._voiced else 1)
            self._voiced = probabilities is not None and probabilities[index] >= needed
            self._track(peaks[index], start)
        self.frames, self._starts = [], []
        if self.is_full:  # Only a flush fills it.
            self._rest, self.state, self._voiced, self.is_full = _NO_CONTEXT, None, False, False
            self._silent_frames = _SETTLING_FRAMES
            self.events += self.tracker.flush()

    def _track(self, peak: int, start: float) -> None:
        voiced, speaking = self._voiced, self.tracker.speaking
        if voiced and self.caller:
            voiced = self.caller.admit(peak, start, speaking=speaking)
        self.events += self.tracker.push(voiced, start, start + _STEP)
        if speaking and self.caller and not self.tracker.speaking:
            self.caller.learn()
