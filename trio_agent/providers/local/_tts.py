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
    from ._models.piper import Voice

_LONGEST_PIECE = 400
"""In characters. The model's memory grows with the square of its input."""


class PiperTTS(LocalProvider["Voice"], SentenceTTS):
    """`model` is the voice, and `voices` maps language codes to others.

    With a `variation` of 0 the same text always sounds the same.
    """

    _kind = "tts"
    takes_ssml = False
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
        for text in textwrap.wrap(sentence, _LONGEST_PIECE, break_on_hyphens=False):
            offset += await self._speak(voice, text, offset, chunks)

    async def _speak(
        self, voice: "Voice", text: str, offset: float, chunks: SendChannel[AudioFrame | Word]
    ) -> float:
        """Returns the length of the audio."""
        from ._models.onnx import Stop

        stop, length = Stop(), 0.0
        begin = partial(voice.begin, text, self.speed, self.variation)
        utterance = await self._run_urgently(begin, stop)
        for word in utterance.words:
            await chunks.send(Word(word.text, word.start + offset, word.end + offset))
        while (
            samples := await self._run_urgently(lambda _: next(utterance.pieces, None), stop)
        ) is not None:
            frame = AudioFrame.from_floats(samples, voice.sample_rate)
            await chunks.send(frame)
            length += frame.duration
        for guess in () if utterance.words else spread_words(text, offset, offset + length):
            await chunks.send(guess)
        return length

    def _load(self, folder: Path) -> "Voice":
        from ._models.piper import Voice

        return Voice(folder, threads=self._threads)
