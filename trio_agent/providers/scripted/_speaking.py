"""The scripted LLM and TTS."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import trio
from trio.abc import ReceiveChannel, SendChannel

from ...actors.errors import ProviderError
from ...actors.messages.audio import AudioFrame, Flush, Samples
from ...actors.messages.chat import (
    STILL_RUNNING,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMChunk,
    LLMRequest,
    Usage,
)
from ...actors.messages.transcripts import Word
from ...actors.ports import LLM, TTS, SynthesisBegan, TTSChunk
from ...actors.text.words import split_words
from ._base import Scripted, pause
from ._script import Reply, entries, matches

_RATE = 24000


class ScriptedLLM(Scripted, LLM):
    """Gives the first reply whose `on` matches the newest input, or an empty one."""

    def __init__(self, *, replies: Sequence[Reply | Mapping[str, Any]] = ()) -> None:
        self._replies = entries(Reply, "reply", replies)
        self._rewind()

    def _rewind(self) -> None:
        self._uses: Counter[int] = Counter()
        self._call_numbers = itertools.count(1)

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        _refuse_unanswered_calls(request)
        if (reply := self._choose(newest_input(request))) is None:
            return await trio.lowlevel.checkpoint()
        try:
            await self._answer(reply, request, chunks)
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await pause(reply.cancel_delay)
            raise

    def _choose(self, newest: str) -> Reply | None:
        for index, reply in enumerate(self._replies):
            if matches(reply.on, newest) and (
                reply.times is None or self._uses[index] < reply.times
            ):
                self._uses[index] += 1
                return reply
        return None

    async def _answer(
        self, reply: Reply, request: LLMRequest, chunks: SendChannel[LLMChunk]
    ) -> None:
        await pause(reply.ttft)
        await _fail(reply.error)
        segments = [reply.text] if isinstance(reply.text, str) else reply.text
        for index, segment in enumerate(segments):
            if index:
                await chunks.send(Flush())
            await chunks.send(segment)
        await pause(reply.duration - reply.ttft)
        for call in reply.calls if request.tools else ():
            call_id = f"call_{next(self._call_numbers)}"
            await chunks.send(FunctionCall(call["name"], call.get("arguments", "{}"), call_id))
        await chunks.send(Usage(len(request.items), sum(len(each.split()) for each in segments)))


def newest_input(request: LLMRequest) -> str:
    if request.instructions:
        return request.instructions
    for item in reversed(request.items):
        if isinstance(item, ChatMessage) and item.role == "user":
            return item.text
        if isinstance(item, FunctionCallOutput) and item.output != STILL_RUNNING:
            return item.output
    return ""


def _refuse_unanswered_calls(request: LLMRequest) -> None:
    calls = [item.call_id for item in request.items if isinstance(item, FunctionCall)]
    outputs = [item.call_id for item in request.items if isinstance(item, FunctionCallOutput)]
    if sorted(calls) != sorted(outputs):
        raise ProviderError("the request has a call without exactly one output", retryable=False)


async def _fail(error: str | None) -> None:
    if error == "stall":
        await trio.sleep_forever()
    if error is not None:
        raise ProviderError("a scripted fault", retryable=error == "retryable")


@cache
def _tone() -> Samples:
    """One second, which is a whole number of cycles."""
    return AudioFrame.from_floats(
        0.25 * np.sin(2 * np.pi * 220 * np.arange(_RATE) / _RATE), _RATE
    ).samples


class ScriptedTTS(Scripted, TTS):
    """Hums. It begins when a segment's text ends, and gives all the audio `ttfb` later.

    With `error`, the first `times` segments (all, by default) fail after `fail_after` words.
    """

    def __init__(
        self,
        *,
        ttfb: float = 0.2,
        seconds_per_word: float = 0.5,
        error: Literal["retryable", "fatal", "stall"] | None = None,
        times: int | None = None,
        fail_after: int = 0,
    ) -> None:
        self._ttfb, self._seconds_per_word = ttfb, seconds_per_word
        self._error, self._times, self._fail_after = error, times, fail_after
        self._rewind()

    def _rewind(self) -> None:
        self._segments = 0

    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        words = [word async for sentence in text for word in split_words(sentence)]
        self._segments += 1
        error = self._error if self._times is None or self._segments <= self._times else None
        await chunks.send(SynthesisBegan())
        await pause(self._ttfb)
        words, step = words[: self._fail_after] if error else words, self._seconds_per_word
        for index, word in enumerate(words):
            await chunks.send(Word(word, index * step, (index + 1) * step))
        length = round(len(words) * step * _RATE)
        for start in range(0, length, _RATE):
            await chunks.send(AudioFrame(_tone()[: length - start], _RATE))
        await _fail(error)
