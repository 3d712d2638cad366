"""ElevenLabs' speech, on its socket for several contexts, and its Scribe recognition."""

import base64
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar
from urllib.parse import quote

from attrs import evolve

from ..actors.errors import ConfigError
from ..actors.messages.audio import LISTENING_RATE, AudioFrame
from ..actors.messages.transcripts import Transcript, Word
from .hosted.account import Service
from .hosted.audio import WordJoiner
from .hosted.catalog import DEFAULTS
from .hosted.connection import Fault, Message, Outgoing, SocketProtocol
from .hosted.provider import Rule, primary
from .hosted.stt import StreamingSTT, STTCommands, TranscriptReader, spanning
from .hosted.tts import VOICE_RULES, ContextTTS, TTSContext

__all__ = ["ElevenLabsSTT", "ElevenLabsTTS"]

_SERVICE = Service(
    "ElevenLabs", "wss://api.elevenlabs.io", "ELEVENLABS_API_KEY", "xi-api-key", "", "elevenlabs.io"
)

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


class ElevenLabsTTS(ContextTTS):
    """The voice and the language are part of the address, so changing either reconnects."""

    service = _SERVICE
    default_model = DEFAULTS["elevenlabs"]["tts"]
    default_voice = DEFAULTS["elevenlabs"]["voice"]
    most_contexts = 5
    rules: ClassVar[Mapping[str, Rule]] = {
        **VOICE_RULES,
        **_VOICE_SETTINGS,
        "sample_rate": frozenset({8000, 16000, 22050, 24000, 44100, 48000}),
        "apply_text_normalization": frozenset({"auto", "on", "off"}),
        "enable_logging": bool,
    }
    protocol = SocketProtocol(
        fault=_fault,
        close_status=_status,
        context=lambda message: message.get("contextId") or message.get("context_id"),
    )

    def configure(self) -> None:
        super().configure()
        if self.model.startswith(("eleven_v3", "eleven_v4")):
            raise ConfigError(
                f"ElevenLabs: {self.model} needs the dialogue protocol, which is not supported; "
                f"use {self.default_model}"
            )
        settings = self.settings
        self._manner = {name: settings.pop(name) for name in _VOICE_SETTINGS if name in settings}

    def url(self, language: str | None) -> str:
        fixed = {
            "model_id": self.model,
            "output_format": f"pcm_{self.sample_rate}",
            "sync_alignment": True,
            "auto_mode": True,
        }
        # Older models find the language themselves, and refuse to be told.
        told = {"language_code": primary(language) if self.model.endswith("v2_5") else None}
        query = {"inactivity_timeout": 180} | told | self.extra | self.settings | fixed
        voice = quote(self.voice_for(language), safe="")
        return self.account.socket_url(f"/v1/text-to-speech/{voice}/multi-stream-input", query)

    def context(self, language: str | None) -> TTSContext:
        return _ElevenLabsContext(self.sample_rate, self._manner)


class _ElevenLabsContext(TTSContext):
    def __init__(self, sample_rate: int, manner: Message) -> None:
        super().__init__(sample_rate)
        self._opening: Message | None = {"text": " "} | (
            {"voice_settings": manner} if manner else {}
        )
        self._is_open = True
        self._joiner = WordJoiner()

    def say(self, text: str) -> Iterable[Outgoing]:
        opening, self._opening = self._opening, None
        return self._addressed(*filter(None, [opening, {"text": text}]))

    def finish(self) -> Iterable[Outgoing]:
        return [*self._addressed({"text": "", "flush": True}), *self.follow_up()]

    def follow_up(self) -> Iterable[Outgoing]:
        # A busy server can act on a close before the text that it follows, and then says nothing.
        return self.cancel() if self.finishing and self.audio.duration else ()

    def cancel(self) -> Iterable[Outgoing]:
        was_open, self._is_open = self._is_open, False
        return self._addressed({"close_context": True}) if was_open else ()

    def is_last(self, message: Message) -> bool:
        return bool(message.get("isFinal") or message.get("is_final"))

    def _addressed(self, *messages: Message) -> list[Message]:
        return [message | {"context_id": self.id} for message in messages]

    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        if alignment := message.get("alignment") or message.get("normalizedAlignment"):
            self._align(alignment, self.audio.duration)
        yield from self._joiner.take(last=self.is_last(message))
        yield self.audio.push(base64.b64decode(message.get("audio") or ""))

    def _align(self, alignment: Message, offset: float) -> None:
        starts = alignment.get("charStartTimesMs") or alignment.get("char_start_times_ms") or ()
        lengths = alignment.get("charDurationsMs") or alignment.get("char_durations_ms") or ()
        for letters, start, length in zip(alignment["chars"] or (), starts, lengths, strict=False):
            self._joiner.add(letters, offset + start / 1000, offset + (start + length) / 1000)


