"""The values that describe the user: their voice, their open turn, and the STT's open work."""

from attrs import define, field

from ...messages.transcripts import Transcript, TurnAnswer
from ...text.words import bare, has_words, join_text, split_words


@define
class Voice:
    """The latest sound that the VAD reported."""

    start: float = 0.0
    end: float = 0.0
    is_open: bool = False
    voiced: bool = False
    """False during the closing silence."""
    voiced_at: float = 0.0
    announced_at: float = 0.0
    muted: bool = False
    """It has gone on so long without words that it counts as silence."""

    @property
    def speaking(self) -> bool:
        return self.is_open and not self.muted

    def until(self, now: float) -> float:
        return now if self.voiced else self.end


@define
class Question:
    """What the turn model was asked. It stands only while the turn's words and end do."""

    id: int
    text: str
    end: float
    answered: bool = False
    answer: TurnAnswer | None = None


@define
class Words:
    finals: str = ""
    interim: str = ""
    final_at: float | None = None
    """When the latest final came, even an empty one."""
    none_found: bool = False
    """The STT has answered for the latest sound, and found no words."""

    @property
    def text(self) -> str:
        return join_text(self.finals, self.interim)

    def __bool__(self) -> bool:
        return bool(self.finals or self.interim)

    def add(self, transcript: Transcript, now: float) -> None:
        text = transcript.text.strip() if has_words(transcript.text) else ""
        if transcript.is_final:
            self.finals, self.interim, self.final_at = join_text(self.finals, text), "", now
        elif text:
            self.interim = text


@define
class UserTurn:
    """One turn, which owns its start, its words and its verdict. Replacing it is the reset."""

    id: int
    start: float
    end: float
    opened_at: float
    heard_at: float
    """When its last words arrived, or it opened."""
    silent_since: float
    by_vad: bool
    over: str | None
    """What it began over: nothing, a `speech`, or a `protected` one that was playing."""
    words: Words = field(factory=Words)
    trigger: str | None = None
    stuck: bool = False
    stt_ended_at: float | None = None
    question: Question | None = None
    pause: float | None = None
    """A silence to learn from, once the sound after it proves to be words."""


@define
class LastCommit:
    item_id: str
    at: float
    end: float
    spoke_since: bool = False
    tail_open: bool = False


@define
class Outstanding:
    """The interim for which a final is owed."""

    interim: Transcript | None = None
    since: float = 0.0
    _promoted: str = ""

    def __bool__(self) -> bool:
        return self.interim is not None

    def note(self, transcript: Transcript, now: float) -> None:
        if transcript.is_final:
            self.interim = Transcript("", is_final=False) if transcript.more else None
        elif transcript.text or self.interim is None:
            self.interim = transcript
        self.since = now

    def promote(self) -> Transcript | None:
        """Give up on the final. Returns the interim that must stand in for it."""
        interim, self.interim = self.interim, None
        if interim is not None and interim.text:
            self._promoted = join_text(self._promoted, interim.text)
            return interim
        return None

    def without_promoted(self, transcript: Transcript) -> tuple[str, int]:
        """The text beyond what a promoted interim gave already, and how many words that skips."""
        if not self._promoted or not transcript.text:
            return transcript.text, 0
        given, words = split_words(self._promoted), split_words(transcript.text)
        if transcript.is_final:
            self._promoted = ""
        if list(map(bare, words[: len(given)])) != list(map(bare, given)):
            return transcript.text, 0
        return join_text(*words[len(given) :]), len(given)
