"""The turn detector's state machine: when the user's turn interrupts, commits or is dropped."""

import math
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
from ...messages.caller import AudioLate, CommitTurn, Keypress
from ...messages.events import DTMFReceived, MetricsCollected, UserInputTranscribed
from ...messages.metrics import EOUMetrics, VADMetrics
from ...messages.options import Options
from ...messages.reasons import Reason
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
from ..settings import has_true_times, transcript_wait, voice_takes_turns
from ..timers import ROUNDING, Timers
from .keypad import Keypad
from .language import Language
from .overlap_gate import OverlapGate, Trigger, WasBackchannel
from .pending_final import PendingFinal
from .realtime_turns import RealtimeTurns
from .turn_builder import TurnBuilder
from .user_turn import UserTurn


class TurnTaking:
    """A transcript passes the overlap gate, then joins a turn. Each tick decides on that turn."""

    def __init__(self, config: Configure, id_prefix: str) -> None:
        self.timers = Timers()
        self._out: list[TurnOutput] = []
        language = Language(config.stages.language)
        self._user = TurnBuilder(config, self.timers, self._out, id_prefix, language)
        self._gate = OverlapGate(config, self.timers)
        self._gate.set_language(language.current)
        self._pending = PendingFinal()
        self._keypad = Keypad()
        self._realtime = RealtimeTurns()
        self._reported = UserActivity()
        self._commit_by: float | None = None
        self._stop_by: float | None = None
        self._input_enabled = True
        self._heard_until = math.inf
        """While audio is late, nothing is known of the time after this."""
        self._stopped = False

    @property
    def _options(self) -> Options:
        return self._user.config.options

    @property
    def _automatic(self) -> bool:
        return voice_takes_turns(self._options)

    @property
    def _stt_working(self) -> bool:
        return bool(self._pending or self._realtime)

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
                self._user.see_floor(message)
                self._gate.floor_changed(message, self._user.voice)
            case EndTurn():
                self._expire(message)
            case TurnAnswered():
                question = self._user.turn.question if self._user.turn else None
                if question is not None and question.id == message.question_id:
                    question.settle(message.answer)
            case OverlapJudged() | OverlapUnjudged():
                self._gate.judged(message)
            case Keypress(digit):
                self._out.append(DTMFReceived(digit))
                self._commit_keys(self._keypad.press(digit, self.timers.now))
            case AudioLate(heard_until):
                self._heard_until = math.inf if heard_until is None else heard_until
            case CommitTurn(timeout):
                self._commit_by = self.timers.now + timeout
                self._out += [FlushStage("vad"), FlushStage("stt")]
            case ClearTurn():
                self._clear()
            case InputEnabled(enabled):
                if not enabled:
                    self._end_sound()
                self._input_enabled = enabled
            case Configure():
                self._user.configure(message)
                self._gate.configure(message)
                self._gate.set_language(self._user.language.current)
            case StopListening(wait):
                self._stop_within(wait)
            case _:
                assert_never(message)

    def _hear(self, event: VADEvent) -> None:
        user, now = self._user, self.timers.now
        # After a sound was ended from here, the VAD's own reports about it are stale.
        if not self._input_enabled or not (isinstance(event, SpeechStarted) or user.voice.is_open):
            return
        if isinstance(event, SpeechStarted):
            self._end_sound()
            # Once a turn has words, more sound continues it and needs no verdict.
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
        self._hear(SpeechEnded(voice.start, voice.until(self.timers.now)))

    def _read(self, raw: Transcript) -> None:
        if self._options.turn_detection == "realtime" and raw.item_id is not None:
            return self._read_realtime(raw.item_id, raw)
        timed = has_true_times(self._user.config.stages)
        transcript, now, user = raw if timed else _untimed(raw), self.timers.now, self._user
        if user.config.stages.vad and self._pending.is_stray(
            transcript, user.voice, now, self._options
        ):
            self._pending.set_aside(transcript, now)
            return self._out.append(self._as_event(raw, None))
        transcript = self._pending.take_in(transcript, now)
        user.language.hear(transcript)
        self._gate.set_language(user.language.current)
        if transcript.end_of_turn and self._options.turn_detection == "stt":
            self._out.append(FlushStage("vad"))
        # The event comes before what the words cause, but only then is their turn known.
        at = len(self._out)
        self._gate.admit(transcript)
        self._apply_gate()
        if has_words(raw.text):
            turn = self._user.turn
            self._out.insert(at, self._as_event(raw, self._user.item_id(turn) if turn else None))

    def _as_event(self, transcript: Transcript, item_id: str | None) -> UserInputTranscribed:
        language = transcript.language or self._user.config.stages.language
        return UserInputTranscribed(transcript.text.strip(), transcript.is_final, item_id, language)

    def _read_realtime(self, item_id: str, transcript: Transcript) -> None:
        now, voice = self.timers.now, self._user.voice
        if has_words(transcript.text):
            self._out.append(self._as_event(transcript, item_id))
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
                    (user.turn or user.open_turn(start, end)).set_trigger(reason)
                case WasBackchannel(paused):
                    turn = user.turn
                    triggered = turn is not None and turn.trigger is not None and not paused
                    if turn and not (turn.words or triggered or user.voice.speaking):
                        user.end_turn()
                case _:
                    self._out.append(effect)

    def _settle_gate(self) -> None:
        self._gate.finish()
        self._apply_gate()

    def _expire(self, message: EndTurn) -> None:
        turn, activity = self._user.turn, self._activity()
        still_silent = not activity.speaking and activity.silent_since == message.silent_since
        if turn and turn.id == message.turn_id and still_silent and not activity.deciding:
            if turn.words:
                self._user.drop(turn, Reason.TOO_FEW_WORDS)
            else:
                # Noise and a slow STT look alike, so its words may still revive it.
                turn.set_trigger(None)
                self._user.report_no_words(turn)
                self._user.leave_undecided(turn)
        # The supervisor has forgotten this turn, so it must hear of one that lives on.
        self._reported = UserActivity()

    def _clear(self) -> None:
        self._commit_by = None
        self._settle_gate()
        self._end_sound()
        self._out += [FlushStage("vad"), FlushStage("stt")]
        if (turn := self._user.turn) is not None:
            owed = self._final_is_owed()
            # Its final will be reported as dropped when it comes.
            turn.forget_interim()
            self._user.drop(turn, Reason.CLEARED)
            if owed:
                self._user.leave_undecided(turn, cleared=True)

    def _final_is_owed(self) -> bool:
        turn, voice = self._user.turn, self._user.voice
        if self._stt_working or turn is None:
            return self._stt_working
        final_at = turn.words.final_at
        return final_at is None or (turn.by_vad and (voice.voiced or final_at < voice.end))

    def _stop_within(self, wait: float) -> None:
        if not (wait and self._user.config.stages.stt and self._final_is_owed()):
            return self._stop()
        self._stop_by = self.timers.now + wait
        self._out += [FlushStage("vad"), FlushStage("stt")]

    def _stop(self) -> None:
        self._promote_interim()
        self._settle_gate()
        user, trailing = self._user, []
        if (turn := user.turn) is not None and turn.words:
            if user.is_discarded(turn):
                user.drop(turn, Reason.PROTECTED)
            else:
                trailing.append(user.commit(turn))
        if keys := self._keypad.take():
            trailing.append(TurnCommitted(user.new_item_id(), keys, "keypad"))
        self._out.append(ListeningStopped(tuple(trailing)))
        self._stopped = True

    def _tick(self) -> None:
        user = self._user
        self._commit_keys(self._keypad.tick(self.timers, self._options.keypad_timeout))
        # First all that can still add words to the turn: an overdue interim, then held words.
        overdue_at = self._pending.overdue_at(user.voice, self._options)
        if overdue_at is not None and self._heard_past(overdue_at):
            self._promote_interim()
        self._gate.tick(user.voice, user.floor, bool(self._pending))
        self._apply_gate()
        # Then those who may end it. The model and the application outrank the silence rules.
        if self._realtime:
            self._commit_realtime()
        if self._stop_by is not None:
            if not self._final_is_owed() or self.timers.due(self._stop_by):
                self._stop()
            return
        if self._commit_by is not None:
            self._commit_on_request(self._commit_by)
        if user.turn is not None:
            self._decide(user.turn)
        # Last, so that the supervisor has a commit before it learns that the user is done.
        if (activity := self._activity()) != self._reported:
            self._reported = activity
            self._out.append(activity)

    def _heard_past(self, time: float) -> bool:
        """For the rules that take what was not heard as silence, or as more of the same sound."""
        return time <= self._heard_until and self.timers.due(time)

    def _promote_interim(self) -> None:
        if (final := self._pending.promote()) is None:
            return
        heard_at = self._user.turn.heard_at if self._user.turn else None
        self._gate.admit(final)
        self._apply_gate()
        # The words are old, so they must not start any wait again.
        if self._user.turn is not None and heard_at is not None:
            self._user.turn.words_arrived(heard_at)

    def _commit_keys(self, text: str | None) -> None:
        if text is not None:
            self._out.append(TurnCommitted(self._user.new_item_id(), text, "keypad"))

    def _commit_realtime(self) -> None:
        user = self._user
        for turn in self._realtime.take_ready(
            self.timers,
            needs_words=user.config.has_turn_hook or user.floor.phase != "empty",
            patience=transcript_wait(self._options),
            stuck_after=self._options.endpointing.stuck_timeout,
        ):
            if turn is not None:
                self._out.append(turn)
                if not self._realtime:
                    user.end_turn()
            elif user.turn is not None and not user.voice.voiced:
                user.turn.words.expect_none()

    def _commit_on_request(self, deadline: float) -> None:
        if self._final_is_owed() and not self.timers.due(deadline):
            return
        self._commit_by = None
        self._promote_interim()
        self._settle_gate()
        if (turn := self._user.turn) is not None and turn.words:
            self._commit(turn)

    def _decide(self, turn: UserTurn) -> None:
        user, options = self._user, self._options
        if turn.words.none_found and not (turn.words or user.voice.speaking or self._stt_working):
            user.report_no_words(turn)
            return user.end_turn()
        if not self._automatic:
            return
        self._trigger_by_length(turn)
        if not turn.stuck and self.timers.due(turn.heard_at + options.endpointing.stuck_timeout):
            self._promote_interim()
            turn.give_up_on_silence(user.voice, self.timers.now)
            user.voice.ignore()
        if not turn.words.finals or self._pending or not user.has_enough_words(turn):
            return
        if not turn.stuck:
            user.ask_turn_model(turn)
            if not self._heard_past(user.commit_time(turn)):
                return
        if user.is_discarded(turn):
            user.drop(turn, Reason.PROTECTED)
        elif not user.floor.protected:
            self._commit(turn)

    def _trigger_by_length(self, turn: UserTurn) -> None:
        voice = self._user.voice
        if turn.trigger or not voice.speaking or self._gate.is_judging(voice):
            return
        enough = max(voice.start, turn.start) + self._options.interruption.min_duration
        if self._heard_past(enough) if voice.voiced else voice.end + ROUNDING >= enough:
            turn.set_trigger(Reason.USER_SPEECH)

    def _commit(self, turn: UserTurn) -> None:
        now, commit = self.timers.now, self._user.commit(turn)
        end = commit.end or 0.0
        transcription_delay = max(0.0, (turn.words.final_at or now) - end)
        self._out += [MetricsCollected(EOUMetrics(now - end, transcription_delay)), commit]

    def _activity(self) -> UserActivity:
        user, turn, automatic = self._user, self._user.turn, self._automatic
        speaking = user.voice.speaking
        holding = (automatic and (speaking or self._stt_working)) or bool(self._keypad.digits)
        if turn is None:
            return UserActivity(None, speaking, holding)
        enough = user.has_enough_words(turn)
        trigger = turn.trigger or (Reason.TRANSCRIPT if turn.words else None)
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


def _untimed(transcript: Transcript) -> Transcript:
    """Without the times of words, which are false. Those of its own VAD still hold."""
    end = transcript.end if transcript.end_of_turn else None
    start = transcript.start if not transcript.text else None
    return evolve(transcript, start=start, end=end, words=())
