"""Runs Silero for all the calls of a runtime at once."""

from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import trio
from numpy.typing import NDArray

from trio_agent.actors.core.clock import run_blocking
from trio_agent.actors.errors import ProviderError, describe

from ._vad_stream import WIDTH, SileroStream

if TYPE_CHECKING:
    from ._models.silero import Silero

_Batch: TypeAlias = dict[SileroStream, list[int | None]]
"""For each of a stream's frames, its row among all the frames, or None to leave it out."""
_CHEAPER_THAN_A_THREAD = 4
"""So few frames take the loop less time than handing them to a thread would."""


class Batcher:
    def __init__(self, model: "Silero") -> None:
        self._model = model
        self._thread = trio.CapacityLimiter(1)

    async def judge(self, streams: list[SileroStream]) -> None:
        pcm = b"".join([frame for stream in streams for frame in stream.frames])
        frames = np.frombuffer(pcm, np.int16).reshape(-1, WIDTH)
        peaks = np.abs(frames).max(axis=1).tolist()
        batch: _Batch = {}
        end = 0
        for stream in streams:
            if stream.frames:
                start, end = end, end + len(stream.frames)
                rows = [n if stream.needs_model(peaks[n]) else None for n in range(start, end)]
                if rows.count(None) < len(rows):
                    batch[stream] = rows
        scores: dict[SileroStream, list[float]] = {}
        try:
            if batch and len(frames) <= _CHEAPER_THAN_A_THREAD:
                scores = self._run(batch, frames)
            elif batch:
                scores = await run_blocking(partial(self._run, batch, frames), limiter=self._thread)
        except Exception as error:  # Raising here would end every session.
            for stream in batch:
                stream.failure = ProviderError(f"Silero failed: {describe(error)}")
        end = 0
        for stream in streams:
            start, end = end, end + len(stream.frames)
            stream.judge(scores.get(stream), peaks[start:end])

    def _run(self, batch: _Batch, frames: NDArray[np.int16]) -> dict[SileroStream, list[float]]:
        scores = {stream: [0.0] * len(rows) for stream, rows in batch.items()}
        for index in range(max(map(len, batch.values()))):
            active: dict[SileroStream, int] = {}
            for stream, rows in batch.items():
                for row in rows[index : index + 1]:
                    if row is None:
                        stream.state = None
                    else:
                        active[stream] = row
            if active:
                samples = frames[list(active.values())] * np.float32(1 / 32768)
                found, states = self._model(samples, [stream.state for stream in active])
                for stream, score, state in zip(active, found.tolist(), states, strict=True):
                    scores[stream][index], stream.state = score, state
        return scores
