"""The LLM actor: one speech's text, as sentences."""

from collections.abc import AsyncIterable, Mapping, Sequence
from functools import partial
from typing import Any

import trio
from attrs import asdict, define, field

from .core.attempts import DeadlineMissed, Watchdog, as_fault, run_request
from .core.channels import for_each, receive_until, send_eagerly
from .core.mailbox import Outbox
from .errors import ProviderError
from .messages.audio import AudioFrame, Flush
from .messages.chat import (
    FunctionCall,
    LLMChunk,
    LLMRequest,
    ProviderData,
    ReplyId,
    Usage,
    estimate_usage,
)
from .messages.commands import SupervisorInput
from .messages.events import LLMRequested, MetricsCollected
from .messages.metrics import LLMMetrics
from .messages.speech import (
    Milestone,
    ReplyGenerated,
    ReplyNamed,
    ReplyPart,
    StageFailed,
    StartSpeech,
)
from .ports import LLM
from .text.hidden import HiddenTextFilter
from .text.sentences import SentenceSplitter
from .text.words import has_words

_LONGEST_THOUGHT = 6
"""Signs of life, such as hidden reasoning, put off the deadline to at most this many times over."""
_LONGEST_PREFIX = 1000


async def llm(
    job: StartSpeech, out: trio.MemorySendChannel[ReplyPart], reports: Outbox[SupervisorInput]
) -> None:
    if job.speaks_itself:
        return await _produce(job, out, reports)
    tokens, to_split = trio.open_memory_channel[ReplyPart](256)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_split, job, to_split, out)
        with tokens:
            await _produce(job, tokens, reports)


async def _produce(
    job: StartSpeech, out: trio.MemorySendChannel[ReplyPart], reports: Outbox[SupervisorInput]
) -> None:
    source, timeouts = job.source, job.timeouts
    if isinstance(source, str):
        await send_eagerly(out, source)
    elif not isinstance(source, LLMRequest):
        try:
            await _read_script(source, out, timeouts.stream_idle)
        except Exception as error:
            fault = as_fault(error, retry_crashes=False)
            reports.post(StageFailed("say", str(fault), True, None, job.speech_id))
    elif not job.stages.llm:
        reports.post(StageFailed("llm", "this graph has no LLM", True, None, job.speech_id))
    else:
        attempt = partial(_attempt, job, source, out, reports)
        deadlines = (timeouts.llm_first_token, timeouts.stream_idle)
        await run_request("llm", job.stages.llm, attempt, deadlines, reports, job.speech_id)


async def _read_script(
    script: AsyncIterable[str | Flush], out: trio.MemorySendChannel[ReplyPart], idle: float
) -> None:
    watchdog = Watchdog(idle, idle)

    async def take(part: object) -> None:
        if not isinstance(part, str | Flush):
            raise ProviderError(f"say() needs text, not {type(part).__name__}")
        await watchdog.send(out, part)
        watchdog.restart()
        await trio.lowlevel.checkpoint()

    await watchdog.run(partial(for_each, script, take))


