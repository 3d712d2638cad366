"""A VAD that needs no model: whatever is loud enough is speech."""

import numpy as np
import trio
from trio.abc import SendChannel

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame, InputEnabled, VADEvent
from trio_agent.actors.policy.voice import VoiceTracker
from trio_agent.actors.ports import VAD, VADInput

__all__ = ["EnergyVAD"]


class EnergyVAD(VAD):
    """For clean audio and load tests. It cannot tell a voice from any other sound.

    A chunk is speech when its RMS level, as a share of full scale, is above `threshold`. Speech
    ends after `min_silence` seconds of quiet.
    """

    def __init__(
        self, *, threshold: float = 0.01, min_silence: float = 0.5, chunk_duration: float = 0.04
    ) -> None:
        _check("threshold", threshold, 1)
        _check("min_silence", min_silence, 60)
        _check("chunk_duration", chunk_duration, 1)
        self.chunk_duration = chunk_duration
        self._min_power = (threshold * 32768) ** 2
        self._min_silence = min_silence

    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        tracker = VoiceTracker(min_silence=self._min_silence)
        async for item in audio:
            if isinstance(item, AudioFrame):
                found = tracker.push(self._is_loud(item), item.start, item.end)
            elif item == InputEnabled(True):
                continue
            else:
                found = tracker.flush()
            for event in found:
                await events.send(event)

    def _is_loud(self, frame: AudioFrame) -> bool:
        samples = frame.samples.astype(np.float32)
        return float(samples.dot(samples)) > self._min_power * len(samples)


def _check(name: str, value: object, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= most:
        raise ConfigError(f"{name} must be a number above 0 and at most {most}, not {value!r}")
