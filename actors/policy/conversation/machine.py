"""The supervisor's state machine. Messages change what is known; each tick acts on all of it."""

from typing import assert_never

from attrs import define, field

from ...messages import commands as c
from ...messages import events as e
from ...messages import speech as s
from ...messages import turns as t
from ...messages.agents import AgentSpec
from ...messages.audio import AudioFrame, InputEnabled
from ...messages.caller import CommitTurn, EndOfInput, TypedText
from ...messages.options import Options, Overrides
from ..settings import resolve_options
from ..timers import Timers
from .agent_stack import AgentStack
from .ending import Ending, add_usage
from .floor import Floor
from .history import History
from .presence import AGENT_STATES, Presence
from .scheduler import SpeechScheduler
from .speech import Speech
from .steps import Steps
from .turn_queue import TurnQueue

_REMEMBERED_CHARACTERS = 400
_ROUTINE = frozenset(
    {t.Tick, s.Milestone, s.StageWorked, e.LLMRequested, e.MetricsCollected, e.AgentTranscript}
)
"""These are most of the messages, and no decision depends on them, so they need no tick."""


@define
class Shared:
    """What the other actors were last told, so that they hear only of changes."""

    session_options: Overrides
    transport_options: Overrides
    spec: AgentSpec | None = None
    view: t.FloorView = field(factory=t.FloorView)
    said: str = ""
    said_in: str = ""
    holding: AudioFrame | None = None
    news: bool = True


