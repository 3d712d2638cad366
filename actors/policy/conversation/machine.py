"""The supervisor's state machine. Messages change what is known; each tick acts on all of it.

`docs/barge-in.md` follows one interruption through it. Each part changes only its own fields.
"""

from typing import assert_never

from ...messages import commands as c
from ...messages import events as e
from ...messages import speech as s
from ...messages import turns as t
from ...messages.agents import AgentSpec
from ...messages.audio import InputEnabled
from ...messages.caller import CommitTurn, EndOfInput, TypedText
from ...messages.options import Overrides
from ...messages.reasons import Reason
from ..health import Health
from ..timers import Timers
from .agent_stack import AgentStack
from .ending import Ending, Idleness
from .floor import Floor
from .history import History
from .preemptive import PreemptiveReply
from .presence import Presence
from .reporter import Reporter
from .scheduler import SpeechScheduler
from .shared import Shared
from .speech import Speech
from .steps import Steps
from .turn_queue import TurnQueue
from .workload import CHANGES_HISTORY, KEEPS_THE_FLOOR, Workload

_ROUTINE = frozenset(
    {t.Tick, s.Milestone, s.StageWorked, e.LLMRequested, e.MetricsCollected, e.AgentTranscript}
)
"""These are most of the messages, and no decision depends on them, so they need no tick."""


