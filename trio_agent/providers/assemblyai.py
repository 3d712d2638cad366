"""AssemblyAI's streaming recognition, which finds the ends of turns."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from attrs import evolve

from ..actors.messages.audio import LISTENING_RATE
from ..actors.messages.transcripts import Transcript, Word
from ..actors.text.words import join_text
from .hosted.account import Service
from .hosted.catalog import DEFAULTS
from .hosted.connection import Fault, Message, SocketProtocol
from .hosted.provider import Rule, primary
from .hosted.stt import StreamingSTT, STTCommands, TranscriptReader, mean_confidence, spanning

__all__ = ["AssemblyAISTT"]

_ENGLISH, _MULTILINGUAL = "universal-streaming-english", "universal-streaming-multilingual"
_ENGLISH_ONLY = ("universal-streaming", _ENGLISH)
_PRO = ("u3-rt-pro", "universal-3-5-pro", "universal-3-6-pro")
_TIMED = (*_ENGLISH_ONLY, _MULTILINGUAL, *_PRO)
_STATUSES = {1008: 401, 4001: 401, 4002: 402, 4003: 402, 3006: 400, 3009: 429}


def _status(code: int, said: str) -> int | None:
    # Code 1008 stands both for a bad key and for too many sessions.
    return 429 if "too many" in said.lower() else _STATUSES.get(code)


def _fault(message: Message) -> Fault | None:
    if message.get("type", "Error") != "Error" or not message.get("error"):
        return None
    code, said = message.get("error_code") or 0, str(message["error"])
    return _status(code, said) or (401 if "authorized" in said.lower() else 500), said


class AssemblyAISTT(StreamingSTT):
    chunk_duration = 0.06
    detects_turns = True
    recommended_options: Mapping[str, Any] = {"turn_detection": "stt"}
    service = Service(
        "AssemblyAI",
        "wss://streaming.assemblyai.com",
        "ASSEMBLYAI_API_KEY",
        key_prefix="",
        domain="assemblyai.com",
    )
    default_model = DEFAULTS["assemblyai"]["stt"]
    rules: ClassVar[Mapping[str, Rule]] = {
        "keyterms_prompt": list,
        "prompt": str,
        "format_turns": bool,
        "end_of_turn_confidence_threshold": (0, 1),
        "min_turn_silence": (0, 60000),
        "max_turn_silence": (0, 60000),
        "inactivity_timeout": (5, 3600),
    }
    protocol = SocketProtocol({"AssemblyAI-Version": "2025-05-12"}, _fault, _status)
    commands = STTCommands({"type": "Terminate"}, {"type": "ForceEndpoint"}, shortest_chunk=0.05)

    def configure(self) -> None:
        self.timed = self.model in _TIMED
        if self.model in _ENGLISH_ONLY:
            self.english_only(instead=_MULTILINGUAL)
        self.settings = {"format_turns": True} | self.extra | self.settings
        if "inactivity_timeout" in self.settings:
            keep_alive = {"type": "KeepAlive"}
            self.protocol = evolve(self.protocol, keep_alive=keep_alive, keep_alive_interval=3.0)

    def url(self, language: str | None) -> str:
        fixed = {"speech_model": self.model, "encoding": "pcm_s16le", "sample_rate": LISTENING_RATE}
        query = self.settings | fixed
        if self.model == _MULTILINGUAL:
            query.setdefault("language_detection", True)
        elif language is not None and self.model not in _ENGLISH_ONLY:
            query["language_codes"] = [primary(language)]
        lists = {name: json.dumps(v) for name, v in query.items() if isinstance(v, list | tuple)}
        return self.account.socket_url("/v3/ws", query | lists)

    def reader(self) -> TranscriptReader:
        return _AssemblyAIReader(self.settings["format_turns"])


class _AssemblyAIReader(TranscriptReader):
    def __init__(self, formatted: bool) -> None:
        self._formatted = formatted
        self._closed_turn = -1
        self._unformatted: Message | None = None
        """A turn that has ended, and whose formatted copy is still to come."""

    def read(self, message: Message) -> Iterator[Transcript]:
        self.finished = message.get("type") == "Termination"
        if message.get("type") != "Turn" or message["turn_order"] <= self._closed_turn:
            return
        waiting, self._unformatted = self._unformatted, None
        if waiting is not None and waiting["turn_order"] < message["turn_order"]:
            yield self._close(waiting)
        ended = message["end_of_turn"]
        if ended and (message["turn_is_formatted"] or not self._formatted):
            yield self._close(message)
            return
        self._unformatted = message if ended else None
        if (heard := _interim(message)).text:
            yield evolve(heard, eager=bool(ended or message.get("utterance")))

    def _close(self, turn: Message) -> Transcript:
        self._closed_turn = turn["turn_order"]
        heard = _interim(turn)
        return evolve(heard, text=turn["transcript"] or heard.text, is_final=True, end_of_turn=True)


def _interim(turn: Message) -> Transcript:
    entries = turn.get("words") or []
    words = [Word(each["text"], each["start"] / 1000, each["end"] / 1000) for each in entries]
    # Until the turn ends, `transcript` can lack the latest words.
    text = join_text(*(word.text for word in words)) or turn["transcript"]
    heard = Transcript(
        text, False, confidence=mean_confidence(entries), language=turn.get("language_code")
    )
    return spanning(heard, words)
