"""A warm transfer: the caller holds, a colleague is briefed in private, and the two are joined.

The caller stays in their own session until the colleague has accepted. So the music is ours, a
hang-up is noticed at once, and coming back needs nothing of the carrier.
"""

import itertools
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, cast

import numpy as np
import trio

from ..actors.core.channels import open_service_nursery
from ..actors.errors import ConfigError, StopResponse, TaskAborted, TrioAgentError
from ..actors.messages.audio import AudioFrame
from ..actors.messages.chat import ChatMessage
from ..actors.ports import Transport
from ..agent import Agent
from ..chat_context import ChatContext, UserMessage
from ..session._open import open_session
from ..session._session import Session
from ..tasks import AskYesNo, NoAnswer
from ._dialing import (
    RING_TIMEOUT,
    NotAnswered,
    TransferFailed,
    check_number,
    check_ring_timeout,
)

if TYPE_CHECKING:
    from ..session._agents import CallAgents

_QUESTION = "Will you take the call? Say yes or press 1, or say no or press 2."
_BACK = "Thank you for holding."
_BRIEFING_TIMEOUT = 75.0
"""With the default ringing time, this ends a transfer before the default time limit of a tool."""
_PRIVATE_OPTIONS = {
    "voicemail.detect": True,
    "hold_turns": False,
    "keypad_timeout": 0.3,
    "preemptive_generation.enabled": False,
}
_RATE = 8000
_CHORDS = ((262, 330, 392, 523), (220, 262, 330, 440), (175, 262, 349, 440), (196, 294, 392, 494))
logger = logging.getLogger("trio_agent")


async def transfer_warmly(
    session: Session,
    to: str,
    briefing: str,
    *,
    ring_timeout: float = RING_TIMEOUT,
    question: str = _QUESTION,
    back: str = _BACK,
    music: AudioFrame | None = None,
) -> None:
    to, ring_timeout = check_number(to), check_ring_timeout(ring_timeout)
    for name, text in {"briefing": briefing, "question": question}.items():
        if not isinstance(text, str) or not text.strip():
            raise ConfigError(f"a transfer's {name} must be some text, not {text!r}")
    briefer = _Briefer(briefing, question, session.current_agent)
    ringing = session.transport.open_leg(to, ring_timeout=ring_timeout)
    hold = session.say(
        "", audio=_loop(music or _tune()), allow_interruptions=False, add_to_chat_ctx=False
    )
    session.set_input_enabled(False)

    async def watch_caller() -> None:
        await hold
        nursery.cancel_scope.cancel()

    try:
        async with open_service_nursery() as nursery:
            nursery.start_soon(watch_caller)
            async with ringing as leg:
                await _brief_and_join(session, briefer, leg)
        if not briefer.joined:
            raise TransferFailed("caller_left" if hold.reason == "closed" else "failed")
    except NotAnswered as error:
        if error.status == "failed":
            logger.warning("a transfer's call failed: %s", error.detail)
        raise TransferFailed(error.status) from None
    finally:
        if not briefer.joined:
            session.set_input_enabled(True)
            hold.interrupt(force=True)
            if back:
                session.say(back)


async def _brief_and_join(session: Session, briefer: "_Briefer", leg: Transport) -> None:
    async with open_session(
        briefer,
        leg,
        cast("CallAgents", session._agents).graph,
        options=_PRIVATE_OPTIONS,
        userdata=session.userdata,
        runtime=session._parts.call.runtime,
        call_id=f"{session.id}_transfer",
    ) as private:
        with trio.move_on_after(_BRIEFING_TIMEOUT):
            async with open_service_nursery() as nursery:
                nursery.start_soon(briefer.give_up_on_close)
                await briefer.decided.wait()
        if not briefer.accepted:
            failure = briefer.failure()
            private.close(reason="declined", drain=False)
            raise failure
        try:
            # Once begun it must end one way or the other, and joining may itself stop the music.
            with trio.CancelScope(shield=True):
                await session.transport.join(leg)
        except TransferFailed:
            raise
        except TrioAgentError as error:
            logger.warning("a transfer could not be joined: %s", error)
            raise TransferFailed("colleague_left" if private.close_reason else "failed") from None
        briefer.joined = True
        for each in (session, private):
            each.close(reason="transferred", drain=False)


class _Briefer(Agent):
    """Speaks to the colleague. It uses no LLM, so nothing but the briefing can be disclosed."""

    greeting = "A caller is holding for you."
    """Only a call screener hears this."""

    def __init__(self, briefing: str, question: str, agent: Agent) -> None:
        super().__init__(language=agent.language, vad=agent.vad, stt=agent.stt, tts=agent.tts)
        self._briefing, self._question = briefing, question
        self.accepted: bool | None = None
        self.decided = trio.Event()
        self.joined = False

    async def on_enter(self) -> None:
        if self.session.answered_by != "menu":
            # A "hello" or a "yes" over the briefing must neither cut it nor pass for the answer.
            self.session.set_input_enabled(False)
            await self.session.say(self._briefing, allow_interruptions=False)
            self.session.set_input_enabled(True)
            with suppress(NoAnswer, TaskAborted):
                self.accepted = await AskYesNo(self._question)
            self.session.set_input_enabled(False)
        self.decided.set()

    async def on_user_turn_completed(self, turn_ctx: ChatContext, new_message: UserMessage) -> None:
        raise StopResponse

    async def give_up_on_close(self) -> None:
        await self.session.wait_closed()
        self.decided.set()

    def failure(self) -> TransferFailed:
        session = self.session
        if session.answered_by in ("machine", "menu"):
            return TransferFailed("voicemail")
        if self.accepted is None and session.close_reason is not None:
            return TransferFailed("failed" if session.close_reason == "error" else "colleague_left")
        if self.accepted is None:
            return TransferFailed("no_answer")
        turns = [item for item in session.history if isinstance(item, ChatMessage)]
        last = next(item for item in reversed(turns) if item.role == "user")
        was_spoken = "started_speaking_at" in last.metrics
        return TransferFailed("declined", last.text if was_spoken else "")


async def _loop(music: AudioFrame) -> AsyncIterator[AudioFrame]:
    step = music.sample_rate // 2
    for at in itertools.cycle(range(0, len(music.samples), step)):
        await trio.lowlevel.checkpoint()
        yield AudioFrame(music.samples[at : at + step], music.sample_rate)


@cache
def _tune() -> AudioFrame:
    """Four soft broken chords."""
    time = np.arange(_RATE // 2) / _RATE
    shape = 0.12 * np.minimum(time / 0.02, 1) * np.minimum(time[::-1] / 0.05, 1) * np.exp(-2 * time)
    notes = [shape * np.sin(4 * np.pi * pitch * time) for chord in _CHORDS for pitch in chord]
    return AudioFrame.from_floats(np.concatenate(notes), _RATE)
