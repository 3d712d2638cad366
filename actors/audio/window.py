"""The last few seconds of the user's audio, gathered only when somebody asks."""

from collections import deque

import numpy as np
import trio
from attrs import define, field

from ..core.channels import drain
from ..messages.audio import LISTENING_RATE, AudioFrame


@define
class Window:
    """Its channel drops the oldest frames when full, so nothing has to wake up to read it."""

    _audio: trio.MemoryReceiveChannel[AudioFrame]
    _seconds: float
    _frames: deque[AudioFrame] = field(factory=deque)

    def read(self, since: float = 0.0) -> AudioFrame:
        frames = self._frames
        frames += drain(self._audio)
        end = frames[-1].end if frames else since
        since = max(since, end - self._seconds)
        while frames and frames[0].end <= since:
            frames.popleft()
        samples = np.concatenate([np.zeros(0, np.int16), *(frame.samples for frame in frames)])
        count = min(len(samples), round(max(end - since, 0.0) * LISTENING_RATE))
        return AudioFrame(
            samples[len(samples) - count :], LISTENING_RATE, end - count / LISTENING_RATE
        )
