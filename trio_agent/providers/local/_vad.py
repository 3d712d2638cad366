"""Voice activity detection with Silero."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import trio
from trio.abc import SendChannel

from trio_agent.actors.audio.voice_tracker import VoiceTracker
from trio_agent.actors.core.runtime import Runtime
from trio_agent.actors.messages.audio import VADEvent
from trio_agent.actors.ports import VAD, VADInput

from .._vad_reader import VADBatchReader
from ._base import LocalProvider, number
from ._caller_level import CallerLevel
from ._vad_batcher import Batcher
from ._vad_stream import WIDTH, SileroStream

if TYPE_CHECKING:
    from ._models.silero import Silero


class SileroVAD(LocalProvider["Silero"], VAD):
    """Speech starts after `min_speech` seconds of voice, and ends after `min_silence` of none.

    A voice more than `ignore_below` dB under the caller's is somebody else's. False hears all.
    """

    _kind = "vad"

    def __init__(
        self,
        *,
        model: str | Path = "silero",
        threshold: float = 0.5,
        min_speech: float = 0.05,
        min_silence: float = 0.25,
        ignore_below: float | Literal[False] | None = 20.0,
    ) -> None:
        super().__init__(model, None)
        self.threshold = number("threshold", threshold, 0.01, 1)
        self.min_speech = number("min_speech", min_speech, 0, 10)
        self.min_silence = number("min_silence", min_silence, 0, 10)
        is_off = ignore_below is False or ignore_below is None
        self.ignore_below = None if is_off else number("ignore_below", ignore_below or 0, 6, 90)

    async def prepare(self, runtime: Runtime) -> None:
        async def gather() -> VADBatchReader[SileroStream]:
            return VADBatchReader(runtime, Batcher(self._model()).judge)

        await super().prepare(runtime)
        self._reader = await runtime.shared((Batcher, self.model), gather)

    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        self._model()
        tracker = VoiceTracker(self.min_speech, self.min_silence)
        caller = CallerLevel(self.ignore_below) if self.ignore_below else None
        await self._reader.run(SileroStream(audio, tracker, self.threshold, caller), events)
        for event in tracker.flush():
            await events.send(event)

    def _load(self, folder: Path) -> "Silero":
        from ._models.silero import Silero

        model = Silero(folder)
        model(np.zeros((1, WIDTH), np.float32), [None])
        return model
