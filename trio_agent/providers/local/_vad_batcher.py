"""Runs Silero for all the calls of a runtime at once."""

from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import trio
from numpy.typing import NDArray

from trio_agent.actors.clock import run_blocking
from trio_agent.actors.errors import ProviderError, describe
from trio_agent.actors.runtime import Runtime
from trio_agent.actors.ticker import PERIOD

from ._vad_stream import WIDTH, Stream

if TYPE_CHECKING:
    from ._models.silero import Silero

_Batch: TypeAlias = dict[Stream, list[int | None]]
"""For each of a stream's frames, its row among all the frames, or None to leave it out."""

_CROWD = 8
"""From this many streams on, they are read once a tick instead of waking for each chunk."""
_THRONG = 32
"""From this many on, every second tick: half the thread hops, for 10 ms more on average."""
_PATIENCE = 0.25
"""A stream in a crowd that gets no audio for this long is left to wait for some."""


class Batcher:
    def __init__(self, model: "Silero", runtime: Runtime) -> None:
        self.streams = 0
        self._model, self._ticker = model, runtime.ticker
        self._followed: dict[Stream, trio.Event] = {}
        self._wake = trio.Event()
        self._thread = trio.CapacityLimiter(1)
        runtime.start_soon(self._serve)

    async def follow(self, stream: Stream) -> None:
        """Read and score the stream's audio, until it has events or runs dry."""
        done = self._followed[stream] = trio.Event()
        stream.heard_at = trio.current_time()
        self._wake.set()
        try:
            await done.wait()
        finally:
            self._followed.pop(stream, None)
        if stream.failure is not None:
            raise stream.failure

    async def _serve(self) -> None:
        while True:
            if not self._followed:
                self._wake = trio.Event()
                await self._wake.wait()
            began, is_crowded = trio.current_time(), self.streams >= _CROWD
            streams = list(self._followed)
            await self._judge(streams, began)
            for stream in streams:
                has_news = stream.events or stream.failure
                rests = has_news or not is_crowded or began - stream.heard_at > _PATIENCE
                if rests and stream in self._followed:
                    self._followed.pop(stream).set()
            if is_crowded:
                skipped = PERIOD if self.streams >= _THRONG else 0.0
                await self._ticker.sleep_until(began + skipped + PERIOD / 100)

    async def _judge(self, streams: list[Stream], now: float) -> None:
        for stream in streams:
            stream.catch_up()
        pcm = b"".join([frame for stream in streams for frame in stream.frames])
        frames = np.frombuffer(pcm, np.int16).reshape(-1, WIDTH)
        peaks = np.abs(frames).max(axis=1).tolist()
        batch: _Batch = {}
        end = 0
        for stream in streams:
            if stream.frames:
                start, end, stream.heard_at = end, end + len(stream.frames), now
                rows = [n if stream.needs_model(peaks[n]) else None for n in range(start, end)]
                if rows.count(None) < len(rows):
                    batch[stream] = rows
        scores: dict[Stream, list[float]] = {}
        try:
            if batch:
                scores = await run_blocking(partial(self._run, batch, frames), limiter=self._thread)
        except Exception as error:  # Raising here would end every session.
            for stream in batch:
                stream.failure = ProviderError(f"Silero failed: {describe(error)}")
        for stream in streams:
            stream.judge(scores.get(stream))

    def _run(self, batch: _Batch, frames: NDArray[np.int16]) -> dict[Stream, list[float]]:
        scores = {stream: [0.0] * len(rows) for stream, rows in batch.items()}
        for index in range(max(map(len, batch.values()))):
            active: dict[Stream, int] = {}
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
