"""Gemini Live, with the session's supervisor in charge of every turn."""

import copy
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from types import MappingProxyType
from typing import ClassVar, Self

import trio
from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from ....actors.core.channels import open_service_nursery
from ....actors.core.runtime import CallContext
from ....actors.errors import ProviderError
from ....actors.messages.audio import AudioFrame
from ....actors.messages.chat import FunctionCall, FunctionCallOutput, LLMChunk, LLMRequest
from ....actors.messages.transcripts import Transcript, Word
from ....actors.ports import RealtimeModel, SentenceTTS, STTInput
from ...hosted.catalog import DEFAULTS
from ...hosted.connection import Message, SocketProtocol, open_connection
from ...hosted.history import answer_in, history_entries, split_system
from ...hosted.provider import Rule
from ...hosted.realtime.listening import report_turns, wait_until_heard
from ...hosted.realtime.session import READ_ALOUD, ServerSessions, open_sessions
from ...hosted.realtime.turns import ServerTurns
from .._service import GENERATION_RULES, GoogleProvider, response_of, text_content
from . import history
from .replies import LiveReply
from .schema import declaration_of
from .session import LiveSession, Resumption
from .user_audio import RecentAudio

_PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
_SIGN_OF_LIFE_EVERY = 0.5
_PLAYBACK_SLACK = 1.0


def _close_status(code: int, reason: str) -> int | None:
    if "quota" in reason.lower():
        return 429
    # Code 1008 also ends a connection that has had its time.
    is_refusal = code == 1007 or (code == 1008 and "goaway" not in reason.lower().replace(" ", ""))
    return (401 if "api key" in reason.lower() else 400) if is_refusal else None


_PROTOCOL = SocketProtocol(close_status=_close_status)


class GoogleRealtime(GoogleProvider, RealtimeModel, SentenceTTS):
    """Hears, thinks and speaks, in place of an STT, an LLM and a TTS."""

    recommended_options = MappingProxyType(
        {"turn_detection": "realtime", "preemptive_generation.enabled": False}
    )
    needs_vad = True
    takes_ssml = False
    default_model = DEFAULTS["google"]["realtime"]
    rules: ClassVar[Mapping[str, Rule]] = {**GENERATION_RULES, "voice": str}
    _sessions: ServerSessions[LiveSession] | None = None
    _resumption: Resumption

    def configure(self) -> None:
        self.model = self.model.removeprefix("models/")
        voice = {"voiceName": self.settings.get("voice", DEFAULTS["google"]["voice"])}
        self._config = self._generation_config() | {
            "responseModalities": ["AUDIO"],
            "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": voice}},
        }

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        opened, url = copy.copy(self), self.account.socket_url(_PATH)
        opened._resumption = Resumption(self._setup_for(LLMRequest(())))
        start = partial(LiveSession, self.account, opened._resumption, self.liveness)
        async with open_sessions(self.account, url, _PROTOCOL, self.liveness, start) as sessions:
            opened._sessions = sessions
            yield opened

    async def prefill(self, request: LLMRequest) -> None:
        """A connection's instructions and tools are fixed, so they must come before any audio."""
        latest = self._opened(self._sessions).latest
        if latest is None or (
            self._setup_for(request) != self._resumption.setup and latest.is_quiet
        ):
            seed = history.text_history(request).seed
            said = [
                i
                for i, item in enumerate(request.items)
                if getattr(item, "role", "") == "assistant"
            ]
            self._begin_anew(
                request, seed, history.inputs_of(request.items[: max(said, default=0)])
            )
        await trio.lowlevel.checkpoint()

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        sessions = self._opened(self._sessions)
        session = await sessions.current()
        self._resumption.audio = RecentAudio()
        if session.input.awaits_words:
            # That audio now comes again, and its words so far could not be told from the new ones.
            session.replace()
            session = await sessions.current()
        session.turns.rewind(trio.current_time())
        while True:
            try:
                return await report_turns(session, audio, transcripts, self.liveness)
            except ProviderError:
                if not session.replaced:
                    raise
            session = await sessions.current()

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        if request.tool_choice == "required":
            asked = f"{request.instructions or ''} Answer by calling a tool.".strip()
            request = evolve(request, instructions=asked)
        session = await self._opened(self._sessions).current()
        await wait_until_heard(session, request)
        if (reply := self._continue(session, request)) is None:
            session, reply = await self._start_over(session, request)
        known, session.known = session.known, history.words_by_id(history.inputs_of(request.items))
        session.heard.clear()
        try:
            await _relay(session, reply, chunks)
        except ProviderError:
            session.known = known
            raise
        if usage := session.take_usage():
            await chunks.send(usage)

    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        """On a connection of its own, since anything sent on the call's would be a user's turn."""
        url, setup = self.account.socket_url(_PATH), Resumption(self._setup([READ_ALOUD], []))
        async with (
            open_connection(self.account, url, _PROTOCOL, self.liveness) as connection,
            open_service_nursery() as nursery,
        ):
            reader = LiveSession(self.account, setup, self.liveness, connection, ServerTurns())
            nursery.start_soon(reader.run)
            reply = reader.ask(sentence)
            while reply.chunks or not (reply.done or reply.generated):
                await reader.until(lambda: reply.chunks or reply.done or reply.generated)
                if reply.chunks and isinstance(chunk := reply.chunks.popleft(), AudioFrame):
                    await chunks.send(chunk)
        if (session := self._opened(self._sessions).latest) is not None:
            session.usage += reader.usage
            if session.is_quiet:
                said = {"turns": [text_content("model", sentence)], "turnComplete": False}
                session.send({"clientContent": said})

    async def truncate(self, item_id: str, heard: float) -> None:
        """The protocol has no way to do this."""

    def _continue(self, session: LiveSession, request: LLMRequest) -> LiveReply | None:
        """The reply to this request, if the server's history can be brought in line with it."""
        inputs, replies = history.inputs_of(request.items), session.replies
        if self._setup_for(request) != self._resumption.setup or history.was_rewritten(
            session.known, history.words_by_id(inputs)
        ):
            return None
        new = [item for item in inputs if item.id not in session.known]
        if any(item.id == turn.id for item in new for turn in session.heard):
            if request.instructions or not history.were_heard(new, session.heard):
                return None
            reply, replies.unclaimed = replies.unclaimed, None
            return reply
        if replies.open_calls:
            return _answer_calls(session, request, new)
        if (
            replies.is_generating
            or session.input.open_turn
            or not history.are_latest(new, request.items)
        ):
            return None
        return session.ask(history.as_text(new, request))

    async def _start_over(
        self, old: LiveSession, request: LLMRequest
    ) -> tuple[LiveSession, LiveReply]:
        await old.until(lambda: not old.turns.awaiting_words)
        text = history.text_history(request, old.turns.all)
        self._begin_anew(request, text.seed, [])
        session = await self._opened(self._sessions).current()
        return session, session.ask(text.prompt)

    def _begin_anew(
        self, request: LLMRequest, seed: list[Message], told: list[history.Input]
    ) -> None:
        resumption = self._resumption
        resumption.setup, resumption.seed = self._setup_for(request), seed
        resumption.handle, resumption.known = None, history.words_by_id(told)
        if (latest := self._opened(self._sessions).latest) is not None:
            latest.replace()

    def _setup_for(self, request: LLMRequest) -> Message:
        rules = split_system(history_entries(evolve(request, instructions=None)))[0]
        if (language := request.language or self.language) not in (None, "auto"):
            rules.append(answer_in(str(language)))
        tools = () if request.tool_choice == "none" else request.tools
        return self._setup(rules, [declaration_of(tool) for tool in tools])

    def _setup(self, rules: list[str], declarations: list[Message]) -> Message:
        setup: Message = {
            "model": f"models/{self.model}",
            "generationConfig": self._config,
            "inputAudioTranscription": {},
            "outputAudioTranscription": {},
            "realtimeInputConfig": {"automaticActivityDetection": {"disabled": True}},
            # Without this, a conversation ends after about 15 minutes.
            "contextWindowCompression": {"slidingWindow": {}},
        }
        if rules:
            setup["systemInstruction"] = {"parts": [{"text": text} for text in rules]}
        if declarations:
            setup["tools"] = [{"functionDeclarations": declarations}]
        return self._with_extra(setup)


