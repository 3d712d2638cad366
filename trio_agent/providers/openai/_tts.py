"""Speech, a sentence at a time."""

import copy
import textwrap
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar, Self

from trio.abc import SendChannel

from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.transcripts import Word
from trio_agent.actors.ports import SentenceTTS

from ..hosted.audio import PCMDecoder
from ..hosted.catalog import DEFAULTS
from ..hosted.http import HTTPProvider, ResponseBody
from ..hosted.provider import Rule, check_settings
from ..hosted.realtime.session import ServerSessions
from ._realtime.session import OpenAISession, check_voice, open_realtime, output_audio
from ._service import RATE, OpenAIProvider, voice_of

_ON_OTHER_SERVERS = "gpt-4o-mini-tts"
"""Compatible servers have the speech endpoint, which OpenAI is closing, and no Realtime API."""
_LONGEST_INPUT = 4096
_OTHER_KINDS = ("text/", "application/json", "audio/mpeg")
_OTHER_HEADS = (b"RIFF", b"OggS", b"fLaC", b"ID3")


class OpenAITTS(OpenAIProvider, HTTPProvider, SentenceTTS):
    """Uses the speech endpoint, or the Realtime API for a model named `gpt-realtime…`."""

    default_model: str | None = DEFAULTS["openai"]["tts"]
    takes_ssml = False
    rules: ClassVar[Mapping[str, Rule]] = {
        "voice": str,
        "speed": (0.25, 4),
        "instructions": str,
        "sample_rate": (8000, 96000),
    }
    _sessions: ServerSessions[OpenAISession] | None = None

    def __init__(self, **settings: Any) -> None:
        self._names_model = settings.get("model") is not None
        super().__init__(**settings)

    def configure(self) -> None:
        if not (self._names_model or self.account.runs_openai):
            self.model = _ON_OTHER_SERVERS
        self.sample_rate = int(self.settings.pop("sample_rate", RATE))
        if self.model.startswith("gpt-realtime"):
            check_settings(
                self.model, {"speed": self.settings.get("speed")}, {"speed": (0.25, 1.5)}
            )
            check_voice(self.model, self.settings)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        if not self.model.startswith("gpt-realtime"):
            async with super().open(call) as opened:
                yield opened
            return
        session = {"audio": {"output": output_audio(self.settings)}, **self.extra}
        opened = copy.copy(self)
        async with open_realtime(self.account, self.model, session, self.liveness) as sessions:
            opened._sessions = sessions
            yield opened

    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        manner = self._manner(language or self.language)
        for text in textwrap.wrap(sentence, _LONGEST_INPUT):
            if self._sessions is not None:
                await (await self._sessions.current()).read_aloud(text, manner, chunks)
                continue
            payload = self._payload(text, manner)
            async with self.client.post("audio/speech", json=payload) as body:
                await self._forward(body, chunks)

    def _manner(self, language: str | None) -> str:
        """The API has no field for the language, but the newer models take directions."""
        takes_hint = language not in (None, "auto") and self.model.startswith("gpt-")
        hint = f"The text's language tag is {language}." if takes_hint else ""
        return f"{self.settings.get('instructions', '')} {hint}".strip()

    def _payload(self, text: str, manner: str) -> dict[str, Any]:
        voice = voice_of(self.settings.get("voice", "alloy"))
        payload = {"model": self.model, **self.settings, "voice": voice}
        if manner:
            payload["instructions"] = manner
        return payload | self.extra | {"input": text, "response_format": "pcm"}

    async def _forward(self, body: ResponseBody, chunks: SendChannel[AudioFrame | Word]) -> None:
        decoder = PCMDecoder(self.sample_rate)
        async for data in body:
            is_first = not decoder.duration
            if is_first and (body.kind.startswith(_OTHER_KINDS) or data.startswith(_OTHER_HEADS)):
                problem = f"raw PCM was asked for, but the server sent {body.kind or 'a file'}"
                raise self.account.error(problem, retryable=False)
            if (frame := decoder.push(data)) is not None:
                await chunks.send(frame)
        if not decoder.duration:
            raise self.account.error("the answer held no audio")
