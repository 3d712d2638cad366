"""One connection to Gemini Live, and what a call carries from one to the next."""

from collections import deque

import trio
from attrs import define, field

from ....actors.core.channels import open_service_nursery
from ....actors.errors import ProviderError
from ....actors.messages.audio import AudioFrame, SpeechEnded, SpeechStarted, VADEvent
from ...hosted.account import Account
from ...hosted.connection import Connection, Message
from ...hosted.realtime.session import ServerSession
from ...hosted.realtime.turns import ServerTurn, ServerTurns
from .._service import read_usage
from .replies import LiveReplies, LiveReply
from .user_audio import LiveInput, RecentAudio

_WAIT_FOR_HANDLE = 1.0
"""The handle that covers a reply comes a little after it."""


@define
class Resumption:
    """Where the next connection begins: from a handle, or else from a seed of text."""

    setup: Message
    seed: list[Message] = field(factory=list)
    known: dict[str, str] = field(factory=dict)
    """The words of each input that its server will have, by item id."""
    handle: str | None = None
    audio: RecentAudio = field(factory=RecentAudio)

    def first_messages(self) -> tuple[Message, list[Message]]:
        resume = {"sessionResumption": {"handle": self.handle} if self.handle else {}}
        if self.handle or not self.seed:
            return {"setup": self.setup | resume}, []
        seeded = {"historyConfig": {"initialHistoryInClientContent": True}}
        history = {"clientContent": {"turns": self.seed, "turnComplete": True}}
        return {"setup": self.setup | resume | seeded}, [history]


class LiveSession(ServerSession):
    def __init__(
        self,
        account: Account,
        resumption: Resumption,
        timeout: float,
        connection: Connection,
        turns: ServerTurns,
    ) -> None:
        super().__init__(connection, account, turns)
        self.known = dict(resumption.known)
        self.heard: deque[ServerTurn] = deque(maxlen=64)
        """The turns since the session last asked for a reply."""
        self.replies = LiveReplies(account)
        self.input = LiveInput(self.send, turns)
        self.replaced = False
        """It was closed on purpose, which is no fault."""
        self._resumption = resumption
        self._ready_by = trio.current_time() + timeout
        self._going_away = False
        self._handle_is_current = True
        self._unsent: list[Message] | None
        setup, self._unsent = resumption.first_messages()
        connection.send(setup)

    @property
    def is_quiet(self) -> bool:
        """Nobody is speaking, and no reply is under way or waiting to be claimed."""
        return self.replies.is_idle and not self.turns.awaiting_words

    def send(self, message: Message) -> None:
        self._handle_is_current = False
        if self._unsent is None:
            self.connection.send(message)
        else:
            self._unsent.append(message)

    def ask(self, text: str) -> LiveReply:
        # With the server's own VAD off, text is a turn only between these two marks.
        for key, value in ("activityStart", {}), ("text", text), ("activityEnd", {}):
            self.send({"realtimeInput": {key: value}})
        return self.replies.expect()

    def replace(self) -> None:
        self.replaced = True
        self.connection.fail(self.account.error("the connection was replaced"))

    def send_audio(self, frame: AudioFrame) -> None:
        self._resumption.audio.add(frame)
        self._send_speech()

    def note_voice(self, event: VADEvent) -> None:
        if isinstance(event, SpeechStarted):
            self._resumption.audio.speech_start = event.start
            self._send_speech()
        elif isinstance(event, SpeechEnded):
            self._end_speech(event.end)

    def end_turn(self) -> None:
        self._end_speech(self._resumption.audio.end)

    async def catch_up(self) -> None:
        await self.until(lambda: not self.turns.awaiting_words or self.failure)

    def _send_speech(self) -> None:
        audio = self._resumption.audio
        if audio.speech_start is not None and self.input.open_turn is None and not self.replaced:
            self.replies.user_began()
            self.input.begin_turn(audio.speech_start)
        self.input.send_audio(audio)

    def _end_speech(self, end: float) -> None:
        self._resumption.audio.speech_start = None
        if (turn := self.input.open_turn) is not None:
            self.input.end_turn(turn, end)
            self.heard.append(turn)
            self.replies.unclaimed = self.replies.expect()
            self.notify()

    def handle(self, event: Message) -> None:
        if self.replaced:
            return
        if "setupComplete" in event:
            self.connection.send_all(self._unsent or ())
            self._unsent = None
        if content := event.get("serverContent"):
            if "inputTranscription" in content:
                self.input.add_words(content["inputTranscription"])
            self.replies.read_content(content)
            if content.get("modelTurn"):
                self.input.answer_began()
        if calls := event.get("toolCall"):
            self.replies.read_calls(calls["functionCalls"])
            self.input.answer_began()
        if withdrawn := event.get("toolCallCancellation"):
            self.replies.withdraw_calls(withdrawn["ids"])
        if counts := event.get("usageMetadata"):
            self.usage += read_usage(counts)
        update = event.get("sessionResumptionUpdate") or {}
        if update.get("resumable") and update.get("newHandle"):
            self._resumption.handle, self._resumption.known = update["newHandle"], dict(self.known)
            self._handle_is_current = not self.replies.is_generating
        self._going_away |= "goAway" in event

    async def run(self) -> None:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._require_setup)
            nursery.start_soon(self._settle_transcripts)
            nursery.start_soon(self._move_when_quiet)
            await super().run()
            if self._unsent is not None and not self.replaced and self._resumption.handle:
                # The handle may be what was refused. Without it, the history goes again as text.
                self._resumption.handle, self._resumption.seed, self._resumption.known = (
                    None,
                    [],
                    {},
                )
                self.failure = ProviderError(str(self.failure))

    async def _require_setup(self) -> None:
        await trio.sleep_until(self._ready_by)
        if self._unsent is not None:
            self.connection.fail(self.account.error("the session's setup was never confirmed"))

    async def _settle_transcripts(self) -> None:
        while self.failure is None:
            due = self.input.settle_at
            with trio.move_on_at(due):
                await self.until(lambda: self.input.settle_at != due or self.failure)  # noqa: B023
            if self.input.settle_at <= trio.current_time():
                self.input.settle()
                self.notify()

    async def _move_when_quiet(self) -> None:
        """After the server's warning, reconnect at the first moment when nothing is under way."""
        while self.failure is None:
            await self.until(lambda: (self._going_away and self.is_quiet) or self.failure)
            with trio.move_on_after(_WAIT_FOR_HANDLE):
                await self.until(lambda: self._handle_is_current or self.failure)
            if self.replaced:
                return
            if self.is_quiet and self.failure is None:
                return self._move()

    def _move(self) -> None:
        # A handle can come before the session has claimed the reply that it covers.
        if self._resumption.handle and self._handle_is_current:
            self._resumption.known = dict(self.known)
        self.replace()