def _answer_calls(
    session: LiveSession, request: LLMRequest, new: list[history.Input]
) -> LiveReply | None:
    calls = session.replies.open_calls
    results = {i.call_id: i for i in request.items if isinstance(i, FunctionCallOutput)}
    if not calls.keys() <= results.keys() or any(
        getattr(i, "call_id", "") not in calls for i in new
    ):
        return None
    answers = [call | {"response": response_of(results[key])} for key, call in calls.items()]
    if request.instructions:
        answers[-1]["response"]["instruction"] = request.instructions
    session.send({"toolResponse": {"functionResponses": answers}})
    calls.clear()
    return session.replies.expect()


async def _relay(session: LiveSession, reply: LiveReply, chunks: SendChannel[LLMChunk]) -> None:
    produced = False

    async def forward(chunk: LLMChunk) -> None:
        nonlocal produced
        produced = produced or isinstance(chunk, AudioFrame | FunctionCall)
        await chunks.send(chunk)

    async def show_life() -> None:
        """While the server waits for the user, or for as long as the reply takes to play."""
        while True:
            await trio.sleep(_SIGN_OF_LIFE_EVERY)
            played_at = reply.began_at + reply.audio.duration + _PLAYBACK_SLACK
            is_playing = reply.generated and trio.current_time() < played_at
            if is_playing or (reply.superseded and session.turns.awaiting_words):
                await chunks.send("")

    def was_only_noise() -> bool:
        return bool(session.replies.unclaimed) and all(turn.text == "" for turn in session.heard)

    try:
        async with open_service_nursery() as nursery:
            nursery.start_soon(show_life)
            await session.relay(reply, forward)
            while reply.superseded:
                # After words, the session cancels this. After a noise, the next answer serves.
                await session.until(was_only_noise)
                reply, session.replies.unclaimed = session.replies.unclaimed or reply, None
                await session.relay(reply, forward)
    finally:
        reply.cancelled_at = trio.current_time()
    if not produced:
        raise session.account.error("the answer had no speech and no tool call")