@define
class _Answer(trio.abc.SendChannel[LLMChunk]):
    """One attempt's chunks. Only words, audio and calls are an answer: blank text is not."""

    _job: StartSpeech
    _out: trio.MemorySendChannel[ReplyPart]
    _reports: Outbox[SupervisorInput]
    _watchdog: Watchdog
    _filter: HiddenTextFilter | None
    _began: float = field(factory=trio.current_time)
    _first_at: float | None = None
    _progress_at: float = field(factory=trio.current_time)
    _prefix: str = ""
    """Text before the first word. It is held so that the attempt can still be repeated."""
    _usage: Usage | None = None
    _tokens: list[str] = field(factory=list)
    calls: list[FunctionCall] = field(factory=list)
    provider_data: Mapping[str, Any] = field(factory=dict)

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()

    async def send(self, chunk: LLMChunk) -> None:
        if isinstance(chunk, Usage):
            # With no checkpoint, since a provider that is being cancelled still reports its usage.
            self._usage = chunk
            return
        await trio.lowlevel.checkpoint_if_cancelled()
        if isinstance(chunk, str):
            await self._take_text(chunk)
        elif isinstance(chunk, ProviderData):
            self.provider_data = chunk.data
        elif isinstance(chunk, ReplyId):
            self._reports.post(ReplyNamed(self._job.speech_id, chunk.item_id))
        elif isinstance(chunk, FunctionCall):
            self.calls.append(chunk)
            self._note_progress()
        elif isinstance(chunk, AudioFrame):
            await self._pass_on(chunk)
        elif isinstance(chunk, Flush):
            await self._pass_on_held()
            await self._watchdog.send(self._out, chunk)
        elif chunk is not None:
            raise ProviderError(f"it sent {type(chunk).__name__}, not text", retryable=False)

    async def _take_text(self, token: str) -> None:
        self._tokens.append(token)
        text = self._filter.push(token) if self._filter else token
        if has_words(text):
            return await self._pass_on(text)
        if not self._watchdog.produced:
            self._prefix = (self._prefix + text)[-_LONGEST_PREFIX:]
        elif text:
            await self._watchdog.send(self._out, text)
        if not token or has_words(token):
            longest = _LONGEST_THOUGHT * self._job.timeouts.llm_first_token
            if trio.current_time() - self._progress_at > longest:
                raise DeadlineMissed(f"it thought for over {longest:g} s with no answer")
            self._watchdog.restart()

    def _note_progress(self) -> None:
        self._progress_at = trio.current_time()
        if self._first_at is None:
            self._first_at = self._progress_at
            self._reports.post(Milestone(self._job.speech_id, "first_token"))
        self._watchdog.restart()

    async def _pass_on(self, part: str | AudioFrame) -> None:
        self._watchdog.produced = True
        self._note_progress()
        if self._prefix:
            prefix, self._prefix = self._prefix, ""
            await self._watchdog.send(self._out, prefix)
        await self._watchdog.send(self._out, part)

    async def _pass_on_held(self) -> None:
        rest = self._filter.finish() if self._filter else ""
        if not self._watchdog.produced:
            rest, self._prefix = (self._prefix + rest).strip(), ""
        if rest:
            await self._pass_on(rest)

    async def finish(self) -> None:
        await self._pass_on_held()
        if self._filter and self._filter.hid_something and self._first_at is None:
            raise ProviderError("it gave only reasoning, or a tool call written as text")

    def metrics(
        self, provider: LLM, request: LLMRequest, error: BaseException | None
    ) -> LLMMetrics:
        """A vendor also charges for an attempt that was cancelled or broke off."""
        now, estimate = trio.current_time(), Usage()
        failed = isinstance(error, Exception)
        was_refused = failed and not self._tokens and not self.calls
        if error and not (self._usage or was_refused or self._job.speaks_itself):
            estimate = estimate_usage(request, "".join(self._tokens))
        return LLMMetrics(
            self._job.speech_id,
            provider.label,
            ttft=(now if self._first_at is None else self._first_at) - self._began,
            duration=now - self._began,
            cancelled=error is not None and not failed,
            failed=failed,
            estimated_prompt_tokens=estimate.prompt_tokens,
            estimated_completion_tokens=estimate.completion_tokens,
            **asdict(self._usage or Usage()),
        )


async def _attempt(
    job: StartSpeech,
    request: LLMRequest,
    out: trio.MemorySendChannel[ReplyPart],
    reports: Outbox[SupervisorInput],
    provider: LLM,
    watchdog: Watchdog,
) -> None:
    hides = job.tts_text.filter and not job.speaks_itself
    answer = _Answer(
        job, out, reports, watchdog, HiddenTextFilter(request.tools) if hides else None
    )

    async def generate() -> None:
        await provider.generate(request, answer)
        await answer.finish()

    tools = tuple(sorted(tool.name for tool in request.tools))
    reports.post(LLMRequested(tools, job.preemptive, job.speech_id))
    try:
        await watchdog.run(generate)
    except BaseException as error:
        reports.post(MetricsCollected(answer.metrics(provider, request, error)))
        raise
    reports.post(MetricsCollected(answer.metrics(provider, request, None)))
    if answer.calls or answer.provider_data:
        reports.post(ReplyGenerated(job.speech_id, tuple(answer.calls), answer.provider_data))


async def _split(
    job: StartSpeech,
    tokens: trio.MemoryReceiveChannel[ReplyPart],
    out: trio.MemorySendChannel[ReplyPart],
) -> None:
    splitter = job.stages.sentence_splitter()
    splitter.language = job.stages.language
    while True:
        try:
            token = await _next_token(tokens, splitter)
        except trio.EndOfChannel:
            break
        parts: Sequence[ReplyPart]
        if isinstance(token, Flush):
            parts = [*splitter.finish(), token]
        else:
            parts = splitter.push(token) if isinstance(token, str) else splitter.release()
        for part in parts:
            await send_eagerly(out, part)
    for sentence in splitter.finish():
        await send_eagerly(out, sentence)


async def _next_token(
    tokens: trio.MemoryReceiveChannel[ReplyPart], splitter: SentenceSplitter
) -> ReplyPart | None:
    """None if a sentence that looks finished has waited long enough."""
    try:
        return tokens.receive_nowait()
    except trio.WouldBlock:
        wait = splitter.longest_wait
    return next(iter(await receive_until(tokens, trio.current_time() + wait)), None)
