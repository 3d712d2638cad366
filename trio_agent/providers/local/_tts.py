"""Text to speech with Piper."""

import textwrap
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING

from trio.abc import SendChannel

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.transcripts import Word
from trio_agent.actors.ports import SentenceTTS
from trio_agent.actors.text.timing import spread_words

from ._base import LocalProvider, language_tag, number

if TYPE_CHECKING:
    from ._models.onnx import Stop
    from ._models.piper import Synthesis, Voice

_LONGEST_PIECE = 400
"""In characters. The model's memory grows with the square of its input."""


class PiperTTS(LocalProvider["Voice"], SentenceTTS):
    """`model` is the voice, and `voices` maps language codes to others.

    With a `variation` of 0 the same text always sounds the same.
    """

    _kind = "tts"
    recommended_options = MappingProxyType({"preemptive_generation.preemptive_tts": True})

    def __init__(
        self,
        *,
        model: str | Path = "en_US-ljspeech-medium",
        voices: Mapping[str, str | Path] | None = None,
        speed: float = 1.0,
        variation: float = 1.0,
        threads: int | None = None,
    ) -> None:
        if not isinstance(voices, Mapping | None):
            raise ConfigError(f"voices must map language codes to voices, not {voices!r}")
        self.voices = {language_tag(code): voice for code, voice in (voices or {}).items()}
        super().__init__(model, threads, *self.voices.values())
        self.speed = number("speed", speed, 0.25, 4)
        self.variation = number("variation", variation, 0, 2)

    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        tag = language_tag(language) if language else ""
        voice = self._model(self.voices.get(tag) or self.voices.get(tag.partition("-")[0]))
        offset = 0.0
        for piece in textwrap.wrap(sentence, _LONGEST_PIECE, break_on_hyphens=False):
            speech = await self._run_urgently(partial(self._synthesize, voice, piece))
            frame = AudioFrame.from_floats(speech.samples, voice.sample_rate)
            for word in speech.words or spread_words(piece, 0.0, frame.duration):
                await chunks.send(Word(word.text, word.start + offset, word.end + offset))
            if frame.duration:
                await chunks.send(frame)
            offset += frame.duration

    def _synthesize(self, voice: "Voice", text: str, stop: "Stop") -> "Synthesis":
        return voice.synthesize(text, speed=self.speed, variation=self.variation, stop=stop)

    def _load(self, folder: Path) -> "Voice":
        from ._models.piper import Voice

        voice = Voice(folder, threads=self._threads)
        voice.synthesize("Hello.")
        return voice
