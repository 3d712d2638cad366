"""Providers that put an agent's `stt_node`, `llm_node` and `tts_node` around the real ones."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Generic, TypeAlias, TypeVar

import trio
from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from ..actors.core.channels import CallbackChannel, for_each, open_service_nursery
from ..actors.errors import TrioAgentError
from ..actors.messages.audio import AudioFrame, Flush
from ..actors.messages.chat import FunctionCall, LLMChunk, LLMRequest, ToolSchema
from ..actors.messages.transcripts import Transcript
from ..actors.ports import LLM, STT, TTS, Provider, STTInput, TTSChunk
from ..chat_context import ChatContext

T = TypeVar("T")
P = TypeVar("P", bound=Provider)

ReplyChunk: TypeAlias = str | Flush | FunctionCall
_Work: TypeAlias = Callable[[SendChannel[Any]], Awaitable[None]]

_default: ContextVar[Callable[..., AsyncIterable[Any]]] = ContextVar("default_node")


def run_default(*arguments: object) -> AsyncIterable[Any]:
    if (start := _default.get(None)) is None:
        raise TrioAgentError("a node's default works only inside that node")
    return start(*arguments)


class _Results(AsyncIterator[Any]):
    """A provider's output for a node to read. Its fault is raised there, where it can be caught."""

    def __init__(self) -> None:
        self.sender, self._receiver = trio.open_memory_channel[Any](16)
        self.error: Exception | None = None

    async def __anext__(self) -> Any:
        try:
            return await self._receiver.receive()
        except trio.EndOfChannel:
            raise self.error or StopAsyncIteration from None


async def _run_node(
    node: Callable[[], Any],
    default: Callable[..., _Work],
    out: SendChannel[Any],
    is_for_node: Callable[[object], bool],
) -> bool:
    """Usage and word times go round the node, not through it. False if the node returned None."""

    async def produce(work: _Work, results: _Results) -> None:
        async def route(item: object) -> None:
            await (results.sender if is_for_node(item) else out).send(item)

        with results.sender:
            try:
                await work(CallbackChannel(route))
            except Exception as error:
                results.error = error

    def start(*arguments: object) -> _Results:
        work, results = default(*arguments), _Results()
        nursery.start_soon(produce, work, results)
        return results

    async with open_service_nursery() as nursery:
        _default.set(start)
        output = node()
        output = await output if inspect.isawaitable(output) else output
        if isinstance(output, AsyncIterable):
            await for_each(output, out.send)
        elif output is not None:
            await out.send(output)
    return output is not None


class _Node(Provider, Generic[P]):
    def __init__(self, node: Callable[..., Any], inner: P | None) -> None:
        self._node, self.behind_node = node, inner
        self.recommended_options = inner.recommended_options if inner else {}

    @property
    def label(self) -> str:
        return self.behind_node.label if self.behind_node else self._node.__name__

    def _provider(self) -> P:
        if self.behind_node is None:
            raise TrioAgentError(
                f"{self._node.__name__} calls its default, but the stage is removed"
            )
        return self.behind_node


class NodeLLM(_Node[LLM], LLM):
    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        def default(chat_ctx: ChatContext, tools: Sequence[ToolSchema]) -> _Work:
            edited = evolve(request, items=tuple(chat_ctx), tools=tuple(tools))
            return lambda out: self._provider().generate(edited, out)

        chat_ctx = ChatContext(request.items)
        has_answered = await _run_node(
            lambda: self._node(chat_ctx, request.tools),
            default,
            chunks,
            lambda chunk: isinstance(chunk, ReplyChunk) and chunk != "",
        )
        if not has_answered:
            await default(chat_ctx, request.tools)(chunks)


async def _fed_from(
    source: AsyncIterable[T],
    channel: tuple[trio.MemorySendChannel[T], trio.MemoryReceiveChannel[T]],
    work: Callable[[ReceiveChannel[T]], Awaitable[None]],
) -> None:
    async def feed() -> None:
        with channel[0]:
            await for_each(source, channel[0].send)

    async with open_service_nursery() as nursery:
        nursery.start_soon(feed)
        await work(channel[1])


class NodeTTS(_Node[TTS], TTS):
    def __init__(self, node: Callable[..., Any], inner: TTS | None) -> None:
        super().__init__(node, inner)
        if inner is not None:
            self.takes_ssml, self.takes_bracket_tags = inner.takes_ssml, inner.takes_bracket_tags
            self.normalizes_text = inner.normalizes_text

    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        def default(edited: AsyncIterable[str]) -> _Work:
            return lambda out: _fed_from(
                edited,
                trio.open_memory_channel[str](0),
                lambda sentences: self._provider().synthesize(sentences, out, language),
            )

        await _run_node(
            lambda: self._node(text), default, chunks, lambda chunk: isinstance(chunk, AudioFrame)
        )


class _Frames(AsyncIterator[AudioFrame]):
    """The audio alone. The VAD's events go straight to the provider, if one is running."""

    def __init__(self, audio: ReceiveChannel[STTInput]) -> None:
        self._audio = audio
        self.provider: trio.MemorySendChannel[STTInput] | None = None

    async def __anext__(self) -> AudioFrame:
        while not isinstance(item := await anext(self._audio), AudioFrame):
            if self.provider is not None:
                with suppress(trio.ClosedResourceError):
                    await self.provider.send(item)
        return item


class NodeSTT(_Node[STT], STT):
    def __init__(self, node: Callable[..., Any], inner: STT | None) -> None:
        super().__init__(node, inner)
        if inner is not None:
            self.chunk_duration, self.timed = inner.chunk_duration, inner.timed
            self.detects_turns, self.needs_vad = inner.detects_turns, inner.needs_vad

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        frames = _Frames(audio)

        def default(edited: AsyncIterable[STTInput]) -> _Work:
            channel = trio.open_memory_channel[STTInput](16)
            frames.provider = channel[0]
            return lambda out: _fed_from(
                edited, channel, lambda heard: self._provider().transcribe(heard, out, language)
            )

        await _run_node(lambda: self._node(frames), default, transcripts, lambda _: True)
