"""The turn model's actor: answers whether the user has finished."""

import logging

import trio

from .audio.window import Window
from .core.mailbox import Inbox, Outbox
from .errors import describe
from .messages.agents import Stages
from .messages.audio import AudioFrame
from .messages.transcripts import TurnAnswer, TurnQuestion
from .messages.turns import AskTurnModel, TurnAnswered

DEADLINE = 1.0
WINDOW_SECONDS = 8.0
_LEAD_IN = 0.5
logger = logging.getLogger("trio_agent")


async def turn_model(
    inbox: Inbox, audio: trio.MemoryReceiveChannel[AudioFrame], answers: Outbox[TurnAnswered]
) -> None:
    window, stages, scope = Window(audio, WINDOW_SECONDS), Stages(), trio.CancelScope()

    async def answer(ask: AskTurnModel, scope: trio.CancelScope) -> None:
        heard = window.read(ask.start - _LEAD_IN)
        question = TurnQuestion(
            heard, ask.transcript, ask.start, ask.end, ask.agent_said, ask.pauses, ask.language
        )
        result = None
        with scope:
            result = await _first_answer(stages, question)
        answers.post(TurnAnswered(ask.question_id, result))

    async with trio.open_nursery() as nursery:
        async for _, message in inbox:
            if isinstance(message, Stages):
                stages = message
            else:
                # Only the newest question matters.
                scope.cancel()
                scope = trio.CancelScope(relative_deadline=DEADLINE)
                nursery.start_soon(answer, message, scope)


async def _first_answer(stages: Stages, question: TurnQuestion) -> TurnAnswer | None:
    for model in stages.turn_model:
        try:
            return await model.predict(question)
        except Exception as error:
            logger.warning("%s failed: %s", model.label, describe(error))
    return None
