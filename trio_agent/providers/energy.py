"""A VAD that needs no model: whatever is loud enough is speech."""

import copy
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import numpy as np
import trio
from attrs import define
from trio.abc import SendChannel

from trio_agent.actors.audio.voice_tracker import VoiceTracker
from trio_agent.actors.core.runtime import CallContext, Runtime
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame, InputEnabled, VADEvent
from trio_agent.actors.ports import VAD, VADInput

from ._vad_reader import Stream, VADBatchReader

__all__ = ["EnergyVAD"]


@define(eq=False)
class _Meter(Stream):
    _min_power: float

    def take(self, item: VADInput) -> None:
        if isinstance(item, AudioFrame):
            samples = item.samples.astype(np.float32)
            loud = float(samples.dot(samples)) > self._min_power * len(samples)
            self.events += self.tracker.push(loud, item.start, item.end)
        elif item != InputEnabled(True):
            self.events += self.tracker.flush()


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
        self._reader: VADBatchReader[_Meter] | None = None

    async def prepare(self, runtime: Runtime) -> None:
        await _shared_reader(runtime)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        # A copy, because this object may be serving calls on another runtime too.
        bound = copy.copy(self)
        bound._reader = await _shared_reader(call.runtime)
        yield bound

    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        meter = _Meter(audio, VoiceTracker(min_silence=self._min_silence), self._min_power)
        if self._reader is not None:
            return await self._reader.run(meter, events)
        async for item in audio:
            meter.take(item)
            while meter.events:
                await events.send(meter.events.pop(0))


async def _shared_reader(runtime: Runtime) -> VADBatchReader[_Meter]:
    async def gather() -> VADBatchReader[_Meter]:
        return VADBatchReader(runtime)

    return await runtime.shared(_Meter, gather)


def _check(name: str, value: object, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= most:
        raise ConfigError(f"{name} must be a number above 0 and at most {most}, not {value!r}")
