"""Cartesia's Ink recognition and Sonic speech."""

import base64
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from ..actors.errors import ConfigError
from ..actors.messages.audio import LISTENING_RATE, AudioFrame
from ..actors.messages.transcripts import Transcript, Word
from ..actors.text.words import ends_sentence
from .hosted.account import Service
from .hosted.catalog import DEFAULTS
from .hosted.connection import Fault, Message, Outgoing, SocketProtocol
from .hosted.provider import Rule, check_settings, primary
from .hosted.stt import StreamingSTT, STTCommands, TranscriptReader, spanning
from .hosted.tts import VOICE_RULES, ContextTTS, TTSContext

__all__ = ["CartesiaSTT", "CartesiaTTS"]

_SERVICE = Service("Cartesia", "wss://api.cartesia.ai", "CARTESIA_API_KEY", domain="cartesia.ai")
_HEADERS = {"Cartesia-Version": "2026-03-01"}
_WHISPER_RULES: Mapping[str, Rule] = {"min_volume": (0, 1), "max_silence_duration_secs": (0, 60)}
_THRESHOLDS = {
    "turn_start_threshold": 0.8,
    "turn_eager_end_threshold": 0.4,
    "turn_end_threshold": 0.2,
}
_TURN_RULES: Mapping[str, Rule] = {
    **dict.fromkeys(_THRESHOLDS, (0, 1)),
    "turn_end_timeout_ms": (640, 11200),
    "keyterm": list,
}


def _fault(message: Message) -> Fault | None:
    if message.get("type") != "error":
        return None
    said = filter(None, map(message.get, ("title", "message", "error")))
    return int(message.get("status_code") or 500), ": ".join(map(str, said))


def _words(entry: Message) -> list[Word]:
    """One word, or parallel arrays of them."""
    if "word" in entry:
        return [Word(entry["word"].strip(), entry["start"], entry["end"])]
    columns = zip(entry["words"], entry["start"], entry["end"], strict=True)
    return [Word(text.strip(), start, end) for text, start, end in columns]


class CartesiaSTT(StreamingSTT):
    """ink-2 finds the ends of turns, and has no timestamps. ink-whisper is the other way round."""

    service = _SERVICE
    default_model = DEFAULTS["cartesia"]["stt"]
    rules: ClassVar[Mapping[str, Rule]] = {**_WHISPER_RULES, **_TURN_RULES}
    protocol = SocketProtocol(_HEADERS, _fault)
    # There is no keep-alive: only audio resets the idle timer.
    commands = STTCommands(close="close", flush="finalize", silence=(60.0, 0.1))

    def configure(self) -> None:
        self.timed = self.model in ("ink-whisper", "ink-whisper-2025-06-04")
        self.detects_turns = not self.model.startswith("ink-whisper")
        rules = _TURN_RULES if self.detects_turns else _WHISPER_RULES
        check_settings(self.label, self.settings, rules)
        start, eager, end = (self.settings.get(*each) for each in _THRESHOLDS.items())
        if not start > eager > end:
            raise ConfigError(f"Cartesia needs {' > '.join(_THRESHOLDS)}")
        if self.model.startswith("ink-2"):
            self.english_only(instead="ink-whisper")
        if self.detects_turns:
            self.recommended_options = {"turn_detection": "stt"}
            self.commands = STTCommands(close={"type": "close"}, flush=None, silence=(1.0, 1.0))

    def url(self, language: str | None) -> str:
        fixed = {"model": self.model, "encoding": "pcm_s16le", "sample_rate": LISTENING_RATE}
        query = self.extra | self.settings | fixed
        if self.detects_turns:
            return self.account.socket_url("/stt/turns/websocket", query)
        return self.account.socket_url("/stt/websocket", query | {"language": primary(language)})

    def reader(self) -> TranscriptReader:
        return _InkReader() if self.detects_turns else _InkWhisperReader()


class _InkReader(TranscriptReader):
    def __init__(self) -> None:
        self._text, self._eager = "", False

    def read(self, message: Message) -> Iterator[Transcript]:
        kind = message.get("type")
        if kind == "turn.end":
            self._text, self._eager = "", False
            yield Transcript(message["transcript"], end_of_turn=True)
        elif kind in ("turn.start", "turn.update", "turn.eager_end", "turn.resume"):
            self._text = message.get("transcript") or self._text
            if kind != "turn.update":
                self._eager = kind == "turn.eager_end"
            yield Transcript(self._text, False, eager=self._eager)


