"""The gateway's recognition. It fails over between models itself."""

import base64
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar
from weakref import WeakSet

from attrs import evolve

from ...actors.messages.audio import LISTENING_RATE
from ...actors.messages.transcripts import Transcript, Word
from ..hosted.catalog import DEFAULTS
from ..hosted.connection import Connection, Message, SocketProtocol
from ..hosted.provider import Rule, check_settings
from ..hosted.stt import StreamingSTT, STTCommands, TranscriptReader, spanning
from ._gateway import GatewayProvider, fault, read_fallback, session_options, split_model

_WORD_TIMES = frozenset(
    f"{vendor}/{model}"
    for vendor, models in {
        "assemblyai": "universal-streaming universal-streaming-multilingual "
        "u3-rt-pro universal-3-5-pro",
        "cartesia": "ink-whisper",
        "deepgram": "nova-3 nova-3-medical nova-2 nova-2-medical nova-2-conversationalai "
        "nova-2-phonecall flux-general flux-general-en flux-general-multi",
        "elevenlabs": "scribe_v2_realtime",
        "speechmatics": "enhanced standard",
        "xai": "stt-1",
    }.items()
    for model in models.split()
)
_FINALS_END_TURNS = ("assemblyai/", "cartesia/ink-2", "deepgram/flux")
_FINALIZE = {"type": "session.finalize"}


def _input_audio(pcm: bytes) -> Message:
    return {"type": "input_audio", "audio": base64.b64encode(pcm).decode()}


class LiveKitSTT(GatewayProvider, StreamingSTT):
    """It claims only what its model and every fallback can do, since any of them may answer."""

    chunk_duration = 0.05
    default_model = DEFAULTS["livekit"]["stt"]
    rules: ClassVar[Mapping[str, Rule]] = {"fallback": object}
    protocol = SocketProtocol(fault=fault)
    # There is no keep-alive message.
    commands = STTCommands(
        _FINALIZE, _FINALIZE, 0.05, silence=(5.0, 0.05), longest_chunk=0.05, audio=_input_audio
    )

    def configure(self) -> None:
        self._connections: WeakSet[Connection] = WeakSet()
        self.model, language = split_model(self.model)
        self.language = self.language or language
        self._fallback: list[Message] = [
            {"model": split_model(each["model"])[0], "extra": each.get("extra") or {}}
            for each in read_fallback(self.settings.pop("fallback", None), {})
        ]
        self.detects_turns = all(model.startswith(_FINALS_END_TURNS) for model in self._models)
        if self.detects_turns:
            self.recommended_options = {"turn_detection": "stt"}
        self._state_claims()

    @property
    def _models(self) -> list[str]:
        return [self.model, *(each["model"] for each in self._fallback)]

    def _state_claims(self) -> None:
        self.timed = _WORD_TIMES.issuperset(self._models)
        self.needs_vad = any(model.startswith("speechmatics") for model in self._models)
        self.commands = evolve(self.commands, flush_after_speech=self.needs_vad)

    def update_options(
        self, *, model: str | None = None, extra: Mapping[str, Any] | None = None
    ) -> None:
        """Change the model, or its vendor's settings, for every call that uses this object."""
        check_settings("LiveKit", {"model": model, "extra": extra}, {"model": str, "extra": dict})
        needed_vad = self.needs_vad
        self.model, language = split_model((model or self.model).removeprefix("livekit/"))
        self.language, self.extra = language or self.language, self.extra | dict(extra or {})
        self._state_claims()
        changes = {"model": self.model, "extra": self.extra}
        changes |= {"language": language} if language else {}
        for connection in self._connections:
            if self.needs_vad == needed_vad:
                connection.send({"type": "session.update", "settings": changes})
            else:
                connection.fail(self.account.error(f"{self.model} needs a new connection"))

    def url(self, language: str | None) -> str:
        return self._socket_url("stt")

    def begin(self, connection: Connection, language: str | None) -> None:
        self._connections.add(connection)
        settings = {
            "sample_rate": str(LISTENING_RATE),
            "encoding": "pcm_s16le",
            "extra": self.extra,
        }
        create = {"type": "session.create", **session_options(self._fallback)}
        create["settings"] = settings | ({"language": language} if language else {})
        connection.send(create if self.model == "auto" else create | {"model": self.model})

    def reader(self) -> TranscriptReader:
        return _GatewayReader(self)


class _GatewayReader(TranscriptReader):
    def __init__(self, stt: LiveKitSTT) -> None:
        self._stt = stt
        self._flushes: deque[float] = deque(maxlen=64)

    def flushed(self, position: float) -> None:
        self._flushes.append(position)
        self.finished = False

    def read(self, message: Message) -> Iterator[Transcript]:
        kind = message.get("type")
        if kind == "session.finalized" and self._flushes:
            self._flushes.popleft()
            self.finished = not self._flushes
        elif kind == "session.closed":
            self.finished = True
        elif kind in ("interim_transcript", "preflight_transcript", "final_transcript"):
            final = kind == "final_transcript"
            heard = Transcript(
                message.get("transcript") or "",
                final,
                confidence=message.get("confidence"),
                language=message.get("language") or None,
                end_of_turn=final and self._stt.detects_turns,
                eager=kind == "preflight_transcript",
            )
            if final or heard.text.strip():
                # An untimed model's `duration` can be all the audio billed since its last turn.
                yield _with_times(heard, message) if self._stt.timed else heard


def _with_times(heard: Transcript, message: Message) -> Transcript:
    if None not in (message.get("start"), message.get("duration")):
        heard = evolve(heard, start=message["start"], end=message["start"] + message["duration"])
    timed = [w for w in message.get("words") or () if None not in (w.get("start"), w.get("end"))]
    return spanning(heard, [Word(w.get("word", "").strip(), w["start"], w["end"]) for w in timed])
