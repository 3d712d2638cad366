"""The supervisor's state machine. Messages change what is known; each tick acts on all of it.

`docs/barge-in.md` follows one interruption through it. Each part changes only its own fields.
"""

from collections.abc import Iterator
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
from .faults import Faults
from .floor import Floor
from .history import History
from .preemptive import PreemptiveReply
from .presence import Presence
from .privacy import Privacy
from .reporter import Reporter
from .scheduler import SpeechScheduler
from .shared import Shared
from .speech import Speech
from .steps import Steps
from .turn_queue import TurnQueue
from .waiting import CallerWait
from .workload import (
    CHANGES_HISTORY,
    KEEPS_THE_FLOOR,
    KEEPS_USER_WAITING,
    MAY_LEAD_TO_SPEECH,
    Workload,
)

_ROUTINE = frozenset(
    {t.Tick, s.Milestone, s.StageWorked, e.LLMRequested, e.MetricsCollected, e.AgentTranscript}
)
"""These are most of the messages, and no decision depends on them, so they need no tick."""


class Conversation:
    timers: Timers

    def __init__(self, spec: AgentSpec, options: Overrides, transport_options: Overrides) -> None:
        self._shared = shared = Shared(options, transport_options)
        history, health = History(shared), Health()
        self._wait = wait = CallerWait(shared)
        presence = Presence(shared, wait)
        self._floor = floor = Floor(shared, history)
        self._agents = agents = AgentStack(shared, history, wait)
        self._steps = steps = Steps(shared, history, agents)
        self._privacy = privacy = Privacy(shared, floor, agents)
        self._workload = workload = Workload(shared, floor, agents, steps)
        parts = shared, history, floor, agents
        self._scheduler = scheduler = SpeechScheduler(*parts, steps, health, wait)
        preemptive = PreemptiveReply(shared, agents, scheduler)
        self._turns = turns = TurnQueue(*parts, scheduler, preemptive, privacy, wait)
        idleness = Idleness(shared, floor, workload)
        self._ending = ending = Ending(*parts, steps, scheduler, turns, workload, idleness)
        self._faults = Faults(shared, agents, scheduler, ending, health)
        self._reporter = Reporter(shared, floor, agents, steps, turns, workload, ending, presence)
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
        self._configure()
        return self._shared.take_commands()

    def _configure(self) -> None:
        held = self._shared.options.hold_turns
        self._shared.configure(self._agents.top.spec)
        if held != self._shared.options.hold_turns:
            self._floor.see_user(self._floor.reported_user)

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
        if (self._steps.open or self._agents.top.unseen_results) and self._floor_is_free():
            scheduler.speak_of_tools()
        # By now all that will be said is queued, so an agent that looks idle is idle.
        self._ending.tick()
        # Playout must know a speech before its gate is set.
        scheduler.prepare_queue()
        floor.tick()
        # Tools act on the world, so they wait until their reply may be heard.
        if floor.head is not None and floor.head.gate == "open":
            self._steps.start(floor.head)
        # The rest read what all the others have left.
        self._turns.preemptive.tick(floor.user.turn_id, busy=self._workload.has(CHANGES_HISTORY))
        self._reporter.tick()
        # While closing, the user's activity is not followed, so a number may still be going on.
        if not self._ending.closing:
            self._privacy.tick()
            self._wait.tick(busy=self._workload.has(MAY_LEAD_TO_SPEECH))
            self._faults.tick()
            self._agents.release_unused(self._specs_in_use())

    def _change_agent(self) -> None:
        agents, top = self._agents, self._agents.top
        if top.ending and not top.reviewing and not self._steps.running_for(top):
            agents.pop_to(len(agents.active) - 1, Reason.COMPLETED)
            # The parent's steps were waiting for the task to leave.
            self._scheduler.follow_up()
        if self._ending.closing:
            agents.cancel_handoffs()
        agents.begin_handoff()
        self._configure()
        self._scheduler.ask_deferred()

    def _floor_is_free(self) -> bool:
        user = self._floor.user
        taken = user.holding or user.deciding or self._workload.has(KEEPS_THE_FLOOR)
        return not (taken or self._ending.hung_up or self._turns.is_thinking)

    def _speeches(self) -> Iterator[Speech]:
        yield from (*self._floor.queue, *self._floor.cutting.values())
        yield from self._turns.preemptive_speeches

    def _find(self, speech_id: str | None) -> Speech | None:
        return next((speech for speech in self._speeches() if speech.id == speech_id), None)

    def _specs_in_use(self) -> Iterator[AgentSpec]:
        yield from (agent.spec for agent in self._agents.left_in_hook)
        for speech in (*self._speeches(), *(step.speech for step in self._steps.open)):
            yield speech.generation.spec if speech.generation else speech.agent.spec

    @property
    def _hears_voice(self) -> bool:
        """Otherwise what the user says is only stored."""
        return not (self._ending.closing or self._shared.options.hold_turns)

    def _on_event(self, event: e.Event) -> None:
        if (shown := self._privacy.masked(event)) is None:
            return
        self._shared.send(shown)
        match event:
            case e.AgentTranscript(speech_id, text):
                self._reporter.agent_said(speech_id, text)
                self._has_news |= self._floor.user.turn_id is not None
            case e.MetricsCollected(metrics):
                self._ending.count(metrics)
            case e.PlaybackStarted() if speech := self._find(event.speech_id):
                self._floor.audio_started()
                if not speech.heard:
                    speech.measured(self._wait.end_with(speech))
                speech.note(event, self.timers.now)
            case e.PlaybackPaused() | e.PlaybackResumed() | e.PlaybackFinished() if (
                speech := self._find(event.speech_id)
            ):
                speech.note(event, self.timers.now)
            case e.ToolProgress():
                self._steps.note_progress(event)
            case e.UserInputTranscribed():
                self._reporter.presence.user_is_here()
            case e.DTMFReceived() if not self._ending.closing:
                self._reporter.presence.user_is_here()
                self._scheduler.yield_to_turn(Reason.KEYPAD)

    def _on_turn(self, message: t.TurnReport) -> None:
        closing = self._ending.closing
        match message:
            case t.UserActivity() if not closing:
                if message.speaking != self._floor.reported_user.speaking:
                    self._reporter.presence.user_is_here(speaking=message.speaking)
                self._floor.see_user(message)
            case t.WordsHeard() if self._hears_voice:
                if message.is_final:
                    self._floor.hear_final(message.turn_id)
                if not self._privacy.active:
                    self._turns.preemptive.hear(message)
            case t.NoWordsHeard(_, start, end) if self._hears_voice:
                # A sound over the agent's speech, or while it works, is no answer to anything.
                if end >= self._floor.left_at and not self._workload.has(KEEPS_USER_WAITING):
                    self._reporter.presence.not_understood(end - start)
            case t.TurnCommitted(source=source):
                self._reporter.presence.understood()
                answerable = self._hears_voice if source == "voice" else not closing
                self._turns.commit(message, wants_reply=answerable)
            case t.TurnAmended():
                self._turns.amend(message, wants_reply=self._hears_voice)
            case t.TurnTranscribed(item_id, text):
                self._turns.transcribed(item_id, text)
            case t.ListeningStopped(trailing) if closing:
                self._ending.listening_stopped()
                for turn in trailing:
                    self._turns.commit(turn, wants_reply=False)

    def _on_speech(self, message: s.SpeechReport) -> None:
        now = self.timers.now
        match message:
            case s.StageWorked():
                self._faults.note_outcome(message)
            case s.StageFailed(stage, text, final):
                self._on_event(e.ErrorOccurred(stage, text, recoverable=not final))
                self._faults.note(message)
                if speech := self._find(message.speech_id):
                    self._wait.failed(stage, speech)
                    speech.note(message, now)
            case s.SpeechPlayed() if speech := self._find(message.speech_id):
                self._scheduler.conclude(speech, message)
                if speech.failed_stage and speech.ask.origin != "apology":
                    self._faults.give_up(speech.failed_stage)
            case _ if speech := self._find(message.speech_id):
                speech.note(message, now)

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
            case s.ProbeFailed():
                self._faults.note_outcome(message)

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
                self._ending.close(reason, drain=drain)
            case EndOfInput(linger):
                self._ending.idleness.close_after(linger)
            case c.TellWhenIdle():
                self._ending.idleness.tell_reader()
            case c.UpdateSpec() | c.HandOff() | c.BeginTask() | c.EndTask():
                self._on_agent_request(message)
            case _:
                assert_never(message)

    def _on_agent_request(
        self, message: c.UpdateSpec | c.HandOff | c.BeginTask | c.EndTask
    ) -> None:
        agents = self._agents
        match message:
            case c.UpdateSpec(spec):
                agents.update(spec)
            case c.HandOff(behaviour, call_id):
                self._steps.hand_off(behaviour, call_id)
            case c.BeginTask(spec) if self._ending.closing or agents.handing_off:
                reason = Reason.CLOSED if self._ending.closing else Reason.HANDOFF
                self._shared.send(c.TaskOver(spec.behaviour, reason))
                agents.retire(spec)
            case c.BeginTask(spec):
                # A hook that awaits a task returns late, and the task must know that turn.
                self._turns.store_under_review(agents.top)
                if spec.private:
                    self._privacy.begin()
                    self._turns.preemptive.forget()
                agents.push(spec)
            case c.EndTask(behaviour) if task := agents.find(behaviour):
                agents.end_task(task)
