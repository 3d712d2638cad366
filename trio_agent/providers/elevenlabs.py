"""ElevenLabs' speech, on its socket for several contexts."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar
from urllib.parse import quote

from ..actors.errors import ConfigError
from ..actors.messages.audio import AudioFrame
from ..actors.messages.transcripts import Word
from ..actors.text.words import split_words
from .hosted.account import Service
from .hosted.connection import Fault, Message, Outgoing, SocketProtocol
from .hosted.provider import Rule, primary
from .hosted.tts import VOICE_RULES, ContextTTS, TTSContext

__all__ = ["ElevenLabsTTS"]

_VOICE_SETTINGS: Mapping[str, Rule] = {
    "stability": (0, 1),
    "similarity_boost": (0, 1),
    "style": (0, 1),
    "speed": (0.7, 1.2),
    "use_speaker_boost": bool,
}
# Every refusal has code 1008, so only its wording tells them apart.
_STATUSES = {"api_key": 401, "auth": 401, "quota": 402, "not_found": 404, "not_exist": 404}


def _status(code: int, said: str) -> int | None:
    said = said.lower().replace(" ", "_")
    return next((status for sign, status in _STATUSES.items() if sign in said), None)


def _fault(message: Message) -> Fault | None:
    if not message.get("error"):
        return None
    said = f"{message['error']}: {message.get('message', '')}"
    return _status(1008, said) or 500, said


def _is_last(message: Message) -> bool:
    return bool(message.get("isFinal") or message.get("is_final"))


class ElevenLabsTTS(ContextTTS):
    """The voice and the language are part of the address, so changing either reconnects."""

    _service = Service(
        "ElevenLabs", "wss://api.elevenlabs.io", "ELEVENLABS_API_KEY", "xi-api-key", ""
    )
    _default_model = "eleven_flash_v2_5"
    _default_voice = "JBFqnCBsd6RMkjVDRZzb"
    _most_contexts = 5
    _rules: ClassVar[Mapping[str, Rule]] = {
        **VOICE_RULES,
        **_VOICE_SETTINGS,
        "sample_rate": frozenset({8000, 16000, 22050, 24000, 44100, 48000}),
        "apply_text_normalization": frozenset({"auto", "on", "off"}),
        "enable_logging": bool,
    }
    _protocol = SocketProtocol(
        fault=_fault,
        close_status=_status,
        context=lambda message: message.get("contextId") or message.get("context_id"),
        is_last=_is_last,
    )

    def _configure(self) -> None:
        super()._configure()
        if self.model.startswith(("eleven_v3", "eleven_v4")):
            raise ConfigError(
                f"ElevenLabs: {self.model} needs the dialogue protocol, which is not supported; "
                f"use {self._default_model}"
            )
        settings = self._settings
        self._manner = {name: settings.pop(name) for name in _VOICE_SETTINGS if name in settings}

    def _url(self, language: str | None) -> str:
        fixed = {
            "model_id": self.model,
            "output_format": f"pcm_{self._sample_rate}",
            "sync_alignment": True,
            "auto_mode": True,
        }
        # Older models find the language themselves, and refuse to be told.
        told = {"language_code": primary(language) if self.model.endswith("v2_5") else None}
        query = {"inactivity_timeout": 180} | told | self._extra | self._settings | fixed
        voice = quote(self._voice_for(language), safe="")
        return self._account.socket_url(f"/v1/text-to-speech/{voice}/multi-stream-input", query)

    def _context(self, language: str | None) -> TTSContext:
        return _ElevenLabsContext(self._sample_rate, self._manner)


class _ElevenLabsContext(TTSContext):
    def __init__(self, sample_rate: int, manner: Message) -> None:
        super().__init__(sample_rate)
        self._opening: Message | None = {"text": " "} | (
            {"voice_settings": manner} if manner else {}
        )
        self._letters: list[Word] = []
        """Of a word that may go on in the next chunk."""

    def say(self, text: str) -> Iterable[Outgoing]:
        opening, self._opening = self._opening, None
        return self._addressed(*filter(None, [opening, {"text": text}]))

    def finish(self) -> Iterable[Outgoing]:
        return self._addressed({"text": "", "flush": True}, {"close_context": True})

    def cancel(self) -> Iterable[Outgoing]:
        return [] if self.finishing else self._addressed({"close_context": True})

    def _addressed(self, *messages: Message) -> list[Message]:
        return [message | {"context_id": self.id} for message in messages]

    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        if alignment := message.get("alignment") or message.get("normalizedAlignment"):
            self._align(alignment, self.audio.duration)
        yield from self._whole_words(_is_last(message))
        yield self.audio.push(base64.b64decode(message.get("audio") or ""))

    def _align(self, alignment: Message, offset: float) -> None:
        starts = alignment.get("charStartTimesMs") or alignment.get("char_start_times_ms") or ()
        lengths = alignment.get("charDurationsMs") or alignment.get("char_durations_ms") or ()
        for letters, start, length in zip(alignment["chars"] or (), starts, lengths, strict=False):
            span = offset + start / 1000, offset + (start + length) / 1000
            self._letters += [Word(letter, *span) for letter in letters]

    def _whole_words(self, last: bool) -> Iterator[Word]:
        text, end = "".join(letter.text for letter in self._letters), 0
        for word in split_words(text):
            start = text.index(word, end)
            if start + len(word) == len(text) and not last:
                break
            end = start + len(word)
            yield Word(word, self._letters[start].start, self._letters[end - 1].end)
        del self._letters[:end]
