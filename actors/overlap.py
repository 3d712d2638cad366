"""The overlap actor: asks the detector whether a sound over the agent's speech is an interruption.

A detector's faults are never the session's: the plain rules take over.
"""

import logging

import trio
from attrs import define

from .audio.window import Window
from .core.attempts import as_fault
from .core.mailbox import Inbox, Outbox
from .core.runtime import CallContext
from .messages.agents import Stages
from .messages.audio import AudioFrame
from .messages.transcripts import OverlapAnswer, OverlapQuestion
from .messages.turns import AskOverlap, OverlapJudged, OverlapUnjudged
from .ports import OverlapDetector

WINDOW_SECONDS = 3.0
_LEAD_IN = 0.5
_RETRIES = 3
logger = logging.getLogger("trio_agent")


@define
class _Judge:
    _chain: list[OverlapDetector]
    _faults: int = 0

    async def ask(
        self, ask: AskOverlap, question: OverlapQuestion
    ) -> OverlapJudged | OverlapUnjudged:
        while self._chain:
            detector, began = self._chain[0], trio.current_time()
            with trio.move_on_after(detector.deadline):
                if (answer := await self._try(detector, question)) is None:
                    continue
                audio = question.audio if ask.options.interruption.keep_audio else None
                return OverlapJudged(
                    ask.overlap_id, answer, ask.last, trio.current_time() - began, audio
                )
            logger.info("%s missed its deadline; this overlap follows the VAD", detector.label)
            break
        return OverlapUnjudged(ask.overlap_id, for_good=not self._chain)

    async def _try(
        self, detector: OverlapDetector, question: OverlapQuestion
    ) -> OverlapAnswer | None:
        try:
            answer = await detector.judge(question)
        except Exception as error:
            fault = as_fault(error, retry_crashes=True)
        else:
            self._faults = 0
            return answer
        self._faults += 1
        if fault.retryable and self._faults <= _RETRIES:
            await trio.sleep(0.1)
        else:
            logger.info("%s failed for good: %s", detector.label, fault)
            self._chain, self._faults = self._chain[1:], 0
        return None


async def overlap(
    inbox: Inbox,
    audio: trio.MemoryReceiveChannel[AudioFrame],
    answers: Outbox[OverlapJudged | OverlapUnjudged],
    call: CallContext,
) -> None:
    window, stages, judge, since = Window(audio, WINDOW_SECONDS), Stages(), _Judge([]), 0.0
    async for _, message in inbox:
        if isinstance(message, Stages):
            if message.overlap != stages.overlap:
                judge = _Judge(list(message.overlap))
            stages = message
            continue
        if message.first_of_speech:
            since = message.start - _LEAD_IN
        question = _question(message, window.read(since), call.now())
        answers.post(await judge.ask(message, question))


def _question(ask: AskOverlap, audio: AudioFrame, now: float) -> OverlapQuestion:
    heard, options = ask.transcript, ask.options.interruption
    return OverlapQuestion(
        audio=audio,
        start=ask.start,
        now=now,
        ended=ask.last,
        transcript=heard.text if heard else None,
        is_final=bool(heard and heard.is_final),
        confidence=heard.confidence if heard else None,
        agent_said=ask.agent_said,
        language=ask.language,
        threshold=options.threshold,
        min_duration=options.min_overlap_duration,
    )
