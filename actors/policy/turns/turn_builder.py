"""Builds the user's turn from sounds and transcripts. `TurnTaking` decides what becomes of it."""

import math

from attrs import define, field, frozen

from ...messages.audio import SpeechContinued, SpeechEnded, SpeechPaused, SpeechStarted, VADEvent
from ...messages.events import UserTurnDropped
from ...messages.reasons import Reason
from ...messages.transcripts import Transcript
from ...messages.turns import (
    AskTurnModel,
    Configure,
    FloorView,
    NoWordsHeard,
    TurnAmended,
    TurnCommitted,
    TurnOutput,
    WordsHeard,
)
from ...text.backchannels import is_backchannel
from ...text.words import has_words
from ..settings import transcript_wait
from ..timers import ROUNDING, Timers
from .endpointing import Pace
from .language import Language
from .user_turn import TIME_SLACK, LastCommit, Over, UserTurn
from .voice import Voice, VoicePhase

TALKED_THROUGH = 1.0
"""Speech this soon after a commit shows that the commit came too early."""
REACTION_TIME = 0.5
"""So does speech this soon into the reply: the user cannot have been answering it."""
SHORTEST_SPEECH = 0.3
"""A shorter sound without words is a click or a breath, not something that was misheard."""


@frozen
class UndecidedTurn:
    """A turn that ended without its transcript, which may still come until new speech does."""

    turn: UserTurn
    until: float
    cleared: bool
    """The application threw it away, so its words are to be dropped when they come."""

    def owns(self, transcript: Transcript, now: float) -> bool:
        start = transcript.start
        spoken_later = start is not None and start > self.turn.end + TIME_SLACK
        return now <= self.until and not spoken_later