class Conversation:
    timers: Timers

    def __init__(self, spec: AgentSpec, options: Overrides, transport_options: Overrides) -> None:
        self._shared = shared = Shared(options, transport_options)
        history = History(shared)
        self._health = Health()
        self._presence = presence = Presence(shared)
        self._floor = floor = Floor(shared, history)
        self._agents = agents = AgentStack(shared, history)
        self._steps = steps = Steps(shared, history, agents)
        self._workload = workload = Workload(shared, floor, agents, steps)
        self._scheduler = scheduler = SpeechScheduler(
            shared, history, floor, agents, steps, self._health
        )
        self._preemptive = preemptive = PreemptiveReply(shared, agents, scheduler)
        self._turns = turns = TurnQueue(shared, history, floor, agents, scheduler, preemptive)
        self._idleness = Idleness(shared, floor, workload)
        self._ending = Ending(shared, history, floor, agents, steps, scheduler, turns, workload)
        self._reporter = Reporter(shared, floor, agents, turns, workload, self._ending, presence)
        self.timers = shared.timers
        self._has_news = True
        presence.set_agent("listening")
        agents.push(spec)
        shared.configure(spec)

    def handle(self, message: c.SupervisorInput, now: float) -> list[c.Command]:
        self.timers.advance(now)
        self._has_news |= type(message) not in _ROUTINE
        if isinstance(message, t.Tick):
            if not self._has_news and not self.timers.has_passed(self.timers.next):
                return []
            self._has_news = False
            self.timers.restart()
            self._tick()
        elif isinstance(message, e.Event):
            self._on_event(message)
        elif isinstance(message, t.TurnReport):
            self._on_turn(message)
        elif isinstance(message, s.SpeechReport):
            self._on_speech(message)
        elif isinstance(message, c.WorkReport):
            self._on_work(message)
        else:
            self._on_request(message)
        self._shared.configure(self._agents.top.spec)
        return self._shared.take_commands()

    def _tick(self) -> None:
        """Each step can only add work for later ones, so that one pass is enough."""
        floor, scheduler = self._floor, self._scheduler
        # First, because every later step asks whether the user has a turn open.
        floor.expire_silence()
        # A finished step may ask for a handoff, which decides who gets the waiting turns.
        scheduler.follow_up()
        self._change_agent()
        # A turn's reply sees late results anyway, so it goes before a speech about them.
        self._turns.admit()
        if self._floor_is_free():
            scheduler.speak_of_unseen_results()
        # By now all that will be said is queued, so an agent that looks idle is idle.
        if not self._ending.closing and self._idleness.tick():
            self._close("end_of_input", drain=True)
        self._ending.tick()
        # Playout must know a speech before its gate is set.
        scheduler.prepare_queue()
        floor.tick()
        # Tools act on the world, so they wait until their reply may be heard.
        if floor.head is not None and floor.head.gate == "open":
            self._steps.start(floor.head)
        # The last two read what all the others have left.
        self._preemptive.tick(floor.user.turn_id, busy=self._workload.has(CHANGES_HISTORY))
        self._reporter.tick()

    def _change_agent(self) -> None:
        agents, top = self._agents, self._agents.top
        if top.ending and not top.reviewing and not self._steps.running_for(top):
            agents.pop_to(len(agents.active) - 1, Reason.COMPLETED)
            # The parent's steps were waiting for the task to leave.
            self._scheduler.follow_up()
        if self._ending.closing:
            agents.cancel_handoffs()
        agents.begin_handoff()
        self._shared.configure(agents.top.spec)
        self._scheduler.ask_deferred()

    def _floor_is_free(self) -> bool:
        user = self._floor.user
        taken = user.holding or user.deciding or self._workload.has(KEEPS_THE_FLOOR)
        return not (taken or self._ending.hung_up or self._turns.is_thinking)

    def _close(self, reason: str, *, drain: bool) -> None:
        self._ending.close(reason, drain=drain)
        self._preemptive.forget()

    def _find(self, speech_id: str) -> Speech | None:
        return self._floor.find(speech_id) or self._turns.find_preemptive(speech_id)

    def _on_event(self, event: e.Event) -> None:
        self._shared.send(event)
        match event:
            case e.AgentTranscript(speech_id, text):
                self._reporter.agent_said(speech_id, text)
                self._has_news |= self._floor.user.turn_id is not None
            case e.MetricsCollected(metrics):
                self._ending.count(metrics)
            case e.PlaybackStarted() if speech := self._find(event.speech_id):
                self._floor.audio_started()
                speech.note(event, self.timers.now)
            case e.PlaybackPaused() | e.PlaybackResumed() | e.PlaybackFinished() if (
                speech := self._find(event.speech_id)
            ):
                speech.note(event, self.timers.now)
            case e.UserInputTranscribed():
                self._presence.user_is_here()
            case e.DTMFReceived() if not self._ending.closing:
                self._presence.user_is_here()
                self._scheduler.yield_to_turn(Reason.KEYPAD)

    def _on_turn(self, message: t.TurnReport) -> None:
        listening = not self._ending.closing
        match message:
            case t.UserActivity() if listening:
                if message.speaking != self._floor.user.speaking:
                    self._presence.user_is_here(speaking=message.speaking)
                self._floor.see_user(message)
            case t.WordsHeard() if listening:
                if message.is_final:
                    self._floor.hear_final(message.turn_id)
                self._preemptive.hear(message)
            case t.TurnCommitted():
                self._presence.user_is_here()
                self._turns.commit(message, wants_reply=listening)
            case t.TurnAmended():
                self._turns.amend(message, wants_reply=listening)
            case t.TurnTranscribed(item_id, text):
                self._turns.transcribed(item_id, text)
            case t.ListeningStopped(trailing) if not listening:
                self._ending.listening_stopped()
                for turn in trailing:
                    self._turns.commit(turn, wants_reply=False)

    def _on_speech(self, message: s.SpeechReport) -> None:
        match message:
            case s.StageWorked(stage, provider):
                self._health.worked(stage, provider)
            case s.StageFailed():
                self._on_fault(message)
            case s.SpeechPlayed() if speech := self._find(message.speech_id):
                self._scheduler.conclude(speech, message)
                if speech.failed_stage and speech.ask.origin != "apology":
                    self._after_final_fault(speech.failed_stage)
            case _ if speech := self._find(message.speech_id):
                speech.note(message, self.timers.now)

    def _on_fault(self, fault: s.StageFailed) -> None:
        self._shared.send(e.ErrorOccurred(fault.stage, fault.message, recoverable=not fault.final))
        self._health.failed(fault.provider, self.timers.now)
        if fault.final and fault.speech_id is None:
            self._after_final_fault(fault.stage)
        elif fault.final and (speech := self._find(fault.speech_id or "")):
            # The apology waits until what the speech did produce has played.
            speech.note(fault, self.timers.now)

    def _after_final_fault(self, stage: str) -> None:
        if not self._ending.closing:
            self._scheduler.apologise()
            self._health.failed_for_good(stage)
            if self._health.is_hopeless(stage):
                self._close("error", drain=True)

    def _on_work(self, message: c.WorkReport) -> None:
        match message:
            case c.ToolFinished():
                self._steps.finish_call(message)
            case c.TurnReviewed():
                self._turns.reviewed(message)
            case c.Entered(behaviour) if agent := self._agents.find(behaviour):
                agent.entered()
            case c.Exited(successor):
                self._agents.exited(successor)

    def _on_request(self, message: c.Request) -> None:
        match message:
            case c.Speak() if self._ending.hung_up:
                self._shared.send(c.SpeechDone(message.handle_id, "dropped", Reason.CLOSED))
            case c.Speak():
                self._scheduler.ask(message)
            case c.Interrupt():
                self._scheduler.interrupt(message)
            case TypedText(text):
                if text.strip():
                    self._on_turn(t.TurnCommitted("", text, "text"))
            case CommitTurn() | t.ClearTurn() | InputEnabled():
                self._shared.send(message)
            case c.UpdateOptions(values):
                self._shared.update_options(values)
            case c.Close(reason, drain):
                self._close(reason, drain=drain)
            case EndOfInput(linger):
                self._idleness.close_after(linger)
            case c.TellWhenIdle():
                self._idleness.tell_reader()
            case c.UpdateSpec() | c.HandOff() | c.BeginTask() | c.EndTask():
                self._on_agent_request(message)
            case _:
                assert_never(message)

    def _on_agent_request(
        self, message: c.UpdateSpec | c.HandOff | c.BeginTask | c.EndTask
    ) -> None:
        agents = self._agents
        match message:
            case c.UpdateSpec(spec) if agent := agents.find(spec.behaviour):
                agent.update(spec)
            case c.HandOff(behaviour, call_id):
                self._steps.hand_off(behaviour, call_id)
            case c.BeginTask(spec) if self._ending.closing or agents.handing_off:
                reason = Reason.CLOSED if self._ending.closing else Reason.HANDOFF
                self._shared.send(c.TaskOver(spec.behaviour, reason))
            case c.BeginTask(spec):
                # A hook that awaits a task returns late, and the task must know that turn.
                self._turns.store_under_review(agents.top)
                agents.push(spec)
            case c.EndTask(behaviour) if task := agents.find(behaviour):
                agents.end_task(task)
