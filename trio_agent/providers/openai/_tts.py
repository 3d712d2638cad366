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
from ..hosted.provider import Rule
from ..hosted.realtime.session import ServerSessions
from ._http import HTTPProvider, ResponseBody
from ._realtime.session import OpenAISession, open_realtime, output_audio
from ._service import RATE, voice_of

_LONGEST_INPUT = 4096
_OTHER_KINDS = ("text/", "application/json", "audio/mpeg")
_OTHER_HEADS = (b"RIFF", b"OggS", b"fLaC", b"ID3")


class OpenAITTS(HTTPProvider, SentenceTTS):
    """Uses the speech endpoint, or the Realtime API for a model named `gpt-realtime…`."""

    _default_model = "gpt-4o-mini-tts"
    _rules: ClassVar[Mapping[str, Rule]] = {
        "voice": str,
        "speed": (0.25, 4),
        "instructions": str,
        "sample_rate": (8000, 96000),
    }
    _sessions: ServerSessions[OpenAISession] | None = None

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        # OpenAI is closing its own speech endpoint.
        if settings.get("model") is None and not self._account.is_users_own:
            self.model = "gpt-realtime-2.1-mini"
        self._sample_rate = int(self._settings.pop("sample_rate", RATE))

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        if not self.model.startswith("gpt-realtime"):
            async with super().open(call) as opened:
                yield opened
            return
        session = {"audio": {"output": output_audio(self._settings)}, **self._extra}
        opened = copy.copy(self)
        async with open_realtime(self._account, self.model, session, self._liveness) as sessions:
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
            async with self._opened(self._client).post("audio/speech", json=payload) as body:
                await self._forward(body, chunks)

    def _manner(self, language: str | None) -> str:
        """The API has no field for the language, but the newer models take directions."""
        takes_hint = language not in (None, "auto") and self.model.startswith("gpt-")
        hint = f"The text's language tag is {language}." if takes_hint else ""
        return f"{self._settings.get('instructions', '')} {hint}".strip()

    def _payload(self, text: str, manner: str) -> dict[str, Any]:
        voice = voice_of(self._settings.get("voice", "alloy"))
        payload = {"model": self.model, **self._settings, "voice": voice}
        if manner:
            payload["instructions"] = manner
        return payload | self._extra | {"input": text, "response_format": "pcm"}

    async def _forward(self, body: ResponseBody, chunks: SendChannel[AudioFrame | Word]) -> None:
        decoder = PCMDecoder(self._sample_rate)
        async for data in body:
            is_first = not decoder.duration
            if is_first and (body.kind.startswith(_OTHER_KINDS) or data.startswith(_OTHER_HEADS)):
                problem = f"raw PCM was asked for, but the server sent {body.kind or 'a file'}"
                raise self._account.error(problem, retryable=False)
            if (frame := decoder.push(data)) is not None:
                await chunks.send(frame)
        if not decoder.duration:
            raise self._account.error("the answer held no audio")