@define
class TurnBuilder:
    config: Configure
    _timers: Timers
    _out: list[TurnOutput]
    _id_prefix: str
    language: Language
    floor: FloorView = field(factory=FloorView)
    voice: Voice = field(factory=Voice)
    turn: UserTurn | None = None
    _floor_left_at: float = -1.0
    _pace: Pace = field(factory=Pace)
    _last_commit: LastCommit | None = None
    _undecided: UndecidedTurn | None = None
    _turns: int = 0
    _questions: int = 0

    def configure(self, config: Configure) -> None:
        if config.stages.language != self.language.configured:
            self.language = Language(config.stages.language)
        self.config = config

    def see_floor(self, floor: FloorView) -> None:
        if self.floor.speech_id not in (None, floor.speech_id):
            self._floor_left_at = self._timers.now
        self.floor = floor

    def item_id(self, turn: UserTurn) -> str:
        """The id that this turn's message will have."""
        return f"{self._id_prefix}_{turn.id}"

    def new_item_id(self) -> str:
        """For a message that no spoken turn stands behind."""
        self._turns += 1
        return f"{self._id_prefix}_{self._turns}"

    # Opening and ending a turn.

    def open_turn(self, start: float, end: float, pause: float | None = None) -> UserTurn:
        now, over = self._timers.now, Over.of(self.floor)
        self._turns += 1
        self.turn = UserTurn(
            self._turns, start, end, now, now, now, self.voice.speaking, over, pause=pause
        )
        return self.turn

    def end_turn(self) -> None:
        self.turn = None

    def report_no_words(self, turn: UserTurn) -> None:
        if self.config.stages.stt and turn.end - turn.start + ROUNDING >= SHORTEST_SPEECH:
            self._out.append(NoWordsHeard(turn.id, turn.start, turn.end))

    def drop(self, turn: UserTurn, reason: Reason) -> None:
        self.turn = None
        if turn.words:
            self._out.append(UserTurnDropped(turn.words.text, reason))

    def leave_undecided(self, turn: UserTurn, *, cleared: bool = False) -> None:
        until = self._timers.now + transcript_wait(self.config.options)
        self.turn, self._undecided = None, UndecidedTurn(turn, until, cleared)

    def commit(self, turn: UserTurn) -> TurnCommitted:
        now, voice = self._timers.now, self.voice
        start = max(turn.start, self._last_commit.end if self._last_commit else 0.0)
        cut_short = voice.voiced and voice.speaking and turn.stt_ended_at is None
        end = max(start, now if cut_short else turn.end)
        self.turn, self._last_commit = None, LastCommit(self.item_id(turn), now, end)
        return TurnCommitted(self.item_id(turn), turn.words.text, "voice", start, end)

    # Sounds.

    def hear(self, event: VADEvent) -> None:
        now = self._timers.now
        match event:
            case SpeechStarted(start):
                only_noise = self.turn is not None and self.turn.stuck and not self.turn.words
                self.voice = Voice.started(start, now, ignored=only_noise)
                self._sound_began(start, is_new=True)
            case SpeechContinued(start):
                self.voice.resume(now)
                self._sound_began(start, is_new=False)
            case SpeechPaused(end) | SpeechEnded(_, end):
                over = isinstance(event, SpeechEnded)
                self.voice.fall_quiet(end, VoicePhase.ENDED if over else VoicePhase.PAUSED)
                if self.turn is not None and not self.voice.ignored:
                    self.turn.sound_stopped(self.voice, now)

    def _sound_began(self, start: float, *, is_new: bool) -> None:
        if self.voice.ignored:
            return
        self._new_speech()
        turn = self.turn
        if turn is None:
            turn = self.open_turn(start, start, self._pause_since_commit(start))
        elif is_new:
            turn.sound_began(start)
        turn.hear_sound(is_new=is_new)

    def _pause_since_commit(self, start: float) -> float | None:
        if (last := self._last_commit) is None:
            return None
        pause, floor = start - last.end, self.floor
        over_the_start = floor.phase == "playing" and start - floor.since < REACTION_TIME
        in_reach = pause <= self.config.options.endpointing.max_delay
        return pause if start - last.at < TALKED_THROUGH or (over_the_start and in_reach) else None

    def _new_speech(self) -> None:
        """From here on, a transcript without times cannot belong to an earlier turn."""
        self._undecided = None
        if self._last_commit is not None:
            self._last_commit.new_speech()

    # Transcripts.

    def read(self, transcript: Transcript) -> None:
        """Give a transcript to the turn in which it was spoken."""
        now, worded = self._timers.now, has_words(transcript.text)
        undecided = self._undecided
        if undecided is not None and not undecided.owns(transcript, now):
            undecided = None
        if undecided is not None and undecided.cleared:
            return self._drop_cleared(transcript)
        if worded and (last := self._last_commit) is not None:
            is_tail = last.is_tail(transcript, self.voice, now)
            last.note(transcript, is_tail=is_tail)
            if is_tail:
                return self._amend(last, transcript)
        if self.turn is None and not worded and (transcript.is_final or transcript.end_of_turn):
            return
        if worded:
            self.voice.heed()
        if self.turn is None and undecided is not None:
            self.turn, self._undecided = undecided.turn, None
        self._add(self.turn or self._open_from(transcript), transcript)

    def _drop_cleared(self, transcript: Transcript) -> None:
        if not transcript.is_final:
            return
        if not transcript.more:
            self._undecided = None
        if has_words(transcript.text):
            self._out.append(UserTurnDropped(transcript.text.strip(), Reason.CLEARED))

    def _amend(self, last: LastCommit, transcript: Transcript) -> None:
        if transcript.is_final:
            self._out.append(TurnAmended(last.item_id, transcript.text.strip()))

    def _open_from(self, transcript: Transcript) -> UserTurn:
        self._new_speech()
        now, voice = self._timers.now, self.voice
        start = voice.start if voice.speaking else now
        return self.open_turn(
            start if transcript.start is None else transcript.start,
            now if transcript.end is None else transcript.end,
        )

    def _add(self, turn: UserTurn, transcript: Transcript) -> None:
        now, options, worded = self._timers.now, self.config.options, has_words(transcript.text)
        if worded:
            turn.place_words(transcript, self.voice, now)
            turn.words_arrived(now)
        teaches = worded and transcript.is_final and not self._is_backchannel(turn, transcript)
        if teaches and (pause := turn.take_pause()) is not None:
            self._pace.learn(pause, options.endpointing)
        elif transcript.is_final and not worded:
            turn.disregard_noise(transcript, self.voice)
        turn.words.add(transcript, now, self.voice)
        if options.turn_detection == "stt":
            turn.follow_stt(transcript, self.voice, now)
        if worded and (transcript.is_final or transcript.eager) and self.has_enough_words(turn):
            length = max(turn.end, self.voice.until(now)) - turn.start
            item_id, text = self.item_id(turn), turn.words.text
            self._out.append(WordsHeard(turn.id, item_id, text, length, transcript.is_final))

    def _is_backchannel(self, turn: UserTurn, transcript: Transcript) -> bool:
        over_speech = self.floor.phase in ("playing", "paused") and not turn.words.finals
        return over_speech and is_backchannel(transcript.text, self.language.current)

    # Whether a turn counts, and when it is over.

    def has_enough_words(self, turn: UserTurn) -> bool:
        options = self.config.options.interruption
        if not options.min_words or turn.over is Over.SILENCE:
            return True
        # Words at the very end of a speech answer it, and interrupt nothing.
        spoken_until = self._timers.now if self.voice.voiced else turn.end
        if turn.opened_at <= self._floor_left_at <= spoken_until + options.backchannel_boundary[1]:
            return True
        return len(self.config.stages.split_words(turn.words.text)) >= options.min_words

    def is_discarded(self, turn: UserTurn) -> bool:
        talked_past_it = turn.opened_at <= self._floor_left_at < turn.end
        wanted = self.config.options.interruption.discard_if_protected
        return wanted and turn.over is Over.PROTECTED_SPEECH and not talked_past_it

    @property
    def _asks_model(self) -> bool:
        # The model is asked in the VAD's closing silence, so that its answer is ready at the end.
        return self.config.options.turn_detection == "model" and not self.voice.voiced

    def ask_turn_model(self, turn: UserTurn) -> None:
        """Ask whether the turn is over, unless that was asked about these very words."""
        if not self._asks_model or turn.current_question is not None:
            return
        self._questions += 1
        turn.ask(self._questions)
        text, said, pauses = turn.words.finals, self.floor.agent_said, tuple(self._pace.pauses)
        span, language = (turn.start, turn.end), self.language.current
        self._out.append(AskTurnModel(self._questions, text, *span, said, pauses, language))

    def commit_time(self, turn: UserTurn) -> float:
        """Infinite while it depends on something that has not happened yet."""
        options, ended_at = self.config.options, turn.stt_ended_at
        speaking, answer = self.voice.speaking, None
        if options.turn_detection == "stt":
            if ended_at is None:
                # An STT that never ends the turn must not keep its words from an answer.
                return math.inf if speaking else turn.heard_at + transcript_wait(options)
            speaking = speaking and self.voice.voiced_at > ended_at
        elif self._asks_model:
            question = turn.current_question
            if question is None or not question.answered:
                return math.inf
            answer = question.answer
        if speaking:
            return math.inf
        return turn.end + self._pace.delay(turn.words.finals, answer, options.endpointing)
