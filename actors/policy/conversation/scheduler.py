"""A speech's life: asked for, generated, synthesised, played, and followed up."""

from collections.abc import Sequence

from attrs import define, evolve, field

from ...messages.chat import ChatItem, ChatMessage, FunctionCallOutput, LLMRequest
from ...messages.commands import Command, Interrupt, Outcome, Speak, SpeechDone, Truncate
from ...messages.speech import SpeechPlayed, StartSpeech, StartSynthesis
from ..health import Health
from ..timers import Timers
from .agent_stack import AgentStack
from .floor import Floor
from .history import History, for_model
from .speech import ActiveAgent, Speech, Turn, Work
from .steps import Step, Steps

PREPARED_AHEAD = 3
"""How many speeches at the front of the queue are worked on."""


@define
class SpeechScheduler:
    _timers: Timers
    _out: list[Command]
    _history: History
    _floor: Floor
    _cast: AgentStack
    steps: Steps
    health: Health = field(factory=Health)
    deferred: list[Speak] = field(factory=list)
    """Asked for during a handoff, and so meant for the new agent."""
    _count: int = 0

    def new_speech(self, ask: Speak, turn: Turn | None = None) -> Speech:
        """A speech that the supervisor asks for itself gets its handle id here."""
        if not ask.handle_id:
            self._count += 1
            ask = evolve(ask, handle_id=f"{ask.origin}_{self._count}")
        times = {"asked": self._timers.now}
        return Speech(ask.handle_id, ask, self._cast.top, turn=turn, times=times)

    def ask(self, ask: Speak) -> None:
        if self._cast.changing and ask.origin == "app":
            return self.deferred.append(ask)
        if ask.user_input:
            self._history.add(ChatMessage("user", ask.user_input))
        self._floor.queue.append(self.new_speech(ask))

    def apologise(self) -> None:
        text = self._floor.options.error_message
        queue = self._floor.queue
        if text and not any(speech.ask.origin == "apology" for speech in queue):
            has_floor = bool(queue) and queue[0].playback is not None
            queue.insert(+has_floor, self.new_speech(Speak("", text, origin="apology")))

    def request(self, speech: Speech, extra: Sequence[ChatItem] = ()) -> LLMRequest:
        options, spec = self._floor.options, speech.frame.spec
        items = [*self._cast.context(speech.frame), *extra]
        if (turn := speech.turn) is not None and (review := turn.review) is not None:
            items = [item for item in items if item.id not in review.removed]
            at = next((n for n, item in enumerate(items) if item.id == turn.message.id), len(items))
            items[at:at] = review.added
        hidden = speech.ask.origin == "enter"
        tools = tuple(t.schema for t in spec.tools if not (hidden and t.ignore_on_enter))
        return LLMRequest(
            for_model(spec.instructions, items, options.max_history_items),
            tools if speech.depth < options.max_tool_steps else (),
            speech.ask.instructions if speech.depth == 0 else None,
            spec.stages.language,
        )

    def start(self, speech: Speech, request: LLMRequest | None, *, early: bool = False) -> None:
        spec, now = speech.frame.spec, self._timers.now
        speech.work = Work(spec, request)
        if speech.depth:
            speech.times["requested"] = now
        stages = spec.stages
        if len(stages.llm) > 1 or len(stages.tts) > 1:
            llm, tts = self.health.in_order(stages.llm, now), self.health.in_order(stages.tts, now)
            stages = evolve(stages, llm=llm, tts=tts)
        source = request or speech.ask.script or ""
        self._out.append(
            StartSpeech(speech.id, source, stages, self._floor.options.timeouts, early)
        )

    def synthesise(self, speech: Speech) -> None:
        if speech.work is not None and not speech.work.synthesising:
            speech.work.synthesising = True
            self._out.append(StartSynthesis(speech.id))

    def mark_seen(self, speech: Speech, request: LLMRequest) -> None:
        unseen = speech.frame.unseen_results
        for item in request.items if unseen else ():
            if isinstance(item, FunctionCallOutput) and not item.id.endswith("_running"):
                unseen.pop(item.call_id, None)

    def prepare_queue(self) -> None:
        """A reply waits for earlier replies, and for cuts, so that it knows what was heard."""
        may_reply = not self._floor.cutting
        for speech in self._floor.queue[:PREPARED_AHEAD]:
            if speech.work is None and not speech.is_reply:
                self.start(speech, None)
            elif speech.work is None and may_reply:
                if speech.frame not in self._cast.frames:
                    speech.frame = self._cast.top
                self.start(speech, request := self.request(speech))
                self.mark_seen(speech, request)
            self.synthesise(speech)
            may_reply &= not speech.is_reply

    def start_tools(self, speech: Speech) -> None:
        if speech.work is not None and speech.work.calls:
            if speech.depth < self._floor.options.max_tool_steps:
                self.steps.start(speech, speech.work, self._floor.options.timeouts.tool)
            speech.work.calls = ()

    def conclude(self, speech: Speech, played: SpeechPlayed) -> None:
        work = speech.work
        failed = work.failed_stage if work and not speech.cut_reason else None
        self._floor.remove(speech)
        self._store(speech, played)
        if not speech.cut_reason and not failed:
            self.start_tools(speech)
        if played.complete and played.heard and speech.turn is not None:
            speech.turn.answered = True
        outcome: Outcome = "failed" if failed else "played"
        if speech.cut_reason and not played.complete:
            outcome = "cut" if speech.heard or speech.depth else "dropped"
        reason = speech.cut_reason or (f"{failed}_failed" if failed else "finished")
        if (step := self.steps.of_speech(speech)) is not None:
            if speech.cut_reason or failed:
                self.steps.drop(step, reason, barge_in=not failed)
                outcome = "failed" if failed else "cut"
            step.preamble_over = True
        if step is None or step.dropped:
            self._out.append(SpeechDone(speech.ask.handle_id, outcome, reason))

    def _store(self, speech: Speech, played: SpeechPlayed) -> None:
        work, playback = speech.work, speech.playback
        if work and work.item_id and work.spec.stages.realtime and not played.complete:
            self._out.append(Truncate(work.spec.stages.realtime, work.item_id, played.position))
        if playback is None or not played.heard or not speech.ask.add_to_history:
            return
        metrics = speech.metrics(self._timers.now)
        message = ChatMessage("assistant", played.heard, not played.complete, metrics)
        if work and work.item_id:
            message = evolve(message, id=work.item_id)
        self._history.add(message, playback.place)

    def interrupt(self, message: Interrupt) -> None:
        def chosen(ask: Speak) -> bool:
            return message.handle_id in (None, ask.handle_id)

        floor = self._floor
        for speech in [each for each in floor.queue if chosen(each.ask)]:
            if message.only_if_unheard and speech.heard:
                return
            if floor.is_protected(speech) and not message.force:
                return
            floor.cut(speech, "application")
        for step in self._awaited_steps():
            if chosen(step.speech.ask) and (message.force or not floor.is_protected(step.speech)):
                self.steps.drop(step, "application")
        for ask in [each for each in self.deferred if chosen(each)]:
            if message.force or ask.allow_interruptions:
                self.deferred.remove(ask)
                self._out.append(SpeechDone(ask.handle_id, "dropped", "application"))

    def _awaited_steps(self) -> list[Step]:
        """Steps whose follow-up is to come, but for those that wait on a task."""
        steps = [step for step in self.steps.open if not step.dropped]
        return [step for step in steps if not self._cast.is_suspended(step.speech.frame)]

    @property
    def is_thinking(self) -> bool:
        return any(speech.is_reply for speech in self._floor.queue) or bool(self._awaited_steps())

    def is_running_tools(self, frame: ActiveAgent | None = None) -> bool:
        """In this frame, or anywhere but under a task."""
        frames = [step.speech.frame for step in self.steps.open if step.running]
        return frame in frames if frame else not all(map(self._cast.is_suspended, frames))

    def yield_to_turn(self, reason: str) -> None:
        self._floor.yield_to_turn(reason)
        for step in self._awaited_steps():
            if not self._floor.is_protected(step.speech):
                self.steps.drop(step, reason)

    def follow_up(self) -> None:
        """Move on from the steps whose tools have all finished."""
        for step in [each for each in self.steps.open if not each.running]:
            speech, frame = step.speech, step.speech.frame
            if step.successor is not None:
                self._cast.successors.append(step.successor)
                for call_id in step.with_results:
                    frame.unseen_results.pop(call_id, None)
                step.successor, step.with_results = None, []
            if not step.preamble_over or self._cast.is_suspended(frame):
                continue
            self.steps.open.remove(step)
            in_charge = frame is self._cast.top and not frame.ending and not self._cast.changing
            if step.with_results and in_charge and not step.dropped:
                self._queue_follow_up(speech)
            elif not step.dropped:
                self._out.append(SpeechDone(speech.ask.handle_id, "played", "finished"))
            if frame not in self._cast.frames and not frame.ending:
                self._cast.frames[0].unseen_results |= frame.unseen_results
                frame.unseen_results = {}

    def _queue_follow_up(self, speech: Speech) -> None:
        depth = speech.depth + 1
        following = Speech(f"{speech.ask.handle_id}.{depth}", speech.ask, speech.frame, depth)
        following.turn, following.times["asked"] = speech.turn, self._timers.now
        self._floor.queue.append(following)

    def speak_of_unseen_results(self) -> None:
        frame = self._cast.top
        running = {call.call_id for step in self.steps.open for call in step.calls}
        depths = [
            depth for call_id, depth in frame.unseen_results.items() if call_id not in running
        ]
        if depths:
            speech = self.new_speech(Speak("", origin="result"))
            speech.depth = max(depths) + 1
            self._floor.queue.append(speech)
            frame.unseen_results = {k: v for k, v in frame.unseen_results.items() if k in running}
