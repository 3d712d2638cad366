"""Deepgram's recognition (nova, and Flux, which finds the ends of turns) and its Aura voices."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from ..actors.errors import ConfigError
from ..actors.messages.audio import LISTENING_RATE, AudioFrame
from ..actors.messages.transcripts import Transcript, Word
from .hosted.account import Service
from .hosted.catalog import DEFAULTS
from .hosted.connection import Fault, Message, Outgoing, SocketProtocol
from .hosted.provider import Rule, primary
from .hosted.stt import StreamingSTT, STTCommands, TranscriptReader, mean_confidence, spanning
from .hosted.tts import VOICE_RULES, ContextTTS, TTSContext

__all__ = ["DeepgramFluxSTT", "DeepgramSTT", "DeepgramTTS"]

_SERVICE = Service(
    "Deepgram",
    "wss://api.deepgram.com",
    "DEEPGRAM_API_KEY",
    key_prefix="Token ",
    domain="deepgram.com",
)
_FORMAT = {"encoding": "linear16", "sample_rate": LISTENING_RATE}


def _fault(message: Message) -> Fault | None:
    if message.get("type") != "Error":
        return None
    said = message.get("description") or message.get("message")
    return 500, f"{message.get('code', 'error')}: {said}"


def _words(entries: list[Message]) -> list[Word]:
    if any(each.get("start") is None or each.get("end") is None for each in entries):
        return []
    return [Word(w.get("punctuated_word") or w["word"], w["start"], w["end"]) for w in entries]


class DeepgramSTT(StreamingSTT):
    """nova-3 and its kin. With `detect_turns`, the pauses that it reports end the user's turn."""

    chunk_duration = 0.08
    service = _SERVICE
    default_model = DEFAULTS["deepgram"]["stt"]
    rules: ClassVar[Mapping[str, Rule]] = {
        "keyterm": list,
        "detect_turns": bool,
        "endpointing": (10, 60000),
        "utterance_end_ms": (1000, 60000),
        "punctuate": bool,
        "smart_format": bool,
        "numerals": bool,
        "filler_words": bool,
        "profanity_filter": bool,
        "mip_opt_out": bool,
    }
    protocol = SocketProtocol(
        fault=_fault, keep_alive={"type": "KeepAlive"}, keep_alive_interval=3.0
    )
    commands = STTCommands(
        close={"type": "CloseStream"}, flush={"type": "Finalize"}, answers_any_sound=True
    )

    def configure(self) -> None:
        if self.model.startswith("flux"):
            raise ConfigError(f"{self.model} speaks another protocol: use DeepgramFluxSTT")
        self.timed = self.model.split("-")[:2] in (["nova", "2"], ["nova", "3"])
        self.detects_turns = self.settings.pop("detect_turns", False)
        if self.detects_turns:
            self.recommended_options = {"turn_detection": "stt"}
            self.settings = {"endpointing": 300, "utterance_end_ms": 1000} | self.settings

    def url(self, language: str | None) -> str:
        defaults = {"punctuate": True, "endpointing": 100}
        fixed = {"model": self.model, "language": language, "channels": 1, "interim_results": True}
        query = defaults | self.extra | self.settings | fixed | _FORMAT
        return self.account.socket_url("/v1/listen", query)

    def reader(self) -> TranscriptReader:
        return _NovaReader(self.detects_turns)


class _NovaReader(TranscriptReader):
    def __init__(self, detects_turns: bool) -> None:
        self._detects_turns = detects_turns
        self._open_since: float | None = None
        """Where the last final ended, if no pause has been reported after it."""

    def read(self, message: Message) -> Iterator[Transcript]:
        kind = message.get("type")
        self.finished = kind == "Metadata"
        if kind == "Results":
            heard = _result(message, self._detects_turns)
            if heard.is_final and (heard.text or heard.end_of_turn):
                self._open_since = None if heard.end_of_turn else heard.end
            if heard.is_final or heard.text:
                yield heard
        elif kind == "UtteranceEnd" and self._detects_turns and self._open_since is not None:
            yield Transcript("", end=self._open_since, end_of_turn=True)
            self._open_since = None


def _result(message: Message, detects_turns: bool) -> Transcript:
    best: Message = next(iter(message["channel"]["alternatives"]), {})
    text, final = best.get("transcript") or "", bool(message.get("is_final"))
    paused = final and bool(message.get("speech_final"))
    heard = Transcript(
        text,
        final,
        start=message["start"],
        end=message["start"] + message["duration"],
        confidence=best.get("confidence") if text else None,
        language=next(iter(best.get("languages") or ()), None),
        more=final and bool(text) and not paused and not message.get("from_finalize"),
        end_of_turn=paused and detects_turns,
    )
    return spanning(heard, _words(best.get("words") or []))


