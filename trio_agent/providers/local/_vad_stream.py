"""One call's audio on its way through Silero: cut into frames, and from scores to events."""

import numpy as np
import trio
from attrs import define, field
from numpy.typing import NDArray

from trio_agent.actors.messages.audio import LISTENING_RATE, AudioFrame, InputEnabled, VADEvent
from trio_agent.actors.policy.voice import VoiceTracker
from trio_agent.actors.ports import VADInput

_FRAME = 512
_CONTEXT = 64
"""Silero wants these samples from before each frame. Without them it silently hears nothing."""
WIDTH = _CONTEXT + _FRAME
_STEP = _FRAME / LISTENING_RATE
_NO_CONTEXT = bytes(2 * _CONTEXT)
_RELEASE = 0.7
"""Speech goes on until the probability falls to this share of the threshold."""
_MOST_FRAMES = 20
_PLAIN_SILENCE = 16
_SETTLING_FRAMES = 8
"""After this many frames of plain silence, the model is left out and forgets what it has heard."""


@define(eq=False)
class Stream:
    """Audio is kept as bytes, which are far cheaper than small arrays to join and to cut."""

    audio: trio.MemoryReceiveChannel[VADInput]
    tracker: VoiceTracker
    threshold: float
    frames: list[bytes] = field(factory=list)
    state: NDArray[np.float32] | None = None
    events: list[VADEvent] = field(factory=list)
    failure: Exception | None = None
    heard_at: float = 0.0
    _starts: list[float] = field(factory=list)
    _rest: bytes = _NO_CONTEXT
    _voiced: bool = False
    _silent_frames: int = _SETTLING_FRAMES
    _resets: bool = False

    def take(self, item: VADInput) -> None:
        if not isinstance(item, AudioFrame):
            self._resets = item != InputEnabled(True)
            return
        pcm = self._rest + item.samples.astype(np.int16, copy=False).tobytes()
        start = item.end - (len(pcm) // 2 - _CONTEXT) / LISTENING_RATE
        offset = 0
        while len(pcm) - offset >= 2 * WIDTH:
            self.frames.append(pcm[offset : offset + 2 * WIDTH])
            self._starts.append(start)
            offset, start = offset + 2 * _FRAME, start + _STEP
        self._rest = pcm[offset:]

    def catch_up(self) -> None:
        """Take what is waiting. It never raises, because it runs beside other calls' streams."""
        try:
            while not self._resets and len(self.frames) < _MOST_FRAMES:
                self.take(self.audio.receive_nowait())
        except (trio.WouldBlock, trio.EndOfChannel):
            pass
        except Exception as error:
            self.failure = error

    def needs_model(self, peak: int) -> bool:
        """Ask once for each frame. Only the audio decides, so batching cannot change a result."""
        self._silent_frames = self._silent_frames + 1 if peak < _PLAIN_SILENCE else 0
        return self._silent_frames <= _SETTLING_FRAMES

    def judge(self, probabilities: list[float] | None) -> None:
        """Take a score for each of the frames, or None if none of them needed the model."""
        if probabilities is None and self.frames:
            self.state = None
        for index, start in enumerate(self._starts):
            needed = self.threshold * (_RELEASE if self._voiced else 1)
            self._voiced = probabilities is not None and probabilities[index] >= needed
            self.events += self.tracker.push(self._voiced, start, start + _STEP)
        self.frames, self._starts = [], []
        if self._resets:
            self._rest, self.state, self._voiced, self._resets = _NO_CONTEXT, None, False, False
            self._silent_frames = _SETTLING_FRAMES
            self.events += self.tracker.flush()
