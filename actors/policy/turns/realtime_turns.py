"""Turns that a speech-to-speech model ends itself. Their transcripts come late, in any order."""

from collections import deque

from attrs import define, field

from ...messages.transcripts import Transcript
from ...messages.turns import TurnCommitted, TurnTranscribed
from ...text.words import has_words
from ..timers import Timers


@define
class _Item:
    id: str
    start: float
    end: float | None = None
    text: str | None = None


@define
class RealtimeTurns:
    _open: deque[_Item] = field(factory=deque)
    _untranscribed: deque[str] = field(factory=lambda: deque(maxlen=64))

    def __bool__(self) -> bool:
        return bool(self._open)

    def note(self, item_id: str, transcript: Transcript, now: float) -> TurnTranscribed | None:
        if item_id in self._untranscribed:
            return (
                TurnTranscribed(item_id, transcript.text.strip()) if transcript.is_final else None
            )
        item = next((each for each in self._open if each.id == item_id), None)
        if item is None:
            item = _Item(item_id, now if transcript.start is None else transcript.start)
            self._open.append(item)
        if item.end is None and (transcript.end_of_turn or transcript.is_final):
            item.end = now if transcript.end is None else transcript.end
        if transcript.is_final:
            item.text = transcript.text.strip() if has_words(transcript.text) else ""
        return None

    def take_ready(
        self, timers: Timers, *, needs_words: bool, patience: float, stuck_after: float
    ) -> list[TurnCommitted | None]:
        """The turns to commit now, in the order they were spoken. None is one with no words."""
        ready: list[TurnCommitted | None] = []
        while self._open:
            item = self._open[0]
            overtaken = any(each.text for each in self._open)
            if item.end is None:
                # Its end was lost with a connection, or will never come.
                if len(self._open) == 1 and not timers.due(item.start + stuck_after):
                    break
                item.text = ""
            elif item.text is None:
                if needs_words and not overtaken and not timers.due(item.end + patience):
                    break
                self._untranscribed.append(item.id)
            self._open.popleft()
            turn = TurnCommitted(item.id, item.text or "", "voice", item.start, item.end)
            ready.append(None if item.text == "" else turn)
        return ready
