"""The actor that finds out who answered, and acts on it. It also sits out hold music."""

import logging
import math
from typing import TYPE_CHECKING, cast

import trio
from trio.abc import ReceiveChannel

from ..actors.core.channels import open_service_nursery
from ..actors.errors import describe
from ..actors.messages import events
from ..actors.messages.audio import AudioFrame, SpeechStarted, VADEvent
from ..actors.messages.chat import ChatMessage
from ..actors.messages.transcripts import Transcript
from ..actors.policy.timers import ROUNDING
from ._detector import AnswerDetector, Decision, StartMessage, StopMessage, Verdict
from ._sounds import Music, Sound, SoundDetector

if TYPE_CHECKING:
    from ..session._agents import CallAgents
    from ..session._session import Session

EDGES = ("user_audio", "voice", "transcripts", "events")

_LAST_WORDS = 2.0
"""How long the opening's transcript may take, before its words count as an ordinary turn."""
_JITTER, _LONGEST_STALL = 0.3, 6.0
_DISCARD_MUSIC_EVERY = 1.0
_SCREENED = "A call screener answered. In one sentence, say who you are and why you are calling."
logger = logging.getLogger("trio_agent")


async def detect_answer(inbox: ReceiveChannel[object], session: "Session") -> None:
    async with open_service_nursery() as nursery:
        actor = _Answering(session, nursery)
        nursery.start_soon(actor.keep_time)
        try:
            async for message in inbox:
                actor.take(message)
        finally:
            session.update_options(hold_turns=False)


