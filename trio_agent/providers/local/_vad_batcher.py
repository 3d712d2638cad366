"""Runs Silero for all the calls of a runtime at once."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import trio
from numpy.typing import NDArray

from trio_agent.actors.errors import ProviderError, describe

from ._vad_stream import WIDTH, SileroStream

if TYPE_CHECKING:
    from ._models.silero import Silero

_Batch: TypeAlias = dict[SileroStream, list[int | None]]
"""For each of a stream's frames, its row among all the frames, or None to leave it out."""
_MOST_AT_ONCE = 64
"""The model runs on the loop, a millisecond or two at a time. A thread costs as much as it does."""
_COST_OF_A_RUN = 3
"""In frames, beside those that it judges."""


class Batcher:
    def __init__(self, model: "Silero") -> None:
        self._model = model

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
            if batch:
                scores = await self._run(batch, frames)
        except Exception as error:  # Raising here would end every session.
            for stream in batch:
                stream.failure = ProviderError(f"Silero failed: {describe(error)}")
        end = 0
        for stream in streams:
            start, end = end, end + len(stream.frames)
            stream.judge(scores.get(stream), peaks[start:end])

    async def _run(
        self, batch: _Batch, frames: NDArray[np.int16]
    ) -> dict[SileroStream, list[float]]:
        scores = {stream: [0.0] * len(rows) for stream, rows in batch.items()}
        since_checkpoint = 0
        for index in range(max(map(len, batch.values()))):
            active: list[tuple[SileroStream, int]] = []
            for stream, rows in batch.items():
                for row in rows[index : index + 1]:
                    if row is None:
                        stream.state = None
                    else:
                        active.append((stream, row))
            for first in range(0, len(active), _MOST_AT_ONCE):
                if since_checkpoint >= _MOST_AT_ONCE:
                    since_checkpoint = 0
                    await trio.lowlevel.checkpoint()
                streams, numbers = zip(*active[first : first + _MOST_AT_ONCE], strict=True)
                samples = frames[list(numbers)] * np.float32(1 / 32768)
                found, states = self._model(samples, [stream.state for stream in streams])
                for stream, score, state in zip(streams, found.tolist(), states, strict=True):
                    scores[stream][index], stream.state = score, state
                since_checkpoint += len(streams) + _COST_OF_A_RUN
        return scores
