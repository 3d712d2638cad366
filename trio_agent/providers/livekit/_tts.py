"""The gateway's speech. A socket serves one utterance at a time, and none can be cancelled."""

import base64
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar

from ...actors.messages.audio import AudioFrame
from ...actors.messages.transcripts import Word
from ..hosted.audio import WordJoiner
from ..hosted.catalog import DEFAULTS
from ..hosted.connection import Message, Outgoing, SocketProtocol
from ..hosted.provider import Rule, primary
from ..hosted.tts import VOICE_RULES, ContextTTS, TTSContext
from ._gateway import GatewayProvider, fault, read_fallback, session_options, split_model

_ASK_FOR_TIMES: Mapping[str, Message] = {
    "cartesia": {"add_timestamps": True},
    "elevenlabs": {"sync_alignment": True},
    "inworld": {"timestamp_type": "WORD"},
}
_TAKE_SSML = ("cartesia", "elevenlabs")
_TAKE_BRACKET_TAGS = ("cartesia/sonic-3", "elevenlabs/eleven_v3")


class LiveKitTTS(GatewayProvider, ContextTTS):
    """Word times are asked for where the vendor has them, and estimated elsewhere."""

    default_model = DEFAULTS["livekit"]["tts"]
    waits_for_finish = True
    rules: ClassVar[Mapping[str, Rule]] = {
        **VOICE_RULES,
        "sample_rate": frozenset({8000, 16000, 22050, 24000, 44100, 48000}),
        "fallback": object,
    }

    def configure(self) -> None:
        super().configure()
        self.model, voice = split_model(self.model)
        self.voice, self.extra = self.voice or voice or "", _with_times(self.model, self.extra)
        fallback: list[Message] = []
        for each in read_fallback(self.settings.pop("fallback", None), {"voice": str}):
            model, voice = split_model(each["model"])
            extra = _with_times(model, each.get("extra") or {})
            fallback.append(
                {"model": model, "voice": each.get("voice") or voice or "", "extra": extra}
            )
        models = [self.model, *(each["model"] for each in fallback)]
        self.takes_ssml = all(model.startswith(_TAKE_SSML) for model in models)
        self.takes_bracket_tags = all(model.startswith(_TAKE_BRACKET_TAGS) for model in models)
        create: Message = {"type": "session.create", "sample_rate": str(self.sample_rate)}
        create |= {"encoding": "pcm_s16le", "extra": self.extra, **self._generation(self.language)}
        self.protocol = SocketProtocol(fault=fault, opening=(create | session_options(fallback),))

    def _generation(self, language: str | None) -> Message:
        config = {
            "model": self.model,
            "voice": self.voice_for(language),
            "language": primary(language),
        }
        return {key: value for key, value in config.items() if value}

    def url(self, language: str | None) -> str:
        return self._socket_url("tts")

    def context(self, language: str | None) -> TTSContext:
        request = {"generation_config": self._generation(language), "extra": self.extra}
        return _Utterance(self.sample_rate, request)


def _with_times(model: str, extra: Message) -> Message:
    return _ASK_FOR_TIMES.get(model.partition("/")[0], {}) | extra


class _Utterance(TTSContext):
    def __init__(self, sample_rate: int, request: Message) -> None:
        super().__init__(sample_rate)
        self._request = request
        self._joiner = WordJoiner()

    def say(self, text: str) -> Iterable[Outgoing]:
        return [{"type": "input_transcript", "transcript": text, **self._request}]

    def finish(self) -> Iterable[Outgoing]:
        return [{"type": "session.flush"}]

    def is_last(self, message: Message) -> bool:
        return message.get("type") == "done"

    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        if message.get("type") == "output_audio":
            yield self.audio.push(base64.b64decode(message["audio"]))
        elif message.get("type") == "output_alignment":
            words = message.get("words") or ()
            yield from (
                Word(w["word"].strip(), w["start"], w["end"]) for w in words if w["word"].strip()
            )
            for each in () if words else message.get("chars") or ():
                self._joiner.add(each["char"], each["start"], each["end"])
        yield from self._joiner.take(last=self.is_last(message))
