"""Deepgram's live recognition: the nova models, and Flux, which finds the ends of turns."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from ..actors.errors import ConfigError
from ..actors.messages.audio import LISTENING_RATE
from ..actors.messages.transcripts import Transcript, Word
from .hosted.account import Service
from .hosted.connection import Fault, Message, SocketProtocol
from .hosted.provider import Rule, primary
from .hosted.stt import StreamingSTT, STTCommands, TranscriptReader, mean_confidence, spanning

__all__ = ["DeepgramFluxSTT", "DeepgramSTT"]

_SERVICE = Service("Deepgram", "wss://api.deepgram.com", "DEEPGRAM_API_KEY", key_prefix="Token ")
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
    _service = _SERVICE
    _default_model = "nova-3"
    _rules: ClassVar[Mapping[str, Rule]] = {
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
    _protocol = SocketProtocol(
        fault=_fault, keep_alive={"type": "KeepAlive"}, keep_alive_interval=3.0
    )
    _commands = STTCommands(close={"type": "CloseStream"}, flush={"type": "Finalize"})

    def _configure(self) -> None:
        if self.model.startswith("flux"):
            raise ConfigError(f"{self.model} speaks another protocol: use DeepgramFluxSTT")
        self.timed = self.model.split("-")[:2] in (["nova", "2"], ["nova", "3"])
        self.detects_turns = self._settings.pop("detect_turns", False)
        if self.detects_turns:
            self.recommended_options = {"turn_detection": "stt"}
            self._settings = {"endpointing": 300, "utterance_end_ms": 1000} | self._settings

    def _url(self, language: str | None) -> str:
        defaults = {"punctuate": True, "endpointing": 100}
        fixed = {"model": self.model, "language": language, "channels": 1, "interim_results": True}
        query = defaults | self._extra | self._settings | fixed | _FORMAT
        return self._account.socket_url("/v1/listen", query)

    def _reader(self) -> TranscriptReader:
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
    _service = _SERVICE
    _default_model = "flux-general-en"
    _rules: ClassVar[Mapping[str, Rule]] = {
        "keyterm": list,
        "eager": bool,
        "eager_eot_threshold": (0.3, 0.9),
        "eot_threshold": (0.5, 1.0),
        "eot_timeout_ms": (500, 60000),
        "mip_opt_out": bool,
    }
    _protocol = SocketProtocol(fault=_fault)
    # Flux drops a connection that sends KeepAlive, and its turns hang when the audio stops.
    _commands = STTCommands({"type": "CloseStream"}, {"type": "ForceEndTurn"}, silence=(1.0, 1.0))

    def _configure(self) -> None:
        self.timed = self.model in ("flux-general-en", "flux-general-multi")
        if self.model.endswith("-en"):
            self._english_only(instead="flux-general-multi")
        settings = self._settings
        if not settings.pop("eager", True):
            settings.pop("eager_eot_threshold", None)
        elif settings.setdefault("eager_eot_threshold", 0.5) > settings.get("eot_threshold", 0.7):
            raise ConfigError("Deepgram: eager_eot_threshold must not be above eot_threshold")

    def _url(self, language: str | None) -> str:
        query = self._extra | self._settings | {"model": self.model} | _FORMAT
        if language not in (None, "multi") and not self.model.endswith("-en"):
            query["language_hint"] = primary(language)
        return self._account.socket_url("/v2/listen", query)

    def _reader(self) -> TranscriptReader:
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
