"""How a call ends: what is still waited for, and the totals that it ends with."""

from attrs import define, evolve, field

from ...messages.commands import AgentIdle, Command, SpeechDone
from ...messages.events import Closed, MetricsCollected
from ...messages.metrics import LLMMetrics, Metrics, STTMetrics, TTSMetrics, UsageTotals
from ...messages.turns import StopListening, UserActivity
from ..timers import Timers
from .agent_stack import AgentStack
from .floor import Floor
from .history import History
from .scheduler import SpeechScheduler
from .turn_queue import TurnQueue

EXIT_GRACE = 1.0
"""What `on_exit` still gets when closing has used up its time."""


@define
class Closing:
    reason: str
    deadline: float
    hung_up: bool = False
    asked_to_stop_listening: bool = False
    stopped_listening: bool = False
    exit_began: bool = False
    done: bool = False


@define
class Idleness:
    """Who waits for the agent to have nothing left to do."""

    reader_waits: bool = False
    linger: float | None = None
    since: float | None = None


@define
class Ending:
    _timers: Timers
    _out: list[Command]
    _history: History
    _floor: Floor
    _cast: AgentStack
    _speaker: SpeechScheduler
    _intake: TurnQueue
    idleness: Idleness = field(factory=Idleness)
    usage: UsageTotals = field(factory=UsageTotals)
    closing: Closing | None = None

    @property
    def hung_up(self) -> bool:
        return self.closing is not None and self.closing.hung_up

    def tick(self) -> None:
        self._notice_idleness()
        if self.closing is not None:
            self._continue_closing(self.closing)

    def has_work(self) -> bool:
        floor, since = self._floor, self._cast.top.entering_since
        # An `on_enter` may rightly run for the whole call, so it is waited for only so long.
        entering = since is not None and not self._timers.due(
            since + floor.options.timeouts.turn_hook
        )
        speaking = floor.queue or floor.cutting or self._speaker.is_running_tools()
        return bool(entering or speaking or self._intake.busy or self._cast.changing)

    def _notice_idleness(self) -> None:
        idleness, user = self.idleness, self._floor.user
        if self.closing or (idleness.linger is None and not idleness.reader_waits):
            return
        waits_for_commit = self._floor.options.turn_detection == "manual" and not user.speaking
        if self.has_work() or user.holding or not (user.turn_id is None or waits_for_commit):
            idleness.since = None
            return
        if idleness.reader_waits:
            idleness.reader_waits = False
            self._out.append(AgentIdle())
        if idleness.linger is not None:
            idleness.since = self._timers.now if idleness.since is None else idleness.since
            if self._timers.due(idleness.since + idleness.linger):
                self.close("end_of_input", drain=True)

    def close(self, reason: str, *, drain: bool) -> None:
        floor, speaker = self._floor, self._speaker
        if self.closing is None:
            self.closing = Closing(reason, self._timers.now + floor.options.timeouts.close)
            for step in speaker.steps.open:
                if self._cast.is_suspended(step.speech.frame):
                    speaker.steps.drop(step, "closed", barge_in=False)
                    step.speech.frame.unseen_results.clear()
            self._cast.pop_to(1, "closed")
            self._intake.drop_guess()
            floor.user = UserActivity()
        if drain or self.closing.hung_up:
            return
        self.closing.hung_up = True
        for speech in floor.queue.copy():
            floor.cut(speech, "closed", listener_gone=True)
        for step in speaker.steps.open:
            speaker.steps.drop(step, "closed")
        self._out += [SpeechDone(ask.handle_id, "dropped", "closed") for ask in speaker.deferred]
        speaker.deferred.clear()
        self._intake.forbid_replies()

    def _continue_closing(self, closing: Closing) -> None:
        floor, cast = self._floor, self._cast
        overdue = self._timers.due(closing.deadline)
        if overdue:
            self.close(closing.reason, drain=False)
            self._speaker.steps.abandon()
        if not closing.asked_to_stop_listening and (closing.hung_up or not self.has_work()):
            closing.asked_to_stop_listening = True
            self._out.append(StopListening())
        if not closing.stopped_listening or floor.cutting:
            return
        if closing.hung_up:
            self._intake.store_all()
        if floor.queue or self._intake.busy or self._speaker.is_running_tools():
            return
        if cast.exiting and not (overdue and self._timers.due(closing.deadline + EXIT_GRACE)):
            return
        if not closing.exit_began and not cast.exiting:
            closing.exit_began = True
            cast.begin_exit(max(closing.deadline - self._timers.now, EXIT_GRACE), closing=True)
        elif not closing.done:
            closing.done = True
            self._intake.store_all()
            self._out += [
                MetricsCollected(self.usage),
                Closed(closing.reason, self._history.items),
            ]


def add_usage(totals: UsageTotals, metrics: Metrics) -> UsageTotals:
    match metrics:
        case LLMMetrics():
            return evolve(
                totals,
                llm_prompt_tokens=totals.llm_prompt_tokens + metrics.prompt_tokens,
                llm_completion_tokens=totals.llm_completion_tokens + metrics.completion_tokens,
            )
        case TTSMetrics():
            return evolve(
                totals,
                tts_characters=totals.tts_characters + metrics.characters,
                tts_audio_duration=totals.tts_audio_duration + metrics.audio_duration,
            )
        case STTMetrics():
            heard = totals.stt_audio_duration + metrics.audio_duration
            return evolve(totals, stt_audio_duration=heard)
    return totals
