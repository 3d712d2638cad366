"""The turn detector's state machine: when the user's turn interrupts, commits or is dropped."""

from typing import assert_never

from attrs import evolve

from ...messages.audio import (
    InputEnabled,
    SpeechContinued,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
    VADEvent,
)
from ...messages.caller import CommitTurn, Keypress
from ...messages.events import DTMFReceived, MetricsCollected, UserInputTranscribed, UserTurnDropped
from ...messages.metrics import EOUMetrics, VADMetrics
from ...messages.options import Options
from ...messages.transcripts import Transcript
from ...messages.turns import (
    ClearTurn,
    Configure,
    EndTurn,
    FloorView,
    FlushStage,
    ListeningStopped,
    OverlapJudged,
    OverlapUnjudged,
    StopListening,
    Tick,
    TurnAnswered,
    TurnCommitted,
    TurnInput,
    TurnOutput,
    UserActivity,
)
from ...text.words import has_words
from ..settings import has_true_times
from ..timers import ROUNDING, Timers
from .keypad import Keypad
from .overlap_gate import OverlapGate, Trigger, WasBackchannel
from .realtime_turns import RealtimeTurns
from .turn_builder import TurnBuilder
from .user_turn import LastCommit, Outstanding, UserTurn, Words


class TurnTaking:
    def __init__(self, config: Configure, id_prefix: str) -> None:
        self.timers = Timers()
        self._out: list[TurnOutput] = []
        self._user = TurnBuilder(config, self.timers, self._out, id_prefix)
        self._gate = OverlapGate(config, self.timers)
        self._outstanding = Outstanding()
        self._keypad = Keypad()
        self._realtime = RealtimeTurns()
        self._activity = UserActivity()
        self._commit_by: float | None = None
        self._deaf = False
        self._stopped = False

    @property
    def _options(self) -> Options:
        return self._user.config.options

    def handle(self, message: TurnInput, now: float) -> list[TurnOutput]:
        self.timers.now = now
        if isinstance(message, Tick):
            self.timers.restart()
        if not self._stopped:
            self._dispatch(message)
            self._apply_gate()
        out = self._out.copy()
        self._out.clear()
        return out

    def _dispatch(self, message: TurnInput) -> None:
        match message:
            case Tick():
                self._tick()
            case SpeechStarted() | SpeechPaused() | SpeechContinued() | SpeechEnded():
                self._hear(message)
            case Transcript():
                self._read(message)
            case FloorView():
                self._see_floor(message)
            case EndTurn():
                self._expire(message)
            case TurnAnswered():
                question = self._user.turn.question if self._user.turn else None
                if question is not None and question.id == message.question_id:
                    question.answered, question.answer = True, message.answer
            case OverlapJudged() | OverlapUnjudged():
                self._gate.judged(message)
            case Keypress(digit):
                self._out.append(DTMFReceived(digit))
                self._commit_keys(self._keypad.press(digit, self.timers.now))
            case CommitTurn(timeout):
                self._commit_by = self.timers.now + timeout
                self._out += [FlushStage("vad"), FlushStage("stt")]
            case ClearTurn():
                self._clear()
            case InputEnabled(enabled):
                if not enabled:
                    self._end_sound()
                self._deaf = not enabled
            case Configure():
                self._user.config = message
                self._gate.configure(message)
            case StopListening():
                self._stop()
            case _:
                assert_never(message)

    def _hear(self, event: VADEvent) -> None:
        user, now = self._user, self.timers.now
        if self._deaf or not (isinstance(event, SpeechStarted) or user.voice.is_open):
            return
        if isinstance(event, SpeechStarted):
            self._end_sound()
            if user.turn is None or not (user.turn.words or user.turn.stuck):
                self._gate.sound_started(event.start, user.floor)
        elif isinstance(event, SpeechContinued):
            self._gate.sound_continued()
        elif isinstance(event, SpeechEnded):
            self._gate.sound_ended(event.end)
            start_delay = user.voice.announced_at - event.start
            metrics = VADMetrics(event.end - event.start, start_delay, now - event.end)
            self._out.append(MetricsCollected(metrics))
        user.hear(event)

    def _end_sound(self) -> None:
        voice = self._user.voice
        if voice.is_open and not self._deaf:
            self._hear(SpeechEnded(voice.start, voice.until(self.timers.now)))

    def _read(self, transcript: Transcript) -> None:
        if self._options.turn_detection == "realtime" and transcript.item_id is not None:
            return self._read_realtime(transcript.item_id, transcript)
        raw = transcript
        if not has_true_times(self._user.config.stages):
            end = transcript.end if transcript.end_of_turn else None
            start = transcript.start if not transcript.text else None
            transcript = evolve(transcript, start=start, end=end, words=())
        text, skipped = self._outstanding.without_promoted(transcript)
        if skipped:
            transcript = evolve(transcript, text=text, words=transcript.words[skipped:])
        if transcript.is_final or not transcript.end_of_turn:
            self._outstanding.note(transcript, self.timers.now)
        if transcript.end_of_turn and self._options.turn_detection == "stt":
            self._out.append(FlushStage("vad"))
        at = len(self._out)
        self._gate.admit(transcript)
        self._apply_gate()
        if has_words(raw.text):
            turn = self._user.turn
            item_id = self._user.item_id(turn) if turn else None
            self._out.insert(at, self._announce(raw, item_id))

    def _announce(self, transcript: Transcript, item_id: str | None) -> UserInputTranscribed:
        language = transcript.language or self._user.config.stages.language
        return UserInputTranscribed(transcript.text.strip(), transcript.is_final, item_id, language)

    def _read_realtime(self, item_id: str, transcript: Transcript) -> None:
        now, voice = self.timers.now, self._user.voice
        if has_words(transcript.text):
            self._out.append(self._announce(transcript, item_id))
        elif not self._user.config.stages.vad and not transcript.is_final:
            # The model's own VAD stands in for the session's.
            ended = SpeechEnded(voice.start, transcript.end or now)
            self._hear(ended if transcript.end_of_turn else SpeechStarted(transcript.start or now))
        if late := self._realtime.note(item_id, transcript, now):
            self._out.append(late)

    def _apply_gate(self) -> None:
        user = self._user
        for effect in self._gate.take_effects():
            match effect:
                case Transcript():
                    user.read(effect)
                case Trigger(reason, start, end):
                    (user.turn or user.open_turn(start, end)).trigger = reason
                case WasBackchannel():
                    turn = user.turn
                    if turn and not (turn.words or turn.trigger or user.voice.speaking):
                        user.turn = None
                case _:
                    self._out.append(effect)

    def _see_floor(self, floor: FloorView) -> None:
        user = self._user
        if user.floor.speech_id not in (None, floor.speech_id):
            user.floor_left_at = self.timers.now
        user.floor = floor
        self._gate.floor_changed(floor, user.voice)

    def _expire(self, message: EndTurn) -> None:
        turn, activity = self._user.turn, self._describe()
        still_silent = not activity.speaking and activity.silent_since == message.silent_since
        if turn and turn.id == message.turn_id and still_silent and not activity.deciding:
            if turn.words:
                self._drop(turn, "too_few_words")
            else:
                turn.trigger = None
                self._user.leave_undecided(turn)
        # The supervisor has forgotten this turn, so it must hear of one that lives on.
        self._activity = UserActivity()

    def _drop(self, turn: UserTurn, reason: str) -> None:
        self._user.turn = None
        if turn.words:
            self._out.append(UserTurnDropped(turn.words.text, reason))

    def _clear(self) -> None:
        self._commit_by = None
        self._gate.finish()
        self._apply_gate()
        self._end_sound()
        self._out += [FlushStage("vad"), FlushStage("stt")]
        if (turn := self._user.turn) is not None:
            owed = self._final_is_owed(turn)
            turn.words = Words(turn.words.finals)
            self._drop(turn, "cleared")
            if owed:
                self._user.leave_undecided(turn, cleared=True)

    def _final_is_owed(self, turn: UserTurn) -> bool:
        final_at, voice = turn.words.final_at, self._user.voice
        unanswered = final_at is None or (turn.by_vad and (voice.voiced or final_at < voice.end))
        return bool(self._outstanding) or unanswered

    def _stop(self) -> None:
        self._promote_interim()
        self._gate.finish()
        self._apply_gate()
        user, trailing = self._user, []
        if (turn := user.turn) is not None and turn.words:
            if self._discards(turn):
                self._drop(turn, "protected")
            else:
                trailing.append(self._as_commit(turn))
        if keys := self._keypad.take():
            trailing.append(TurnCommitted(user.item_id(None), keys, "keypad"))
        self._out.append(ListeningStopped(tuple(trailing)))
        self._stopped = True

    def _tick(self) -> None:
        user = self._user
        self._commit_keys(self._keypad.tick(self.timers, self._options.keypad_timeout))
        if self._outstanding and self._interim_is_overdue():
            self._promote_interim()
        self._gate.tick(user.voice, user.floor, bool(self._outstanding))
        self._apply_gate()
        if self._realtime:
            self._commit_realtime()
        if self._commit_by is not None:
            self._commit_on_request(self._commit_by)
        if user.turn is not None:
            self._decide(user.turn)
        if (activity := self._describe()) != self._activity:
            self._activity = activity
            self._out.append(activity)

    def _interim_is_overdue(self) -> bool:
        since, voice = self._outstanding.since, self._user.voice
        if not (self._outstanding.interim and self._outstanding.interim.text):
            if voice.speaking:
                return False
            since = max(since, voice.end)
        return self.timers.due(since + self._options.timeouts.stream_idle)

    def _promote_interim(self) -> None:
        if interim := self._outstanding.promote():
            heard_at = self._user.turn.heard_at if self._user.turn else None
            self._gate.admit(evolve(interim, is_final=True))
            self._apply_gate()
            if self._user.turn is not None and heard_at is not None:
                self._user.turn.heard_at = heard_at

    def _commit_keys(self, text: str | None) -> None:
        if text is not None:
            self._out.append(TurnCommitted(self._user.item_id(None), text, "keypad"))

    def _commit_realtime(self) -> None:
        user = self._user
        for turn in self._realtime.take_ready(
            self.timers,
            needs_words=user.config.has_turn_hook or user.floor.phase != "empty",
            patience=self._options.timeouts.stream_idle,
            stuck_after=self._options.endpointing.stuck_timeout,
        ):
            if turn is not None:
                self._out.append(turn)
                if not self._realtime:
                    user.turn = None
            elif user.turn is not None and not user.voice.voiced:
                user.turn.words.none_found = True

    def _commit_on_request(self, deadline: float) -> None:
        turn = self._user.turn
        owed = self._final_is_owed(turn) if turn else bool(self._outstanding)
        if owed and not self.timers.due(deadline):
            return
        self._commit_by = None
        self._promote_interim()
        self._gate.finish()
        self._apply_gate()
        if (turn := self._user.turn) is not None and turn.words:
            self._commit(turn)

    def _decide(self, turn: UserTurn) -> None:
        user, options = self._user, self._options
        if turn.words.none_found and not (turn.words or user.voice.speaking or self._stt_working):
            user.turn = None
            return
        if options.turn_detection == "manual":
            return
        self._notice_length(turn)
        if not turn.stuck and self.timers.due(turn.heard_at + options.endpointing.stuck_timeout):
            self._give_up_on_sound(turn)
        if not turn.words.finals or self._outstanding or not user.has_enough_words(turn):
            return
        if not turn.stuck and not self.timers.due(self._user.commit_time(turn)):
            return
        if self._discards(turn):
            self._drop(turn, "protected")
        elif not user.floor.protected:
            self._commit(turn)

    def _notice_length(self, turn: UserTurn) -> None:
        voice = self._user.voice
        if turn.trigger or not voice.speaking or self._gate.replaces_plain_rules(voice):
            return
        enough = max(voice.start, turn.start) + self._options.interruption.min_duration
        if self.timers.due(enough) if voice.voiced else voice.end + ROUNDING >= enough:
            turn.trigger = "user_speech"

    def _give_up_on_sound(self, turn: UserTurn) -> None:
        voice = self._user.voice
        self._promote_interim()
        if voice.speaking:
            turn.silent_since = self.timers.now
        turn.stuck = voice.muted = True

    def _discards(self, turn: UserTurn) -> bool:
        talked_past_it = turn.opened_at <= self._user.floor_left_at < turn.end
        wanted = self._options.interruption.discard_if_protected
        return wanted and turn.over == "protected" and not talked_past_it

    def _as_commit(self, turn: UserTurn) -> TurnCommitted:
        user = self._user
        start = max(turn.start, user.last_commit.end if user.last_commit else 0.0)
        end = self.timers.now if user.voice.voiced and user.voice.speaking else turn.end
        end = turn.end if turn.stt_ended_at is not None else end
        return TurnCommitted(user.item_id(turn), turn.words.text, "voice", start, max(start, end))

    def _commit(self, turn: UserTurn) -> None:
        now, commit = self.timers.now, self._as_commit(turn)
        end = commit.end or 0.0
        transcription_delay = max(0.0, (turn.words.final_at or now) - end)
        self._out += [MetricsCollected(EOUMetrics(now - end, transcription_delay)), commit]
        self._user.turn, self._user.last_commit = None, LastCommit(commit.item_id, now, end)

    @property
    def _stt_working(self) -> bool:
        return bool(self._outstanding or self._realtime)

    def _describe(self) -> UserActivity:
        user, turn = self._user, self._user.turn
        automatic = self._options.turn_detection != "manual"
        speaking = user.voice.speaking
        holding = (automatic and (speaking or self._stt_working)) or bool(self._keypad.digits)
        if turn is None:
            return UserActivity(None, speaking, holding)
        enough = user.has_enough_words(turn)
        trigger = turn.trigger or ("transcript" if turn.words else None)
        deciding = self._stt_working or (bool(turn.words) and (enough or not automatic))
        # Too few words age from when they were spoken, so that late ones cannot join a later turn.
        counts = enough or user.floor.phase == "paused"
        silent_since = max(turn.silent_since, turn.heard_at) if counts else turn.silent_since
        return UserActivity(
            turn.id,
            speaking,
            holding,
            trigger if automatic and enough else None,
            deciding or self._commit_by is not None,
            0.0 if speaking else silent_since,
        )
