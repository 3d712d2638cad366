"""The user's open turn, and what is remembered of the one before."""

from enum import Enum, auto

from attrs import define, field

from ...messages.reasons import Reason
from ...messages.transcripts import Transcript, TurnAnswer
from ...messages.turns import FloorView
from ...text.words import has_words, join_text
from ..timers import ROUNDING
from .voice import Voice

TIME_SLACK = 0.3
"""How far an STT's idea of where words begin may differ from the VAD's."""
TAIL_WINDOW = 1.0
"""An untimed transcript this soon after a commit belongs to that turn."""


class Over(Enum):
    """What a turn began over."""

    SILENCE = auto()
    SPEECH = auto()
    PROTECTED_SPEECH = auto()

    @classmethod
    def of(cls, floor: FloorView) -> "Over":
        if floor.protected and floor.phase == "playing":
            return cls.PROTECTED_SPEECH
        return cls.SILENCE if floor.phase == "empty" else cls.SPEECH


@define
class Question:
    """What the turn model was asked. It stands only while the turn's words and end do."""

    id: int
    text: str
    end: float
    answered: bool = False
    answer: TurnAnswer | None = None

    def settle(self, answer: TurnAnswer | None) -> None:
        self.answered, self.answer = True, answer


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

    def add(self, transcript: Transcript, now: float, voice: Voice) -> None:
        text = transcript.text.strip() if has_words(transcript.text) else ""
        if not transcript.is_final:
            self.interim = text or self.interim
            return
        self.finals, self.interim, self.final_at = join_text(self.finals, text), "", now
        if not self and not voice.voiced:
            about_earlier_sound = transcript.end is not None and transcript.end < voice.start
            self.none_found = not about_earlier_sound

    def expect_more(self) -> None:
        self.none_found = False

    def expect_none(self) -> None:
        self.none_found = True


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
    """The VAD heard it, so its times come from there and not from the STT."""
    over: Over
    words: Words = field(factory=Words)
    trigger: Reason | None = None
    stuck: bool = False
    """Sounds without words have kept it open too long, so it no longer waits for silence."""
    stt_ended_at: float | None = None
    question: Question | None = None
    pause: float | None = None
    """A silence to learn from, once the sound after it proves to be words."""

    def sound_began(self, start: float) -> None:
        """A new sound, after one that the VAD had ended."""
        if self.words:
            self.pause = start - self.end
        elif self.words.final_at is None:
            self.pause = None

    def hear_sound(self, *, is_new: bool) -> None:
        # A verdict on a sound that gave no words says nothing about the next sound.
        if is_new and not self.words:
            self.trigger = None
        self.by_vad = True
        self.words.expect_more()

    def sound_stopped(self, voice: Voice, now: float) -> None:
        self.silent_since = now
        # The STT's end of turn stands, unless the user has gone on since.
        if self.stt_ended_at is None or voice.voiced_at > self.stt_ended_at:
            self.end = max(voice.end, self.start)

    def place_words(self, transcript: Transcript, voice: Voice, now: float) -> None:
        """Correct the turn's times by when these words were spoken."""
        start = transcript.start
        if start is not None and not self.words:
            # Noise may have opened the turn before its first words were spoken.
            if start > self.end + TIME_SLACK and not voice.voiced:
                self.start, self.by_vad = start, False
            elif start >= voice.start - TIME_SLACK:
                self.start = max(self.start, voice.start)
        missed_by_vad = start is not None and start > self.end and not voice.is_open
        if not self.by_vad or missed_by_vad:
            self.end = now if transcript.end is None else transcript.end
            self.silent_since = now
        self.stuck = False

    def disregard_noise(self, empty_final: Transcript, voice: Voice) -> None:
        """A sound after the words had none itself, so the delay counts from the words again."""
        start, end = empty_final.start, empty_final.end
        if self.pause is None or start is None or end is None or not self.words.finals:
            return
        if voice.start - TIME_SLACK <= start and end + ROUNDING >= self.end and not voice.is_open:
            self.end, self.pause = voice.start - self.pause, None

    def words_arrived(self, at: float) -> None:
        self.heard_at = at

    def follow_stt(self, transcript: Transcript, voice: Voice, now: float) -> None:
        """Take the STT's word for whether the turn is over."""
        if transcript.end_of_turn:
            self.stt_ended_at = now
            if transcript.end is not None:
                self.end = transcript.end
            elif voice.voiced:
                self.end = now
        elif not transcript.is_final:
            self.stt_ended_at = None

    def take_pause(self) -> float | None:
        pause, self.pause = self.pause, None
        return pause

    def set_trigger(self, reason: Reason | None) -> None:
        self.trigger = reason

    def give_up_on_silence(self, voice: Voice, now: float) -> None:
        if voice.speaking:
            self.silent_since = now
        self.stuck = True

    def forget_interim(self) -> None:
        self.words = Words(self.words.finals)

    @property
    def current_question(self) -> Question | None:
        asked = self.question
        return asked if asked and (asked.text, asked.end) == (self.words.finals, self.end) else None

    def ask(self, question_id: int) -> None:
        self.question = Question(question_id, self.words.finals, self.end)


@define
class LastCommit:
    """Kept so that words which the STT delivers late can join the turn they were spoken in."""

    item_id: str
    at: float
    end: float
    _spoke_since: bool = False
    _tail_open: bool = False
    """An interim was taken for a tail, so its final is one too, however late."""

    def new_speech(self) -> None:
        self._spoke_since = True

    def is_tail(self, transcript: Transcript, voice: Voice, now: float) -> bool:
        if transcript.start is not None and transcript.end is not None:
            began_before_new_sound = voice.start < self.end or transcript.start < self.end
            return transcript.end <= self.at + ROUNDING and began_before_new_sound
        in_time = self._tail_open or now <= self.at + TAIL_WINDOW + ROUNDING
        return in_time and not self._spoke_since

    def note(self, transcript: Transcript, *, is_tail: bool) -> None:
        self._tail_open = is_tail and not transcript.is_final