class _Answering:
    def __init__(self, session: "Session", nursery: trio.Nursery) -> None:
        self._session, self._nursery = session, nursery
        self._runner, self._call = cast("CallAgents", session._agents).current, session._parts.call
        stages = self._runner.stages
        self._detector = AnswerDetector(has_vad=bool(stages.vad), has_stt=bool(stages.stt))
        self._sounds = SoundDetector()
        self._alarm = trio.CancelScope()
        self._response = trio.CancelScope()
        """Around what is being done about the latest decision."""
        self._holds: set[str] = set()
        self._unstored: trio.Event | None = None
        """Stands for speech that is not yet in history, and is set when it gets there."""
        self._discarded_at = self._audio_due = self._caught_up_at = -math.inf
        self._hold("opening", True)

    async def keep_time(self) -> None:
        while True:
            self._alarm = trio.CancelScope()
            self._decide()
            with self._alarm:
                await trio.sleep_forever()

    def take(self, message: object) -> None:
        match message:
            case AudioFrame():
                self._take_audio(message)
            case events.DTMFReceived():
                self._act(self._detector.hear_key(self._call.now()))
            case events.ConversationItemAdded(ChatMessage(role="user") as item):
                self._take_turn(item)
            case Transcript():
                self._hear(message)
            case _ if isinstance(message, VADEvent):
                self._hear(message)

    def _take_audio(self, frame: AudioFrame) -> None:
        now = self._call.now()
        if self._is_stalled(now):
            self._caught_up_at = now + _JITTER  # The VAD has yet to hear what was held up.
            self._alarm.deadline = self._call.deadline(self._caught_up_at)
        self._audio_due = now + frame.duration + _JITTER
        for sound in self._sounds.push(frame):
            self._hear(sound)
        self._discard_music(frame.end)

    def _is_stalled(self, now: float) -> bool:
        return self._audio_due < now < self._audio_due + _LONGEST_STALL - ROUNDING

    def _take_turn(self, item: ChatMessage) -> None:
        if self._unstored is not None:
            self._unstored.set()
            self._unstored = None
        elif "started_speaking_at" not in item.metrics:  # It was typed.
            self._act(self._detector.hear_key(self._call.now()))

    def _hear(self, sound: VADEvent | Transcript | Sound) -> None:
        if isinstance(sound, Music):
            self._hold("music", sound.playing)
        elif self._unstored is None and self._runner.stages.stt and _is_speech(sound):
            self._unstored = trio.Event()
        self._detector.hear(sound, self._call.now())
        self._decide()

    def _discard_music(self, now: float) -> None:
        """Otherwise it would be one endless turn, in which the STT finds words of its own."""
        due = now >= self._discarded_at + _DISCARD_MUSIC_EVERY
        if "music" in self._holds and due and self._sounds.only_music:
            self._discarded_at, self._unstored = now, None
            self._session.clear_user_turn()

    def _hold(self, cause: str, held: bool) -> None:
        before = bool(self._holds)
        self._holds = self._holds | {cause} if held else self._holds - {cause}
        if bool(self._holds) != before:
            self._session.update_options(hold_turns=not before)

    def _decide(self) -> None:
        now = self._call.now()
        if self._is_stalled(now):  # Late audio is not a pause.
            wake_at = self._audio_due + _LONGEST_STALL
        elif now < self._caught_up_at - ROUNDING:
            wake_at = self._caught_up_at
        else:
            self._act(self._detector.decide(now))
            wake_at = self._detector.deadline
        self._alarm.deadline = self._call.deadline(wake_at)

    def _act(self, decisions: list[Decision]) -> None:
        session = self._session
        for decision in decisions:
            if isinstance(decision, Verdict):
                session.answered_by = decision.who
                session._post(events.AnsweredBy(decision.who, decision.reason))
            self._response.cancel()
            self._response = trio.CancelScope()
        if decisions:
            session.start_soon(self._respond, decisions[-1], self._response)

    async def _respond(self, decision: Decision, scope: trio.CancelScope) -> None:
        session = self._session
        message = session.current_agent.voicemail or self._runner.agent.voicemail
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            match decision:
                case Verdict("screening"):
                    await self._answer_screener()
                case Verdict("machine") | StartMessage() | StopMessage():
                    self._hold("opening", True)
                    session.interrupt(force=True)
                    if not message:
                        session.close(reason="voicemail", drain=False)
                    elif isinstance(decision, StartMessage):
                        await self._leave(message)
                case Verdict():
                    await self._begin_conversation()

    async def _leave(self, message: str) -> None:
        speech = self._session.say(message)
        try:
            await speech
        finally:
            speech.interrupt(force=True)
        self._session.close(reason="error" if speech.outcome == "failed" else "voicemail")

    async def _answer_screener(self) -> None:
        if greeting := self._runner.agent.greeting:
            speech = self._session.say(greeting)
        elif self._runner.stages.llm:
            await self._store_opening()
            speech = self._session.generate_reply(instructions=_SCREENED)
        else:
            return
        try:
            await speech
        finally:
            speech.interrupt(force=True)

    async def _begin_conversation(self) -> None:
        session, entered = self._session, trio.Event()
        spoken = _last_reply(session)

        async def open_floor() -> None:
            await self._store_opening()
            self._hold("opening", False)
            await entered.wait()
            # With no greeting, the opening is answered as any turn is.
            last = session.history[-1] if session.history else None
            waits = isinstance(last, ChatMessage) and last.role == "user"
            silent = not session._state.handles and session.agent_state == "listening"
            if waits and silent and spoken is _last_reply(session) and self._runner.stages.llm:
                session.generate_reply()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(open_floor)
            try:
                await self._runner.run_hook("on_enter")
            except Exception as error:
                logger.exception("on_enter failed")
                session._report("on_enter", describe(error))
            entered.set()

    async def _store_opening(self) -> None:
        """Commit it while turns are held, so that it does not cut the greeting that answers it."""
        if (unstored := self._unstored) is not None:
            self._session.commit_user_turn(_LAST_WORDS)
            with trio.move_on_after(_LAST_WORDS + 0.1):
                await unstored.wait()


def _is_speech(sound: object) -> bool:
    return isinstance(sound, SpeechStarted) or (isinstance(sound, Transcript) and bool(sound.text))


def _last_reply(session: "Session") -> object:
    said = (item for item in reversed(session.history) if isinstance(item, ChatMessage))
    return next((item for item in said if item.role == "assistant"), None)