class _InkWhisperReader(TranscriptReader):
    """A final can stop inside a word, so it is held until a sentence or a flush ends."""

    def __init__(self) -> None:
        self._text = ""
        self._words: list[Word] = []
        self._language: str | None = None
        self._unflushed = False
        self._flushes: deque[float] = deque(maxlen=64)

    def flushed(self, position: float) -> None:
        self._flushes.append(position)

    def wants_flush(self, speaking: bool) -> bool:
        wanted = self._unflushed and not speaking
        self._unflushed = speaking
        return wanted

    def read(self, message: Message) -> Iterator[Transcript]:
        kind = message.get("type")
        self.finished = kind == "done"
        if kind in ("flush_done", "done"):
            final, position = self._release(), self._flushes.popleft() if self._flushes else None
            yield final if final.text else Transcript("", end=position)
        elif kind == "transcript" and message["text"]:
            self._language = message.get("language")
            text = self._text + message["text"]
            words = self._words + [w for entry in message.get("words") or () for w in _words(entry)]
            if message["is_final"]:
                self._text, self._words = text, words
                if ends_sentence(text) and not text[-2:-1].isdigit():
                    yield self._release()
                    return
                self._unflushed = True
            if text.strip():
                yield spanning(Transcript(text, False, language=self._language), words)

    def _release(self) -> Transcript:
        final = spanning(Transcript(self._text, language=self._language), self._words)
        self._text, self._words = "", []
        return final


class CartesiaTTS(ContextTTS):
    service = _SERVICE
    default_model = DEFAULTS["cartesia"]["tts"]
    default_voice = DEFAULTS["cartesia"]["voice"]
    rules: ClassVar[Mapping[str, Rule]] = {
        **VOICE_RULES,
        "sample_rate": frozenset({8000, 16000, 22050, 24000, 44100, 48000}),
        "speed": (0.6, 1.5),
        "volume": (0.5, 2.0),
        "emotion": str,
        "pronunciation_dict_id": str,
    }
    protocol = SocketProtocol(_HEADERS, _fault, context=lambda message: message.get("context_id"))

    def configure(self) -> None:
        super().configure()
        self.takes_bracket_tags = self.model.startswith("sonic-3")

    def url(self, language: str | None) -> str:
        return self.account.socket_url("/tts/websocket")

    def context(self, language: str | None) -> TTSContext:
        settings, rate = dict(self.settings), self.sample_rate
        manner = {
            key: settings.pop(key) for key in ("speed", "volume", "emotion") if key in settings
        }
        request = {
            "model_id": self.model,
            "voice": {"mode": "id", "id": self.voice_for(language)},
            "language": primary(language),
            "generation_config": manner or None,
            "output_format": {"container": "raw", "encoding": "pcm_s16le", "sample_rate": rate},
            "add_timestamps": True,
            "use_normalized_timestamps": False,
        }
        given = {key: value for key, value in request.items() if value is not None}
        return _SonicContext(rate, {"max_buffer_delay_ms": 0} | self.extra | settings | given)


class _SonicContext(TTSContext):
    def __init__(self, sample_rate: int, request: Message) -> None:
        super().__init__(sample_rate)
        self._request = request | {"context_id": self.id}
        self._shift = 0.0
        self._last = Word("", 0.0, 0.0)

    def say(self, text: str) -> Iterable[Outgoing]:
        return [self._request | {"transcript": text, "continue": True}]

    def finish(self) -> Iterable[Outgoing]:
        return [self._request | {"transcript": "", "continue": False}]

    def cancel(self) -> Iterable[Outgoing]:
        return [{"context_id": self.id, "cancel": True}]

    def is_last(self, message: Message) -> bool:
        return message.get("type") in ("done", "error")

    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        if message.get("type") == "chunk":
            yield self.audio.push(base64.b64decode(message["data"]))
        elif message.get("type") == "timestamps" and message.get("word_timestamps"):
            words = _words(message["word_timestamps"])
            # It is unconfirmed that times run on through a context, so allow for a fresh start.
            if words and words[0].start < self._last.start:
                self._shift += self._last.end
            for word in words:
                self._last = word
                yield Word(word.text, word.start + self._shift, word.end + self._shift)
