"""The checks for an LLM, a TTS, a turn model and an overlap detector."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from attrs import evolve

from ...actors.messages.audio import AudioFrame, Flush
from ...actors.messages.chat import (
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
    ProviderData,
    ReplyId,
    ToolSchema,
    Usage,
)
from ...actors.messages.transcripts import (
    OverlapAnswer,
    OverlapQuestion,
    TurnAnswer,
    TurnQuestion,
    Word,
)
from ...actors.ports import LLM, TTS, OverlapDetector, RealtimeModel, SynthesisBegan, TurnModel
from ._harness import CALL_AGE, TimeLimits, Trial, check_provider, hum, require, require_frame

_CLOCK = ToolSchema("get_time", "Tell the time.", {"type": "object", "properties": {}})
_SLACK = 0.25


def _requests() -> list[LLMRequest]:
    system = ChatMessage("system", "Answer in one short sentence.")
    call = FunctionCall(_CLOCK.name)
    # As in a real call, the user spoke between a tool's call and its output.
    history = (
        ChatMessage("assistant", "Hello, how can", interrupted=True),
        ChatMessage("user", "What time is it?"),
        call,
        ChatMessage("user", "Are you still there?"),
        FunctionCallOutput(call.call_id, "It is noon."),
    )
    return [
        LLMRequest((system, ChatMessage("user", "Say hello."))),
        LLMRequest((system, *history), (_CLOCK,), instructions="Be polite."),
    ]


async def check_llm(
    llm: LLM,
    *,
    requests: Sequence[LLMRequest] | None = None,
    timeout: float = 30.0,
    promptly: float = 1.0,
) -> None:
    """It answers each request, with chunks of the right kinds, and calls only offered tools.

    The default requests are a plain one, and one with a cut reply and a late tool output.
    """

    async def use(opened: LLM, trial: Trial) -> None:
        for request in requests or _requests():
            trial.output.clear()
            await opened.prefill(request)
            await opened.generate(request, trial.outbox())
            _check_reply(trial.output, request, isinstance(opened, RealtimeModel))

    await check_provider(llm, LLM, use, TimeLimits(timeout, promptly))


def _check_reply(chunks: Sequence[Any], request: LLMRequest, realtime: bool) -> None:
    kinds = (
        str,
        Flush,
        FunctionCall,
        Usage,
        ProviderData,
        *((ReplyId, AudioFrame) if realtime else ()),
    )
    for chunk in chunks:
        require(isinstance(chunk, kinds), f"this LLM cannot send {chunk!r}")
    calls = [chunk for chunk in chunks if isinstance(chunk, FunctionCall)]
    for call in calls:
        require(call.name in [tool.name for tool in request.tools], f"{call.name} was not offered")
        require(isinstance(call.arguments, str), "a call's arguments must be JSON text")
    require(len({call.call_id for call in calls}) == len(calls), "two calls share a call_id")
    spoke = any(isinstance(chunk, str | AudioFrame) and chunk for chunk in chunks)
    require(spoke or calls, "the reply was empty")


async def check_tts(
    tts: TTS,
    *,
    text: Sequence[str] = ("Hello there.", "How can I help?"),
    language: str | None = None,
    timeout: float = 30.0,
    promptly: float = 1.0,
) -> None:
    """It gives audio at one rate, with any word times in order and inside that audio."""

    async def use(opened: TTS, trial: Trial) -> None:
        await opened.synthesize(trial.inbox(text), trial.outbox(), language)
        require(not trial.to_be_cut, "synthesize returned before its text had ended")
        _check_speech(trial.output)
        silent = Trial()
        await opened.synthesize(silent.inbox([]), silent.outbox(), language)
        spoke = any(isinstance(chunk, AudioFrame | Word) for chunk in silent.output)
        require(not spoke, "it spoke with no text, perhaps what an earlier use left behind")

    await check_provider(tts, TTS, use, TimeLimits(timeout, promptly))


def _check_speech(chunks: Sequence[Any]) -> None:
    for chunk in chunks:
        require(isinstance(chunk, SynthesisBegan | AudioFrame | Word), f"{chunk!r} is no TTSChunk")
    frames = [chunk for chunk in chunks if isinstance(chunk, AudioFrame)]
    for frame in frames:
        require_frame(frame, frames[0].sample_rate)
    length = sum(frame.duration for frame in frames)
    require(length, "there was no audio")
    require(isinstance(chunks[0], SynthesisBegan), "SynthesisBegan must come first")
    words = [chunk for chunk in chunks if isinstance(chunk, Word)]
    for word in words:
        inside = 0 <= word.start <= word.end <= length + _SLACK
        require(inside, f"{word!r} lies outside the {length:.2f} s of audio")
    for before, word in pairwise(words):
        require(before.start <= word.start, f"{word!r} starts before {before!r}")


async def check_turn_model(
    model: TurnModel, *, timeout: float = 30.0, promptly: float = 1.0
) -> None:
    """It gives a probability for a very short turn and for one of full length."""

    async def use(opened: TurnModel, trial: Trial) -> None:
        for length, words in (0.1, "Yes."), (8.0, "I would like a table for"):
            start = CALL_AGE - length
            question = TurnQuestion(evolve(hum(length), start=start), words, start, CALL_AGE)
            answer = await opened.predict(question)
            require(isinstance(answer, TurnAnswer), f"{answer!r} is not a TurnAnswer")
            _require_shares(answer.probability, answer.patience or 0.0)

    await check_provider(model, TurnModel, use, TimeLimits(timeout, promptly))


async def check_overlap_detector(
    detector: OverlapDetector, *, timeout: float = 30.0, promptly: float = 1.0
) -> None:
    """It answers about an overlap with no transcript yet, with no words, and with words."""

    async def use(opened: OverlapDetector, trial: Trial) -> None:
        require(opened.deadline > 0, "deadline must be above 0")
        require(isinstance(opened.is_backchannel("yeah", None), bool), "is_backchannel is a flag")
        for length, words in (0.02, None), (0.6, ""), (3.0, "wait, stop"):
            start, ended = CALL_AGE - length, bool(words)
            audio = evolve(hum(length), start=start)
            answer = await opened.judge(
                OverlapQuestion(audio, start, CALL_AGE, ended, words, ended)
            )
            require(isinstance(answer, OverlapAnswer), f"{answer!r} is not an OverlapAnswer")
            verdict = answer.is_interruption
            require(isinstance(verdict, bool | None), f"{verdict!r} is not True, False or None")
            _require_shares(answer.probability, *answer.probabilities)

    await check_provider(detector, OverlapDetector, use, TimeLimits(timeout, promptly))


def _require_shares(*values: Any) -> None:
    for value in values:
        # Events are written as JSON, which has no place for NumPy's float32.
        holds = isinstance(value, int | float) and 0 <= value <= 1
        require(holds, f"{value!r} is not a plain float from 0 to 1")
