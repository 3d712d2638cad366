"""The user's turns as a speech-to-speech server hears them. They outlast any one connection."""

import math
from collections import deque

from attrs import define

from ....actors.messages.transcripts import Transcript

WAIT_TO_HEAR_AGAIN = 5.0
UNTRANSCRIBED = "(unintelligible)"
_WAIT_FOR_WORDS = 15.0
_REMEMBERED = 64
_SAME_START = 1.0


@define(eq=False)
class ServerTurn:
    id: str
    """The first id that a server gave it. The session knows no other."""
    server_id: str | None
    """None while it waits to be heard again."""
    start: float
    end: float | None = None
    stored: bool = False
    """It is in the present connection's conversation, under `server_id`."""
    text: str | None = None
    give_up_at: float = math.inf

    def covers(self, time: float) -> bool:
        return self.start - _SAME_START < time and (self.end is None or time < self.end)


class ServerTurns:
    """Reports each turn's start, end and words once, however often its audio is sent."""

    def __init__(self) -> None:
        self.reports: deque[Transcript] = deque(maxlen=4 * _REMEMBERED)
        """What the session has not been told yet."""
        self.finals = 0
        self.failed: str | None = None
        """Why a transcription failed, until the session has been told."""
        self.all: deque[ServerTurn] = deque(maxlen=_REMEMBERED)

    @property
    def awaiting_words(self) -> list[ServerTurn]:
        return [turn for turn in self.all if turn.text is None]

    def find(self, server_id: str) -> ServerTurn | None:
        return next((turn for turn in self.all if turn.server_id == server_id), None)

    def started(self, server_id: str, start: float) -> None:
        for turn in self.all:
            if turn.server_id is None and turn.covers(start):
                turn.server_id, turn.give_up_at = server_id, math.inf
                return
        self.all.append(ServerTurn(server_id, server_id, start))
        self.reports.append(Transcript("", is_final=False, start=start, item_id=server_id))

    def stopped(self, turn: ServerTurn, end: float, now: float) -> None:
        turn.give_up_at = now + _WAIT_FOR_WORDS
        if turn.end is None:
            turn.end = max(turn.start, end)
            self.reports.append(
                Transcript("", False, turn.start, turn.end, end_of_turn=True, item_id=turn.id)
            )

    def transcribed(self, turn: ServerTurn, text: str, language: str | None = None) -> None:
        if turn.text is None:
            turn.text, self.finals = text, self.finals + 1
            more = bool(self.awaiting_words)
            self.reports.append(
                Transcript(
                    text, True, turn.start, turn.end, language=language, more=more, item_id=turn.id
                )
            )

    def transcription_failed(self, turn: ServerTurn, reason: str) -> None:
        """The model has heard the turn all the same, so it must interrupt and be answered."""
        self.failed = reason
        self.transcribed(turn, UNTRANSCRIBED)

    def give_up(self, now: float) -> None:
        """Close, with no words, the turns that the server has forgotten."""
        for turn in self.awaiting_words:
            if turn.give_up_at <= now:
                self.stopped(turn, turn.start, now)
                self.transcribed(turn, "")

    def lose_server(self) -> None:
        for turn in self.all:
            turn.stored = False

    def rewind(self, now: float) -> None:
        """The session will send again, from the first turn that it has no words for."""
        while self.reports:
            self._take_back(self.reports.pop())
        while self.all and self.all[0].text is not None:
            self.all.popleft()
        for turn in self.all:
            turn.server_id, turn.stored, turn.give_up_at = None, False, now + WAIT_TO_HEAR_AGAIN

    def _take_back(self, report: Transcript) -> None:
        for turn in [turn for turn in self.all if turn.id == report.item_id]:
            if report.is_final:
                turn.text = None
            elif report.end_of_turn:
                turn.end = None
            else:
                turn.server_id = None
                self.all.remove(turn)
