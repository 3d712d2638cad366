"""The scripted LLM and TTS."""

import itertools
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, Generic, TypeVar

import numpy as np
import trio
from trio.abc import ReceiveChannel, SendChannel

from ...actors.errors import ContextOverflowError, ProviderError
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
from ...actors.text.words import join_text, split_words
from ._base import Scripted, pause
from ._fields import entries
from ._script import Fault, Reply, Speech, matches

_RATE = 24000
_BLANK_EVERY = 0.5
_Entry = TypeVar("_Entry", Reply, Speech)


class _Script(Generic[_Entry]):
    """One call's entries, less those that are used up."""

    def __init__(self, entries: Sequence[_Entry]) -> None:
        self._left: dict[int, _Entry] = {n: e for n, e in enumerate(entries) if e.times != 0}
        self._uses: Counter[int] = Counter()

    def choose(self, text: str) -> _Entry | None:
        for index, entry in self._left.items():
            if matches(entry.on, text):
                self._uses[index] += 1
                if self._uses[index] == entry.times:
                    del self._left[index]
                return entry
        return None


@asynccontextmanager
async def _slow_to_cancel(delay: float) -> AsyncIterator[None]:
    try:
        yield
    except trio.Cancelled:
        with trio.CancelScope(shield=True):
            await pause(delay)
        raise


class ScriptedLLM(Scripted, LLM):
    """Gives the first reply whose `on` matches the newest input, or an empty one."""

    def __init__(self, *, replies: Sequence[Reply | Mapping[str, Any]] = ()) -> None:
        self._replies = entries(Reply, "reply", replies)
        self._rewind()

    def _rewind(self) -> None:
        self._script = _Script(self._replies)
        self._call_numbers = itertools.count(1)

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        _refuse_unanswered_calls(request)
        if (reply := self._script.choose(newest_input(request))) is None:
            return await trio.lowlevel.checkpoint()
        async with _slow_to_cancel(reply.cancel_delay):
            await self._answer(reply, request, chunks)

    async def _answer(
        self, reply: Reply, request: LLMRequest, chunks: SendChannel[LLMChunk]
    ) -> None:
        await pause(reply.ttft)
        while reply.error == "blank":
            await chunks.send(" ")
            await trio.sleep(_BLANK_EVERY)
        await _fail(None if reply.fail_after_text else reply.error)
        segments = [reply.text] if isinstance(reply.text, str) else reply.text
        for index, segment in enumerate(segments):
            if index:
                await chunks.send(Flush())
            await chunks.send(segment)
        await pause(reply.duration - reply.ttft)
        await _fail(reply.error)
        for call in reply.calls if request.tools else ():
            call_id = f"call_{next(self._call_numbers)}"
            await chunks.send(FunctionCall(call["name"], call["arguments"], call_id))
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
    if error == "overflow":
        raise ContextOverflowError("a scripted overflow of the context")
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

    `speeches` set the timing and the faults of particular texts. With `error`, the first `times`
    of the other segments (all, by default) fail after `fail_after` words.
    """

    normalizes_text = True  # A scenario's times count written words.

    def __init__(
        self,
        *,
        ttfb: float = 0.2,
        seconds_per_word: float = 0.5,
        aligned: bool = True,
        speeches: Sequence[Speech | Mapping[str, Any]] = (),
        error: Fault | None = None,
        times: int | None = None,
        fail_after: int = 0,
    ) -> None:
        self._ttfb, self._seconds_per_word, self._aligned = ttfb, seconds_per_word, aligned
        others = Speech(error=error, times=times, fail_after=fail_after)
        self._speeches = (*entries(Speech, "speech", speeches), others)
        self._rewind()

    def _rewind(self) -> None:
        self._script = _Script(self._speeches)

    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        whole = join_text(*[sentence async for sentence in text])
        speech = self._script.choose(whole) or Speech()
        words, length = self._timing(speech, split_words(whole))
        if speech.error:
            words = words[: speech.fail_after]
            length = words[-1].end if words else 0.0
        async with _slow_to_cancel(speech.cancel_delay):
            await chunks.send(SynthesisBegan())
            await pause(self._ttfb if speech.ttfb is None else speech.ttfb)
            for word in words if self._aligned else ():
                await chunks.send(word)
            samples = round(length * _RATE)
            for start in range(0, samples, _RATE):
                tone: Any = _tone()[: samples - start]
                await chunks.send(AudioFrame(tone / 32768 if speech.floats else tone, _RATE))
            await _fail(speech.error)

    def _timing(self, speech: Speech, words: list[str]) -> tuple[list[Word], float]:
        """Words that `word_times` does not cover share the rest of the length."""
        timed = [Word(word, *span) for word, span in zip(words, speech.word_times, strict=False)]
        rest, start = words[len(timed) :], timed[-1].end if timed else 0.0
        usual = start + len(rest) * self._seconds_per_word
        length = usual if speech.duration is None else speech.duration
        step = max(length - start, 0.0) / max(len(rest), 1)
        timed += [Word(w, start + n * step, start + (n + 1) * step) for n, w in enumerate(rest)]
        return timed, length
