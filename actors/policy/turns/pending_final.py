"""The final transcript that the STT still owes."""

import itertools

from attrs import define, evolve

from ...messages.options import Options
from ...messages.transcripts import Transcript
from ...text.words import bare, join_text, split_words
from ..settings import transcript_wait
from .voice import Voice


@define
class PendingFinal:
    _interim: Transcript | None = None
    """With no text, the STT has only said that it is working on a sound."""
    _since: float = 0.0
    _final_at: float = -1.0
    _stray: Transcript | None = None
    _promoted: str = ""
    """Interim words that stood in for a final, which may yet come and repeat them."""

    def __bool__(self) -> bool:
        return self._interim is not None

    def overdue_at(self, voice: Voice, options: Options) -> float | None:
        if self._interim is None:
            return None
        if self._interim.text:
            return self._since + transcript_wait(options)
        # An STT that works on whole utterances has nothing to say until the sound is over.
        return None if voice.speaking else max(self._since, voice.end) + transcript_wait(options)

    def is_stray(self, transcript: Transcript, voice: Voice, now: float, options: Options) -> bool:
        """Whether these are interim words that no sound and no other transcript bear out."""
        if transcript.is_final or transcript.end_of_turn or not transcript.text:
            return False
        if voice.is_open or self._interim is not None:
            return False
        wait = transcript_wait(options)
        if self._stray and now <= self._since + wait and transcript.text != self._stray.text:
            return False
        if voice.announced_at == 0 and voice.end == 0:
            return True
        if transcript.start is not None:
            return transcript.start > voice.end
        return self._final_at >= voice.end or now > voice.end + wait

    def set_aside(self, stray: Transcript, now: float) -> None:
        self._stray, self._since = stray, now

    def take_in(self, transcript: Transcript, now: float) -> Transcript:
        """Note a transcript, and return it without the words that were promoted already."""
        fresh = self._without_promoted(transcript)
        if transcript.is_final:
            self._final_at, self._stray = now, None
            self._promoted = "" if transcript.text else self._promoted
            self._interim = Transcript("", is_final=False) if transcript.more else None
        elif transcript.end_of_turn:
            return fresh  # It marks a time, and promises nothing.
        elif fresh.text or self._interim is None:
            self._interim = fresh
        self._since = now
        return fresh

    def promote(self) -> Transcript | None:
        """Give up on the final. Returns the interim's words, to stand in for it."""
        interim, self._interim = self._interim, None
        if interim is None or not interim.text:
            return None
        self._promoted = join_text(self._promoted, interim.text)
        return evolve(interim, is_final=True)

    def _without_promoted(self, transcript: Transcript) -> Transcript:
        if not self._promoted:
            return transcript
        given, words = split_words(self._promoted), split_words(transcript.text)
        pairs = zip(map(bare, given), map(bare, words), strict=False)
        count = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        # An interim's last word is often only half heard.
        if not count or count < len(given) - 1:
            return transcript
        return evolve(transcript, text=join_text(*words[count:]), words=transcript.words[count:])
