"""Voice activity detection with Silero, in one batch for all the calls of a runtime."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np
import trio
from numpy.typing import NDArray
from trio.abc import SendChannel

from trio_agent.actors.channels import drain
from trio_agent.actors.clock import run_blocking
from trio_agent.actors.errors import ProviderError, describe
from trio_agent.actors.messages.audio import LISTENING_RATE, AudioFrame, InputEnabled, VADEvent
from trio_agent.actors.policy.voice import VoiceTracker
from trio_agent.actors.ports import VAD, VADInput
from trio_agent.actors.runtime import Runtime
from trio_agent.actors.ticker import PERIOD

from ._base import LocalProvider, number

if TYPE_CHECKING:
    from ._models.silero import Silero

Floats = NDArray[np.float32]

_FRAME = 512
_CONTEXT = 64
"""Silero wants these samples from before each frame. Without them it silently hears nothing."""
_STEP = _FRAME / LISTENING_RATE
_PLAIN_SILENCE = 16 / 32768
_RELEASE = 0.7
"""Speech goes on until the probability falls to this share of the threshold."""
_MOST_CHUNKS = 16


@attrs.define
class _Request:
    frames: Floats
    state: Floats | None
    probabilities: list[float] = attrs.Factory(list)
    done: trio.Event = attrs.Factory(trio.Event)
    failure: str | None = None


class _Batcher:
    """Each stream has one request at most, which bounds the queue."""

    def __init__(self, model: "Silero", runtime: Runtime) -> None:
        self.streams = 0
        self._model, self._ticker = model, runtime.ticker
        self._waiting: list[_Request] = []
        self._wake = trio.Event()
        self._thread = trio.CapacityLimiter(1)
        runtime.start_soon(self._serve)

    async def score(self, request: _Request) -> None:
        self._waiting.append(request)
        self._wake.set()
        await request.done.wait()
        if request.failure:
            raise ProviderError(f"Silero failed: {request.failure}")

    async def _serve(self) -> None:
        while True:
            await self._wake.wait()
            began = trio.current_time()
            batch, self._waiting, self._wake = self._waiting, [], trio.Event()
            failure = None
            try:
                await run_blocking(partial(self._run, batch), limiter=self._thread)
            except Exception as error:  # Raising here would end every session.
                failure = describe(error)
            for request in batch:
                request.failure = failure
                request.done.set()
            if self.streams > 1:
                await self._ticker.sleep_until(began + PERIOD / 100)

    def _run(self, batch: list[_Request]) -> None:
        for index in range(max(len(request.frames) for request in batch)):
            active = [request for request in batch if index < len(request.frames)]
            frames = np.stack([request.frames[index] for request in active])
            scores, states = self._model(frames, [request.state for request in active])
            for request, score, state in zip(active, scores, states, strict=True):
                request.probabilities.append(float(score))
                request.state = state


@attrs.define
class _Stream:
    """One call's audio, cut into the model's frames."""

    batcher: _Batcher
    tracker: VoiceTracker
    threshold: float
    _rest: Floats = attrs.Factory(lambda: np.zeros(_CONTEXT, np.float32))
    _end: float = 0.0
    _state: Floats | None = None
    _voiced: bool = False

    def add(self, frame: AudioFrame) -> None:
        self._rest, self._end = np.concatenate([self._rest, frame.to_floats()]), frame.end

    def follows(self, frame: AudioFrame) -> bool:
        return abs(frame.start - self._end) < _STEP

    async def judge(self) -> list[VADEvent]:
        samples = self._rest
        count = (len(samples) - _CONTEXT) // _FRAME
        start = self._end - (len(samples) - _CONTEXT) / LISTENING_RATE
        self._rest = samples[count * _FRAME :]
        events = []
        for index, probability in enumerate(await self._score(samples, count)):
            self._voiced = probability >= self.threshold * (_RELEASE if self._voiced else 1)
            at = start + index * _STEP
            events += self.tracker.push(self._voiced, at, at + _STEP)
        return events

    def reset(self) -> list[VADEvent]:
        self._rest, self._state, self._voiced = np.zeros(_CONTEXT, np.float32), None, False
        return self.tracker.flush()

    async def _score(self, samples: Floats, count: int) -> list[float]:
        if not count:
            return []
        if not self.tracker.speaking and np.abs(samples).max() < _PLAIN_SILENCE:
            self._state = None
            return [0.0] * count
        frames = np.stack([samples[i * _FRAME :][: _CONTEXT + _FRAME] for i in range(count)])
        request = _Request(frames, self._state)
        await self.batcher.score(request)
        self._state = request.state
        return request.probabilities


class SileroVAD(LocalProvider["Silero"], VAD):
    """Speech starts after `min_speech` seconds of voice, and ends after `min_silence` of none."""

    _kind = "vad"

    def __init__(
        self,
        *,
        model: str | Path = "silero",
        threshold: float = 0.5,
        min_speech: float = 0.05,
        min_silence: float = 0.25,
    ) -> None:
        super().__init__(model, None)
        self.threshold = number("threshold", threshold, 0.01, 1)
        self.min_speech = number("min_speech", min_speech, 0, 10)
        self.min_silence = number("min_silence", min_silence, 0, 10)

    async def prepare(self, runtime: Runtime) -> None:
        async def start_batcher() -> _Batcher:
            return _Batcher(self._model(), runtime)

        await super().prepare(runtime)
        self._batcher = await runtime.shared((_Batcher, self.model), start_batcher)

    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        self._model()
        tracker = VoiceTracker(self.min_speech, self.min_silence)
        stream = _Stream(self._batcher, tracker, self.threshold)
        stream.batcher.streams += 1
        try:
            async for first in audio:
                for event in await _take(stream, [first, *drain(audio, _MOST_CHUNKS)]):
                    await events.send(event)
        finally:
            stream.batcher.streams -= 1
        for event in stream.reset():
            await events.send(event)

    def _load(self, folder: Path) -> "Silero":
        from ._models.silero import Silero

        model = Silero(folder)
        model(np.zeros((1, _CONTEXT + _FRAME), np.float32), [None])
        return model


async def _take(stream: _Stream, items: list[VADInput]) -> list[VADEvent]:
    """A backlog is judged in one request, so a stream that fell behind catches up."""
    events = []
    for item in items:
        if isinstance(item, AudioFrame):
            if not stream.follows(item):
                events += await stream.judge()
            stream.add(item)
        elif item != InputEnabled(True):
            events += await stream.judge() + stream.reset()
    return events + await stream.judge()