class DeepgramFluxSTT(StreamingSTT):
    """Flux decides when a turn is over, and says so early when it probably is."""

    chunk_duration = 0.08
    detects_turns = True
    recommended_options: Mapping[str, Any] = {"turn_detection": "stt"}
    service = _SERVICE
    default_model = DEFAULTS["deepgram"]["flux"]
    rules: ClassVar[Mapping[str, Rule]] = {
        "keyterm": list,
        "eager": bool,
        "eager_eot_threshold": (0.3, 0.9),
        "eot_threshold": (0.5, 1.0),
        "eot_timeout_ms": (500, 60000),
        "mip_opt_out": bool,
    }
    protocol = SocketProtocol(fault=_fault)
    # Flux drops a connection that sends KeepAlive, and its turns hang when the audio stops.
    commands = STTCommands(
        {"type": "CloseStream"},
        {"type": "ForceEndTurn"},
        silence=(1.0, 1.0),
        answers_any_sound=True,
    )

    def configure(self) -> None:
        self.timed = self.model in ("flux-general-en", "flux-general-multi")
        if self.model.endswith("-en"):
            self.english_only(instead="flux-general-multi")
        settings = self.settings
        if not settings.pop("eager", True):
            settings.pop("eager_eot_threshold", None)
        elif settings.setdefault("eager_eot_threshold", 0.5) > settings.get("eot_threshold", 0.7):
            raise ConfigError("Deepgram: eager_eot_threshold must not be above eot_threshold")

    def url(self, language: str | None) -> str:
        query = self.extra | self.settings | {"model": self.model} | _FORMAT
        if language not in (None, "multi") and not self.model.endswith("-en"):
            query["language_hint"] = primary(language)
        return self.account.socket_url("/v2/listen", query)

    def reader(self) -> TranscriptReader:
        return _FluxReader()


class _FluxReader(TranscriptReader):
    def __init__(self) -> None:
        self._eager = False

    def read(self, message: Message) -> Iterator[Transcript]:
        event = message.get("event") if message.get("type") == "TurnInfo" else None
        if event not in ("StartOfTurn", "Update", "EagerEndOfTurn", "TurnResumed", "EndOfTurn"):
            return
        if event != "Update":
            self._eager = event == "EagerEndOfTurn"
        over, words = event == "EndOfTurn", message.get("words") or []
        heard = Transcript(
            message["transcript"],
            over,
            start=message["audio_window_start"],
            end=message["audio_window_end"],
            confidence=mean_confidence(words),
            language=next(iter(message.get("languages") or ()), None),
            end_of_turn=over,
            eager=self._eager,
        )
        if over or heard.text:
            yield spanning(heard, _words(words))


class DeepgramTTS(ContextTTS):
    """Aura. A voice is a model, such as aura-2-helena-en, so changing it reconnects."""

    service = _SERVICE
    default_model = DEFAULTS["deepgram"]["tts"]
    takes_ssml = False
    waits_for_finish = True
    rules: ClassVar[Mapping[str, Rule]] = {
        **VOICE_RULES,
        "sample_rate": frozenset({8000, 16000, 24000, 32000, 48000}),
        "speed": (0.5, 2),
        "mip_opt_out": bool,
    }
    protocol = SocketProtocol(fault=_fault, binary_is_audio=True)

    def configure(self) -> None:
        super().configure()
        family = self.model in ("aura", "aura-2")
        self.model = self.voice = self.voice or (
            DEFAULTS["deepgram"]["tts"] if family else self.model
        )

    def url(self, language: str | None) -> str:
        fixed = {"encoding": "linear16", "sample_rate": self.sample_rate}
        query = self.extra | self.settings | {"model": self.voice_for(language)} | fixed
        return self.account.socket_url("/v1/speak", query)

    def context(self, language: str | None) -> TTSContext:
        return _AuraContext(self.sample_rate)


class _AuraContext(TTSContext):
    _last = "Flushed"

    def say(self, text: str) -> Iterable[Outgoing]:
        return [{"type": "Speak", "text": text}]

    def finish(self) -> Iterable[Outgoing]:
        return [{"type": "Flush"}]

    def cancel(self) -> Iterable[Outgoing]:
        # Audio has no id, so all that comes before `Cleared` is still this context's.
        self._last = "Cleared"
        return [{"type": "Clear"}]

    def is_last(self, message: Message) -> bool:
        return message.get("type") == self._last

    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        yield self.audio.push(message.get("audio", b""))
