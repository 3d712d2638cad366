"""OpenAI's speech-to-speech models, with the session's supervisor in charge of every turn."""

import copy
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from types import MappingProxyType
from typing import ClassVar, Self

import trio
from trio.abc import ReceiveChannel, SendChannel

from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame, Flush, InputEnabled
from trio_agent.actors.messages.chat import ChatMessage, LLMChunk, LLMRequest
from trio_agent.actors.messages.transcripts import Transcript, Word
from trio_agent.actors.ports import RealtimeModel, SentenceTTS, STTInput

from ..hosted.connection import Message
from ..hosted.provider import Rule
from ._realtime_line import Line, open_line, output_audio, pcm_format, stream_response
from ._realtime_link import Link
from ._realtime_turns import WAIT_TO_HEAR_AGAIN, Turns
from ._service import OpenAIProvider, answer_in, function_of, language_hint

_VAD_SETTINGS = ("threshold", "prefix_padding_ms", "silence_duration_ms")


class OpenAIRealtime(OpenAIProvider, RealtimeModel, SentenceTTS):
    """Hears, thinks and speaks, in place of an STT, an LLM and a TTS."""

    # An early reply would be billed, and the model does not wait for the words anyway.
    recommended_options = MappingProxyType(
        {"turn_detection": "realtime", "preemptive_generation.enabled": False}
    )
    _default_model = "gpt-realtime-2.1"
    _rules: ClassVar[Mapping[str, Rule]] = {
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
    _line: Line | None = None

    def _configure(self) -> None:
        clash = [name for name in _VAD_SETTINGS if name in self._settings]
        if clash and "eagerness" in self._settings:
            raise ConfigError(f"OpenAI: eagerness picks the semantic VAD, which has no {clash[0]}")
        if taken := self._extra.keys() & {"audio", "instructions", "tools", "output_modalities"}:
            raise ConfigError(f"OpenAI: extra cannot hold {min(taken)!r}, which the session sets")

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        opened, session = copy.copy(self), self._session(self.language)
        async with open_line(self._account, self.model, session, self._liveness) as opened._line:
            yield opened

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        line, language = self._opened(self._line), language or self.language
        link, reports = await line.link(), line.turns.reports
        link.update(self._session(language))
        link.input.begin(None if language == "auto" else language)
        fed = trio.Event()
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._feed, audio, link, line.turns, fed)
            while reports or not fed.is_set():
                await link.until(lambda: reports or fed.is_set())
                if reports:
                    await transcripts.send(reports[0])
                    reports.popleft()
        if link.failure is not None and line.turns.awaiting_words:
            raise link.failure

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        line = self._opened(self._line)
        link = await line.link()
        await _wait_until_heard(link, line.turns, request)
        await link.wait_for_the_floor()
        items, rules = list(request.items), []
        if items and isinstance(first := items[0], ChatMessage) and first.role == "system":
            rules.append(first.text)
            del items[0]
        if (language := request.language or self.language) not in (None, "auto"):
            rules.append(answer_in(str(language)))
        tools = [{"type": "function", **function_of(tool)} for tool in request.tools]
        link.update({"instructions": "\n\n".join(rules), "tools": tools})
        link.send_all(link.conversation.align(items))
        # A response's instructions replace the session's, so those are repeated.
        own = request.instructions and {"instructions": "\n\n".join([*rules, request.instructions])}
        await stream_response(link, own or {}, chunks.send)

    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        await self._opened(self._line).read_aloud(sentence, "", chunks)

    async def truncate(self, item_id: str, heard: float) -> None:
        self._opened(self._line).truncate(item_id, heard)
        await trio.lowlevel.checkpoint()

    async def _feed(
        self, audio: ReceiveChannel[STTInput], link: Link, turns: Turns, fed: trio.Event
    ) -> None:
        async for item in audio:
            if isinstance(item, AudioFrame):
                link.input.send(item)
            elif isinstance(item, Flush):
                finals = turns.finals
                await self._flush(link)
                if turns.finals == finals and not (turns.awaiting_words or link.failure):
                    turns.reports.append(Transcript(""))
            elif item == InputEnabled(False):
                link.input.pad()
            turns.give_up(trio.current_time())
            if turns.reports:
                link.notify()
        await self._flush(link)
        with trio.move_on_after(self._liveness):
            await link.until(lambda: not turns.awaiting_words or link.failure)
        fed.set()
        link.notify()

    async def _flush(self, link: Link) -> None:
        """The answer to an empty update shows that the server has heard all that came before."""
        link.input.pad()
        link.update({}, always=True)
        with trio.move_on_after(self._liveness):
            await link.until(lambda: link.unconfirmed_updates <= 0 or link.failure)

    def _session(self, language: str | None) -> Message:
        settings = self._settings
        model = settings.get("transcription_model", "gpt-transcribe")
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
        return session | self._extra


async def _wait_until_heard(link: Link, turns: Turns, request: LLMRequest) -> None:
    """A turn with no words yet exists only as audio, which a new server must first hear again."""
    wordless = {
        item.id for item in request.items if isinstance(item, ChatMessage) and not item.text
    }
    needed = [turn for turn in turns.awaiting_words if turn.id in wordless]
    with trio.move_on_after(WAIT_TO_HEAR_AGAIN):
        await link.until(lambda: all(turn.stored or turn.text is not None for turn in needed))
