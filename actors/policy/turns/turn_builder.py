"""Builds the user's turn from sounds and transcripts. `TurnTaking` decides what becomes of it."""

import math

from attrs import define, field

from ...messages.audio import SpeechContinued, SpeechEnded, SpeechPaused, SpeechStarted, VADEvent
from ...messages.events import UserTurnDropped
from ...messages.transcripts import Transcript
from ...messages.turns import (
    AskTurnModel,
    Configure,
    FloorView,
    TurnAmended,
    TurnOutput,
    WordsHeard,
)
from ...text.words import has_words
from ..timers import ROUNDING, Timers
from .endpointing import Pace
from .user_turn import LastCommit, Question, UserTurn, Voice

TAIL_WINDOW = 1.0
"""An untimed transcript this soon after a commit belongs to that turn."""
TALKED_THROUGH = 1.0
"""Speech this soon after a commit shows that the commit came too early."""
_TIME_SLACK = 0.3


@define
class Leftover:
    """A turn that ended undecided. Its transcript may still come, until new speech does."""

    turn: UserTurn
    until: float
    cleared: bool = False


@define
class TurnBuilder:
    config: Configure
    _timers: Timers
    _out: list[TurnOutput]
    _id_prefix: str
    floor: FloorView = field(factory=FloorView)
    floor_left_at: float = -1.0
    voice: Voice = field(factory=Voice)
    turn: UserTurn | None = None
    pace: Pace = field(factory=Pace)
    last_commit: LastCommit | None = None
    _leftover: Leftover | None = None
    _count: int = 0
    _questions: int = 0

    def item_id(self, turn: UserTurn | None) -> str:
        """The id that this turn's message will have. With no turn, a new one."""
        if turn is None:
            self._count += 1
        return f"{self._id_prefix}_{self._count if turn is None else turn.id}"

    def hear(self, event: VADEvent) -> None:
        now, voice = self._timers.now, self.voice
        match event:
            case SpeechStarted(start):
                muted = self.turn is not None and self.turn.stuck and not self.turn.words
                self.voice = Voice(start, start, True, True, now, now, muted)
                self._sound_began(start, new_sound=True)
            case SpeechContinued(start):
                voice.voiced, voice.voiced_at = True, now
                self._sound_began(start, new_sound=False)
            case SpeechPaused(end) | SpeechEnded(_, end):
                voice.voiced, voice.end = False, end
                voice.is_open = isinstance(event, SpeechPaused)
                if self.turn is not None and not voice.muted:
                    self.turn.silent_since = now
                    if self.turn.stt_ended_at is None or voice.voiced_at > self.turn.stt_ended_at:
                        self.turn.end = max(end, self.turn.start)

    def _sound_began(self, start: float, *, new_sound: bool) -> None:
        if self.voice.muted:
            return
        self._new_speech()
        turn = self.turn
        if turn is None:
            turn, last = self.open_turn(start, start), self.last_commit
            if last and start - last.at < TALKED_THROUGH and self.floor.phase != "playing":
                turn.pause = start - last.end
        elif new_sound and (turn.words or turn.words.final_at is None):
            turn.pause = start - turn.end if turn.words else None
        if new_sound and not turn.words:
            turn.trigger = None
        turn.by_vad, turn.words.none_found = True, False

    def _new_speech(self) -> None:
        self._leftover = None
        if self.last_commit is not None:
            self.last_commit.spoke_since = True

    def open_turn(self, start: float, end: float) -> UserTurn:
        now, floor = self._timers.now, self.floor
        over = None if floor.phase == "empty" else "speech"
        if floor.protected and floor.phase == "playing":
            over = "protected"
        self._count += 1
        self.turn = UserTurn(self._count, start, end, now, now, now, self.voice.speaking, over)
        return self.turn

    def leave_undecided(self, turn: UserTurn, *, cleared: bool = False) -> None:
        until = self._timers.now + self.config.options.timeouts.stream_idle
        self.turn, self._leftover = None, Leftover(turn, until, cleared)

    def read(self, transcript: Transcript) -> None:
        """Give a transcript to the turn in which it was spoken."""
        if self._belongs_to_cleared_turn(transcript) or self._amends_last_commit(transcript):
            return
        worded = has_words(transcript.text)
        if self.turn is None and not worded and (transcript.is_final or transcript.end_of_turn):
            return
        if worded:
            self.voice.muted = False
        turn = self.turn or self._revive(transcript) or self._open_from(transcript)
        if worded:
            self._note_words(turn, transcript)
        turn.words.add(transcript, self._timers.now)
        if transcript.is_final and not turn.words and not self.voice.voiced:
            about_earlier_sound = transcript.end is not None and transcript.end < self.voice.start
            turn.words.none_found = not about_earlier_sound
        self._note_turn_end(turn, transcript)
        if worded and (transcript.is_final or transcript.eager) and self.has_enough_words(turn):
            length = max(turn.end, self.voice.until(self._timers.now)) - turn.start
            self._out.append(
                WordsHeard(
                    turn.id, self.item_id(turn), turn.words.text, length, transcript.is_final
                )
            )

    def _note_words(self, turn: UserTurn, transcript: Transcript) -> None:
        now, start, voice = self._timers.now, transcript.start, self.voice
        if start is not None and not turn.words:
            # Noise may have opened the turn before its first words were spoken.
            if start > turn.end + _TIME_SLACK and not voice.voiced:
                turn.start, turn.by_vad = start, False
            elif start >= voice.start - _TIME_SLACK:
                turn.start = max(turn.start, voice.start)
        if not turn.by_vad or (start is not None and start > turn.end and not voice.is_open):
            turn.end = now if transcript.end is None else transcript.end
            turn.silent_since = now
        if turn.pause is not None and transcript.is_final and self.floor.phase != "playing":
            self.pace.learn(turn.pause, self.config.options.endpointing)
            turn.pause = None
        turn.heard_at, turn.stuck = now, False

    def _note_turn_end(self, turn: UserTurn, transcript: Transcript) -> None:
        if self.config.options.turn_detection != "stt":
            return
        now = self._timers.now
        if transcript.end_of_turn:
            turn.stt_ended_at = now
            if transcript.end is not None:
                turn.end = transcript.end
            elif self.voice.voiced:
                turn.end = now
        elif not transcript.is_final:
            turn.stt_ended_at = None

    def _open_from(self, transcript: Transcript) -> UserTurn:
        self._new_speech()
        now, voice = self._timers.now, self.voice
        start = voice.start if voice.speaking else now
        return self.open_turn(
            start if transcript.start is None else transcript.start,
            now if transcript.end is None else transcript.end,
        )

    def _current_leftover(self, transcript: Transcript) -> Leftover | None:
        leftover, start = self._leftover, transcript.start
        if leftover is None or self._timers.now > leftover.until:
            return None
        spoken_later = start is not None and start > leftover.turn.end + _TIME_SLACK
        return None if spoken_later else leftover

    def _revive(self, transcript: Transcript) -> UserTurn | None:
        if (leftover := self._current_leftover(transcript)) is None:
            return None
        self.turn, self._leftover = leftover.turn, None
        return self.turn

    def _belongs_to_cleared_turn(self, transcript: Transcript) -> bool:
        leftover = self._current_leftover(transcript)
        if leftover is None or not leftover.cleared:
            return False
        if transcript.is_final:
            self._leftover = leftover if transcript.more else None
            if has_words(transcript.text):
                self._out.append(UserTurnDropped(transcript.text.strip(), "cleared"))
        return True

    def _amends_last_commit(self, transcript: Transcript) -> bool:
        last = self.last_commit
        if last is None or not has_words(transcript.text):
            return False
        if transcript.start is not None and transcript.end is not None:
            began_before_new_sound = self.voice.start < last.end or transcript.start < last.end
            is_tail = transcript.end <= last.at + ROUNDING and began_before_new_sound
        else:
            in_time = last.tail_open or self._timers.now <= last.at + TAIL_WINDOW + ROUNDING
            is_tail = in_time and not last.spoke_since
        last.tail_open = is_tail and not transcript.is_final
        if is_tail and transcript.is_final:
            self._out.append(TurnAmended(last.item_id, transcript.text.strip()))
        return is_tail

    def has_enough_words(self, turn: UserTurn) -> bool:
        options = self.config.options.interruption
        if not options.min_words or turn.over is None:
            return True
        spoken_until = self._timers.now if self.voice.voiced else turn.end
        if turn.opened_at <= self.floor_left_at <= spoken_until + options.backchannel_boundary[1]:
            return True
        return len(self.config.stages.split_words(turn.words.text)) >= options.min_words

    def commit_time(self, turn: UserTurn) -> float:
        options, ended_at = self.config.options, turn.stt_ended_at
        speaking, answer = self.voice.speaking, None
        if options.turn_detection == "stt":
            if ended_at is None:
                # An STT that never ends the turn must not keep its words from an answer.
                return math.inf if speaking else turn.heard_at + options.timeouts.stream_idle
            speaking = speaking and self.voice.voiced_at > ended_at
        elif options.turn_detection == "model" and not self.voice.voiced:
            question = self._question(turn)
            if not question.answered:
                return math.inf
            answer = question.answer
        if speaking:
            return math.inf
        return turn.end + self.pace.delay(turn.words.finals, answer, options.endpointing)

    def _question(self, turn: UserTurn) -> Question:
        question, text = turn.question, turn.words.finals
        if question is None or (question.text, question.end) != (text, turn.end):
            self._questions += 1
            question = turn.question = Question(self._questions, text, turn.end)
            said, pauses = self.floor.agent_said, tuple(self.pace.pauses)
            self._out.append(AskTurnModel(question.id, text, turn.start, turn.end, said, pauses))
        return question
