"""Takes the agent's own voice out of the microphone's audio."""

from typing import Any

import numpy as np

from trio_agent.actors.messages.audio import Samples

_AUDIBLE = 300
_LEARNING_SECONDS = 1.5
"""Of audible output. Until then whole syllables get through, and could be taken for a turn."""
_ECHO_SECONDS = 0.35


class EchoCanceller:
    """WebRTC's AEC3. While it learns the room, the microphone is muted under the agent's voice."""

    def __init__(self, webrtc: Any, rate: int) -> None:
        self._processor = webrtc.AudioProcessor(sample_rate=rate, echo_cancellation=True)
        self._rate = rate
        self._left_to_learn = _LEARNING_SECONDS
        self._muted_for = 0.0

    def relearn(self) -> None:
        """Audio was dropped, so the echo now comes after another delay."""
        self._left_to_learn = _LEARNING_SECONDS

    def process(self, heard: Samples, played: Samples) -> Samples:
        """Both are of the same moment and length, a multiple of 10 ms."""
        cleaned: Samples = self._processor.process(heard, played)
        duration = len(heard) / self._rate
        if self._left_to_learn > 0 and played.max() > _AUDIBLE:
            self._left_to_learn -= duration
            self._muted_for = _ECHO_SECONDS + duration
        if self._muted_for <= 0:
            return cleaned
        self._muted_for -= duration
        return np.zeros_like(cleaned)