_SCRIBE_STATUSES = {
    "auth_error": 401,
    "unaccepted_terms": 400,
    "quota_exceeded": 402,
    "rate_limited": 429,
    "input_error": 400,
    "invalid_request": 400,
}


def _scribe_fault(message: Message) -> Fault | None:
    kind = str(message.get("message_type"))
    if not message.get("error") or kind == "commit_throttled":
        return None
    return _SCRIBE_STATUSES.get(kind, 500), f"{kind}: {message['error']}"


def _audio_chunk(pcm: bytes, *, commit: bool = False) -> Message:
    return {
        "message_type": "input_audio_chunk",
        "audio_base_64": base64.b64encode(pcm).decode(),
        "commit": commit,
        "sample_rate": LISTENING_RATE,
    }


class ElevenLabsSTT(StreamingSTT):
    """Scribe. The session's VAD says when to commit, unless `commit_strategy` is "vad"."""

    service = _SERVICE
    default_model = DEFAULTS["elevenlabs"]["stt"]
    rules: ClassVar[Mapping[str, Rule]] = {
        "commit_strategy": frozenset({"manual", "vad"}),
        "vad_silence_threshold_secs": (0.3, 3),
        "vad_threshold": (0.1, 0.9),
        "keyterms": list,
        "no_verbatim": bool,
        "enable_logging": bool,
    }
    protocol = SocketProtocol(fault=_scribe_fault, close_status=_status)
    # There is no close and no keep-alive, and a commit of under 0.3 s is refused.
    commands = STTCommands(
        close=_audio_chunk(b"", commit=True),
        flush=_audio_chunk(b"", commit=True),
        silence=(5.0, 0.1),
        audio=_audio_chunk,
        shortest_flush=0.31,
    )

    def configure(self) -> None:
        self.timed = self.model == "scribe_v2_realtime"
        self.needs_vad = self.settings.setdefault("commit_strategy", "manual") == "manual"
        self.commands = evolve(self.commands, flush_after_speech=self.needs_vad)

    def url(self, language: str | None) -> str:
        code = None if language == "auto" else primary(language)
        fixed = {"model_id": self.model, "audio_format": "pcm_16000", "include_timestamps": True}
        query = {"language_code": code} | self.extra | self.settings | fixed
        return self.account.socket_url("/v1/speech-to-text/realtime", query)

    def reader(self) -> TranscriptReader:
        return _ScribeReader()


class _ScribeReader(TranscriptReader):
    """A commit is answered twice: with its text, and then, if it has any, with its times too."""

    def __init__(self) -> None:
        self._commits: deque[float] = deque(maxlen=64)
        self._answered_empty = False

    def flushed(self, position: float) -> None:
        self._commits.append(position)
        self.finished = False

    def read(self, message: Message) -> Iterator[Transcript]:
        kind, text = message.get("message_type"), (message.get("text") or "").strip()
        if kind == "partial_transcript" and text:
            yield Transcript(text, False)
        elif kind == "commit_throttled":
            self._next_commit()
        elif kind == "committed_transcript":
            self._answered_empty = not text
            if not text:
                yield Transcript("", end=self._next_commit())
        elif kind == "committed_transcript_with_timestamps" and (text or not self._answered_empty):
            final = Transcript(text, end=self._next_commit(), language=message.get("language_code"))
            spoken = [w for w in message.get("words") or () if w.get("type") in ("word", None)]
            timed = [w for w in spoken if None not in (w.get("start"), w.get("end"))]
            yield spanning(final, [Word(w["text"], w["start"], w["end"]) for w in timed])

    def _next_commit(self) -> float | None:
        position = self._commits.popleft() if self._commits else None
        self.finished = not self._commits
        return position
