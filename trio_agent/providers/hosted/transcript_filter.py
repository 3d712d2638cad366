"""Which of a service's transcripts mean something.

Services repeat interims, and send empty finals all through a silence. To the engine an empty
final says "that sound had no words", and makes a paused agent resume, so it must be true.
"""

from attrs import evolve

from ...actors.messages.audio import (
    SpeechContinued,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
    VADEvent,
)
from ...actors.messages.transcripts import Transcript

_SLACK = 0.25
"""How far the VAD and a recogniser may disagree about where a sound ends."""


class TranscriptFilter:
    def __init__(self, language: str | None) -> None:
        self.speaking = False
        self._language = language
        self._interim: Transcript | None = None
        self._promised_more = False
        self._in_turn = False
        self._sound_end: float | None = None
        """Of the VAD's last sound. None while it goes on."""
        self._wordless = False
        """The VAD found a sound, and nothing has been said about it yet."""

    def hear(self, event: VADEvent) -> None:
        match event:
            case SpeechStarted():
                self.speaking, self._wordless, self._sound_end = True, True, None
            case SpeechContinued():
                self._sound_end = None
            case SpeechPaused(end=end):
                self._sound_end = end
            case SpeechEnded(end=end):
                self.speaking, self._sound_end = False, end

    def end_sound(self) -> None:
        """After a flush, the next final covers all that was heard."""
        self.speaking = False
        if self._sound_end is None:
            self._sound_end = 0.0

    def filter(self, heard: Transcript) -> Transcript | None:
        heard = evolve(heard, language=heard.language or self._language)
        if not heard.is_final:
            last, self._interim = self._interim, heard
            repeated = last is not None and (last.text, last.eager) == (heard.text, heard.eager)
            return None if repeated else heard
        if not heard.text and not self._is_news(heard):
            return None
        heard = evolve(heard, more=heard.more and self._sound_outlasts(heard))
        self._interim, self._promised_more = None, heard.more
        self._in_turn = (self._in_turn or bool(heard.text)) and not heard.end_of_turn
        self._wordless = self._wordless and not heard.text and not self._covers_sound(heard)
        return heard

    def settle(self) -> Transcript | None:
        """The stream closed in good order, so its last interim stands."""
        if self._interim is None:
            return self.filter(Transcript("")) if self._promised_more else None
        return self.filter(evolve(self._interim, is_final=True, eager=False))

    def _is_news(self, empty: Transcript) -> bool:
        owed = self._interim is not None or (
            self._promised_more and not self._sound_outlasts(empty)
        )
        ends_turn = empty.end_of_turn and self._in_turn
        return owed or ends_turn or (self._wordless and self._covers_sound(empty))

    def _covers_sound(self, final: Transcript) -> bool:
        if self.speaking or self._sound_end is None or final.end is None:
            return False
        return final.end >= self._sound_end

    def _sound_outlasts(self, final: Transcript) -> bool:
        if self._sound_end is None or final.end is None:
            return self.speaking
        return self._sound_end > final.end + _SLACK
