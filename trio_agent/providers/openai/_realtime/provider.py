"""OpenAI's speech-to-speech models, with the session's supervisor in charge of every turn."""

import copy
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from types import MappingProxyType
from typing import ClassVar, Self

import trio
from trio.abc import ReceiveChannel, SendChannel

from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.chat import ChatMessage, LLMChunk, LLMRequest
from trio_agent.actors.messages.transcripts import Transcript, Word
from trio_agent.actors.ports import RealtimeModel, SentenceTTS, STTInput

from ...hosted.catalog import DEFAULTS
from ...hosted.connection import Message
from ...hosted.history import answer_in
from ...hosted.provider import Rule
from ...hosted.realtime.listening import report_turns, wait_until_heard
from ...hosted.realtime.session import ServerSessions
from .._service import OpenAIProvider, function_of, language_hint
from .session import OpenAISession, check_voice, open_realtime, output_audio, pcm_format

_VAD_SETTINGS = ("threshold", "prefix_padding_ms", "silence_duration_ms")


class OpenAIRealtime(OpenAIProvider, RealtimeModel, SentenceTTS):
    """Hears, thinks and speaks, in place of an STT, an LLM and a TTS."""

    # An early reply would be billed, and the model does not wait for the words anyway.
    recommended_options = MappingProxyType(
        {"turn_detection": "realtime", "preemptive_generation.enabled": False}
    )
    default_model: str | None = DEFAULTS["openai"]["realtime"]
    takes_ssml = False
    rules: ClassVar[Mapping[str, Rule]] = {
        "voice": str,
        "speed": (0.25, 1.5),
        "transcription_model": str,
        "noise_reduction": frozenset({"near_field", "far_field"}),
        "threshold": (0, 1),
        "prefix_padding_ms": (0, 5000),
        "silence_duration_ms": (0, 10000),
        "eagerness": frozenset({"low", "medium", "high", "auto"}),
        "max_output_tokens": (1, 4096),
        "reasoning_effort": str,
    }
    _sessions: ServerSessions[OpenAISession] | None = None

    def configure(self) -> None:
        check_voice(self.model, self.settings)
        clash = [name for name in _VAD_SETTINGS if name in self.settings]
        if clash and "eagerness" in self.settings:
            raise ConfigError(f"OpenAI: eagerness picks the semantic VAD, which has no {clash[0]}")
        if taken := self.extra.keys() & {"audio", "instructions", "tools", "output_modalities"}:
            raise ConfigError(f"OpenAI: extra cannot hold {min(taken)!r}, which the session sets")

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        opened, settings = copy.copy(self), self._session(self.language)
        async with open_realtime(self.account, self.model, settings, self.liveness) as sessions:
            opened._sessions = sessions
            yield opened

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        session, language = await self._opened(self._sessions).current(), language or self.language
        session.update(self._session(language))
        session.input.begin(None if language == "auto" else language)
        await report_turns(session, audio, transcripts, self.liveness)

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        session = await self._opened(self._sessions).current()
        await wait_until_heard(session, request)
        await session.wait_until_idle()
        items, rules = list(request.items), []
        if items and isinstance(first := items[0], ChatMessage) and first.role == "system":
            rules.append(first.text)
            del items[0]
        if (language := request.language or self.language) not in (None, "auto"):
            rules.append(answer_in(str(language)))
        tools = [{"type": "function", **function_of(tool)} for tool in request.tools]
        session.update({"instructions": "\n\n".join(rules), "tools": tools})
        session.send_all(session.history.align(items))
        # A response's instructions replace the session's, so those are repeated.
        own = request.instructions and {"instructions": "\n\n".join([*rules, request.instructions])}
        choice = {"tool_choice": request.tool_choice} if request.tool_choice != "auto" else {}
        await session.respond((own or {}) | choice, chunks.send)
        if usage := session.take_usage():
            await chunks.send(usage)

    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        session = await self._opened(self._sessions).current()
        await session.read_aloud(sentence, "", chunks)

    async def truncate(self, item_id: str, heard: float) -> None:
        if (session := self._opened(self._sessions).latest) is not None:
            session.truncate(item_id, heard)
        await trio.lowlevel.checkpoint()

    def _session(self, language: str | None) -> Message:
        settings = self.settings
        model = settings.get("transcription_model", DEFAULTS["openai"]["stt"])
        detection = {"type": "semantic_vad" if "eagerness" in settings else "server_vad"}
        detection |= {
            key: settings[key] for key in (*_VAD_SETTINGS, "eagerness") if key in settings
        }
        heard = {
            "format": pcm_format(),
            "transcription": {"model": model, **language_hint(model, language)},
            "turn_detection": {**detection, "create_response": False, "interrupt_response": False},
        }
        if "noise_reduction" in settings:
            heard["noise_reduction"] = {"type": settings["noise_reduction"]}
        session: Message = {"audio": {"input": heard, "output": output_audio(settings)}}
        if "max_output_tokens" in settings:
            session["max_output_tokens"] = settings["max_output_tokens"]
        if "reasoning_effort" in settings:
            session["reasoning"] = {"effort": settings["reasoning_effort"]}
        return session | self.extra