class Conversation:
    def __init__(self, spec: AgentSpec, options: Overrides, transport_options: Overrides) -> None:
        self.timers = timers = Timers()
        self._out: list[c.Command] = []
        out = self._out
        self._history = history = History(out)
        self._floor = Floor(Options(), timers, out, history)
        self._cast = AgentStack(timers, out, history)
        self._speaker = SpeechScheduler(
            timers, out, history, self._floor, self._cast, Steps(out, history)
        )
        self._intake = TurnQueue(timers, out, history, self._floor, self._cast, self._speaker)
        self._presence = Presence(timers, out)
        self._shared = Shared(options, transport_options)
        self._ending = Ending(
            timers, out, history, self._floor, self._cast, self._speaker, self._intake
        )
        self._presence.set_agent("listening")
        self._cast.push(spec)
        self._configure()

    def handle(self, message: c.SupervisorInput, now: float) -> list[c.Command]:
        self.timers.now = now
        self._shared.news |= type(message) not in _ROUTINE
        if isinstance(message, t.Tick):
            if not self._shared.news and not self.timers.due(self.timers.next):
                return []
            self._shared.news = False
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
        out = self._out.copy()
        self._out.clear()
        return out

    def _find(self, speech_id: str | None) -> Speech | None:
        if speech_id is None:
            return None
        return self._floor.find(speech_id) or self._intake.find_early(speech_id)

    def _on_event(self, event: e.Event) -> None:
        shared = self._shared
        self._out.append(event)
        match event:
            case e.AgentTranscript(speech_id, text):
                before = shared.said if speech_id == shared.said_in else ""
                shared.said, shared.said_in = (before + text)[-_REMEMBERED_CHARACTERS:], speech_id
                shared.news |= self._floor.user.turn_id is not None
            case e.MetricsCollected(metrics):
                self._ending.usage = add_usage(self._ending.usage, metrics)
            case e.PlaybackStarted() if speech := self._find(event.speech_id):
                self._floor.audio_started(speech)
            case e.PlaybackResumed() if speech := self._find(event.speech_id):
                speech.times.pop("stopped", None)
            case e.PlaybackPaused() if speech := self._find(event.speech_id):
                speech.times["stopped"] = self.timers.now
            case e.PlaybackFinished() if (
                speech := self._find(event.speech_id)
            ) and speech.playback:
                speech.playback.audible = False
            case e.UserInputTranscribed():
                self._presence.user_is_here()
            case e.DTMFReceived() if self._ending.closing is None:
                self._presence.user_is_here()
                self._speaker.yield_to_turn("keypad")

    def _on_turn(self, message: t.TurnReport) -> None:
        listening = self._ending.closing is None
        match message:
            case t.UserActivity() if listening:
                if message.speaking != self._floor.user.speaking:
                    self._presence.user_is_here(speaking=message.speaking)
                self._floor.see_user(message)
            case t.WordsHeard() if listening:
                if message.is_final:
                    self._floor.hear_final(message.turn_id)
                self._intake.hear_words(message)
            case t.TurnCommitted():
                self._presence.user_is_here()
                self._intake.commit(message, wants_reply=listening)
            case t.TurnAmended():
                self._intake.amend(message, wants_reply=listening)
            case t.TurnTranscribed(item_id, text):
                self._intake.transcribed(item_id, text)
            case t.ListeningStopped(trailing) if self._ending.closing is not None:
                self._ending.closing.stopped_listening = True
                for turn in trailing:
                    self._intake.commit(turn, wants_reply=False)

    def _on_speech(self, message: s.SpeechReport) -> None:
        if isinstance(message, s.StageWorked):
            return self._speaker.health.worked(message.stage, message.provider)
        if isinstance(message, s.StageFailed):
            return self._on_fault(message)
        if (speech := self._find(message.speech_id)) is None:
            return
        match message:
            case s.Milestone(_, name):
                speech.times.setdefault(name, self.timers.now)
            case s.Stalled(_, stalled) if speech.playback:
                speech.playback.audible = not stalled
            case s.ReplyGenerated(_, calls) if speech.work:
                speech.work.calls = calls
            case s.ReplyNamed(_, item_id) if speech.work:
                speech.work.item_id = item_id
            case s.SpeechPlayed():
                self._speaker.conclude(speech, message)
                failed = speech.work.failed_stage if speech.work else None
                if failed and not speech.cut_reason and speech.ask.origin != "apology":
                    self._after_final_fault(failed)

    def _on_fault(self, fault: s.StageFailed) -> None:
        self._out.append(e.ErrorOccurred(fault.stage, fault.message, recoverable=not fault.final))
        self._speaker.health.failed(fault.provider, self.timers.now)
        if not fault.final:
            return
        if fault.speech_id is None:
            self._after_final_fault(fault.stage)
        elif (speech := self._find(fault.speech_id)) and speech.work:
            speech.work.failed_stage = speech.work.failed_stage or fault.stage

    def _after_final_fault(self, stage: str) -> None:
        if self._ending.closing is None:
            self._speaker.apologise()
            self._speaker.health.failed_for_good(stage)
            if self._speaker.health.is_hopeless(stage):
                self._ending.close("error", drain=True)

    def _on_work(self, message: c.WorkReport) -> None:
        match message:
            case c.ToolFinished():
                self._speaker.steps.finish_call(message)
            case c.TurnReviewed():
                self._intake.reviewed(message)
            case c.Entered(behaviour) if frame := self._cast.find(behaviour):
                frame.entering_since = None
            case c.Exited(successor):
                self._cast.exiting = False
                if successor is not None:
                    self._cast.replace(successor)

    def _on_request(self, message: c.Request) -> None:
        match message:
            case c.Speak() if self._ending.hung_up:
                self._out.append(c.SpeechDone(message.handle_id, "dropped", "closed"))
            case c.Speak():
                self._speaker.ask(message)
            case c.Interrupt():
                self._speaker.interrupt(message)
            case TypedText(text):
                if text.strip():
                    self._on_turn(t.TurnCommitted("", text, "text"))
            case CommitTurn() | t.ClearTurn() | InputEnabled():
                self._out.append(message)
            case c.UpdateOptions(values):
                self._shared.session_options = {**self._shared.session_options, **values}
                self._shared.spec = None
            case c.Close(reason, drain):
                self._ending.close(reason, drain=drain)
            case EndOfInput(linger):
                self._ending.idleness.linger = linger
            case c.TellWhenIdle():
                self._ending.idleness.reader_waits = True
            case c.UpdateSpec() | c.HandOff() | c.BeginTask() | c.EndTask():
                self._recast(message)
            case _:
                assert_never(message)

    def _recast(self, message: c.UpdateSpec | c.HandOff | c.BeginTask | c.EndTask) -> None:
        cast = self._cast
        match message:
            case c.UpdateSpec(spec) if frame := cast.find(spec.behaviour):
                frame.spec = spec
            case c.HandOff(behaviour, call_id):
                step = self._speaker.steps.of_call(call_id)
                if step is not None and step.running:
                    step.successor = behaviour
                else:
                    cast.successors.append(behaviour)
            case c.BeginTask(spec) if self._ending.closing or cast.changing:
                self._out.append(
                    c.TaskOver(spec.behaviour, "closed" if self._ending.closing else "handoff")
                )
            case c.BeginTask(spec):
                self._intake.store_under_review(cast.top)
                waiting, cast.top.waiting = cast.top.waiting, type(cast.top.waiting)()
                cast.push(spec)
                cast.top.waiting = waiting
            case c.EndTask(behaviour) if frame := cast.find(behaviour):
                cast.pop_to(cast.frames.index(frame) + 1, "parent_ended")
                frame.ending = True

    def _configure(self) -> None:
        shared, spec = self._shared, self._cast.top.spec
        if spec is shared.spec:
            return
        shared.spec = spec
        options = resolve_options(spec, shared.session_options, shared.transport_options)
        self._floor.options = options
        self._out += [
            t.Configure(options, spec.stages, spec.has_turn_hook),
            c.AgentChanged(spec.behaviour, options),
        ]

    def _tick(self) -> None:
        floor, speaker = self._floor, self._speaker
        floor.expire_silence()
        speaker.follow_up()
        self._move_cast()
        self._intake.admit()
        if self._floor_is_free():
            speaker.speak_of_unseen_results()
        self._ending.tick()
        speaker.prepare_queue()
        floor.tick()
        if (head := floor.head) and head.playback and head.playback.gate == "open":
            speaker.start_tools(head)
        self._intake.start_early()
        self._publish()

    def _move_cast(self) -> None:
        cast, speaker = self._cast, self._speaker
        if cast.top.ending and not cast.top.reviewing and not speaker.is_running_tools(cast.top):
            cast.pop_to(len(cast.frames) - 1, "completed")
            speaker.follow_up()
        if self._ending.closing is not None:
            cast.successors.clear()
        if cast.successors and not cast.exiting:
            cast.pop_to(1, "handoff")
            cast.begin_exit(self._floor.options.timeouts.close)
        self._configure()
        while speaker.deferred and not cast.changing:
            speaker.ask(speaker.deferred.pop(0))

    def _floor_is_free(self) -> bool:
        floor, cast = self._floor, self._cast
        taken = floor.queue or floor.cutting or floor.user.holding or floor.user.deciding
        unsettled = self._intake.busy or cast.changing or cast.top.ending
        return not (taken or unsettled or self._ending.hung_up or self._speaker.is_thinking)

    def _agent_state(self) -> e.AgentState:
        playback = self._floor.head.playback if self._floor.head else None
        facts = {
            "paused": playback is not None and playback.gate == "paused",
            "audio plays": playback is not None and playback.audible,
            "a reply is on its way": self._speaker.is_thinking or self._intake.is_thinking,
        }
        return next((state for fact, state in AGENT_STATES if facts[fact]), "listening")

    def _publish(self) -> None:
        floor, closing = self._floor, self._ending.closing
        if closing is not None and closing.done:
            return
        state = self._agent_state()
        winding_down = closing is not None and (closing.hung_up or not self._ending.has_work())
        if not floor.cutting and not winding_down:
            self._presence.set_agent(state)
        tools_run = self._speaker.is_running_tools()
        busy = tools_run or self._intake.busy or bool(floor.queue) or closing is not None
        self._presence.tick(busy=busy, timeout=floor.options.user_away_timeout)
        self._show_floor()
        self._set_hold_audio(waiting=tools_run and not self._ending.hung_up)

    def _show_floor(self) -> None:
        shared, floor = self._shared, self._floor
        # The agent's words change all the time, and matter only while the user has a turn open.
        said = shared.said if floor.user.turn_id is not None else shared.view.agent_said
        if floor.view(said) != shared.view:
            shared.view = floor.view(shared.said)
            self._out.append(shared.view)

    def _set_hold_audio(self, *, waiting: bool) -> None:
        user, queue = self._floor.user, self._floor.queue
        talking = (
            user.speaking or user.deciding or any(each.heard or each.is_reply for each in queue)
        )
        hold = self._cast.top.spec.hold_audio if waiting and not talking else None
        if hold is not self._shared.holding:
            self._shared.holding = hold
            self._out.append(s.SetHoldAudio(hold))
