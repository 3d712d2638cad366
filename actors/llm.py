"""The LLM actor: one speech's text, as sentences."""

import math
from collections.abc import AsyncIterable, Sequence
from functools import partial

import trio
from attrs import define, field

from .core.attempts import Watchdog, as_fault, run_request
from .core.channels import CallbackChannel, for_each, receive_until, send_eagerly
from .core.mailbox import Outbox
from .errors import ProviderError
from .messages.audio import AudioFrame, Flush
from .messages.chat import FunctionCall, LLMChunk, LLMRequest, ReplyId, Usage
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
from .text.sentences import SentenceSplitter

SENTENCE_WAIT = 0.15
"""How long text that looks like a whole sentence waits for the token that would confirm it."""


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
class _Answer:
    began: float
    first_at: float | None = None
    usage: Usage = field(factory=Usage)
    calls: list[FunctionCall] = field(factory=list)


async def _attempt(
    job: StartSpeech,
    request: LLMRequest,
    out: trio.MemorySendChannel[ReplyPart],
    reports: Outbox[SupervisorInput],
    provider: LLM,
    watchdog: Watchdog,
) -> None:
    answer = _Answer(trio.current_time())

    async def take(chunk: LLMChunk) -> None:
        if isinstance(chunk, Usage):
            answer.usage = chunk
        elif isinstance(chunk, ReplyId):
            reports.post(ReplyNamed(job.speech_id, chunk.item_id))
        elif chunk != "" and answer.first_at is None:
            answer.first_at = trio.current_time()
            reports.post(Milestone(job.speech_id, "first_token"))
        if isinstance(chunk, FunctionCall):
            answer.calls.append(chunk)
        elif chunk != "" and isinstance(chunk, str | Flush | AudioFrame):
            watchdog.produced = True
            await watchdog.send(out, chunk)
        watchdog.restart()

    def measure(*, cancelled: bool) -> None:
        now, usage = trio.current_time(), answer.usage
        ttft = (now if answer.first_at is None else answer.first_at) - answer.began
        tokens = (usage.prompt_tokens, usage.completion_tokens)
        metrics = LLMMetrics(
            job.speech_id, provider.label, ttft, now - answer.began, *tokens, cancelled
        )
        reports.post(MetricsCollected(metrics))

    tools = tuple(sorted(tool.name for tool in request.tools))
    reports.post(LLMRequested(tools, job.preemptive, job.speech_id))
    try:
        await watchdog.run(partial(provider.generate, request, CallbackChannel(take)))
    except trio.Cancelled:
        measure(cancelled=True)
        raise
    measure(cancelled=False)
    if answer.calls:
        reports.post(ReplyGenerated(job.speech_id, tuple(answer.calls)))


async def _split(
    job: StartSpeech,
    tokens: trio.MemoryReceiveChannel[ReplyPart],
    out: trio.MemorySendChannel[ReplyPart],
) -> None:
    splitter = job.stages.sentence_splitter()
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
        wait = SENTENCE_WAIT if splitter.looks_finished else math.inf
    return next(iter(await receive_until(tokens, trio.current_time() + wait)), None)
