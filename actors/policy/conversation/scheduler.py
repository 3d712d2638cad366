"""A speech's life: asked for, generated, synthesised, played, and followed up."""

from collections.abc import Sequence

from attrs import define, evolve, field

from ...messages.chat import STILL_RUNNING, ChatItem, ChatMessage, FunctionCallOutput, LLMRequest
from ...messages.commands import Interrupt, Outcome, Speak, SpeechDone, Truncate
from ...messages.reasons import Reason
from ...messages.speech import SpeechPlayed, StartSpeech, StartSynthesis
from ..health import Health
from .agent_stack import AgentStack
from .floor import Floor
from .history import History, for_model
from .shared import Shared
from .speech import Speech, Turn
from .steps import Steps

PREPARED_AHEAD = 3
"""How many speeches at the front of the queue are worked on."""

_FAILURES = {"tts": Reason.TTS_FAILED, "say": Reason.SAY_FAILED}


@define
class SpeechScheduler:
    _shared: Shared
    _history: History
    _floor: Floor
    _agents: AgentStack
    _steps: Steps
    _health: Health
    _deferred: list[Speak] = field(factory=list)
    """Asked for during a handoff, and so meant for the new agent."""
    _count: int = 0

    def new_speech(self, ask: Speak, turn: Turn | None = None, depth: int = 0) -> Speech:
        """A speech that the supervisor asks for itself gets its handle id here."""
        if not ask.handle_id:
            self._count += 1
            ask = evolve(ask, handle_id=f"{ask.origin}_{self._count}")
        times = {"asked": self._shared.now}
        return Speech(ask.handle_id, ask, self._agents.top, depth, turn, times)

    def ask(self, ask: Speak) -> None:
        if self._agents.handing_off and ask.origin == "app":
            return self._deferred.append(ask)
        if ask.user_input:
            self._history.add(ChatMessage("user", ask.user_input))
        self._floor.add(self.new_speech(ask))

    def ask_deferred(self) -> None:
        while self._deferred and not self._agents.handing_off:
            self.ask(self._deferred.pop(0))

    def apologise(self) -> None:
        text = self._shared.options.error_message
        if text and not any(speech.ask.origin == "apology" for speech in self._floor.queue):
            self._floor.add_next(self.new_speech(Speak("", text, origin="apology")))

    def request(self, speech: Speech, extra: Sequence[ChatItem] = ()) -> LLMRequest:
        options, spec = self._shared.options, speech.agent.spec
        items = [*self._agents.context(speech.agent), *extra]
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

    def start(
        self, speech: Speech, request: LLMRequest | None, *, preemptive: bool = False
    ) -> None:
        stages, now = speech.agent.spec.stages, self._shared.now
        speech.begin_generation(request, now)
        if len(stages.llm) > 1 or len(stages.tts) > 1:
            in_order = self._health.in_order
            stages = evolve(stages, llm=in_order(stages.llm, now), tts=in_order(stages.tts, now))
        source, timeouts = request or speech.ask.script or "", self._shared.options.timeouts
        self._shared.send(StartSpeech(speech.id, source, stages, timeouts, preemptive))

    def synthesise(self, speech: Speech) -> None:
        if speech.generation is not None and not speech.generation.synthesising:
            speech.generation.begin_synthesis()
            self._shared.send(StartSynthesis(speech.id))

    def mark_seen(self, speech: Speech, request: LLMRequest) -> None:
        """This reply knows these results, so no other need speak of them."""
        if speech.agent.unseen_results:
            outputs = (item for item in request.items if isinstance(item, FunctionCallOutput))
            speech.agent.forget_results(o.call_id for o in outputs if o.output != STILL_RUNNING)

    def prepare_queue(self) -> None:
        """A reply waits for earlier replies, and for cuts, so that it knows what was heard."""
        may_reply = not self._floor.cutting
        for speech in self._floor.queue[:PREPARED_AHEAD]:
            if speech.generation is None and not speech.is_reply:
                self.start(speech, None)
            elif speech.generation is None and may_reply:
                if speech.agent not in self._agents.active:
                    speech.give_to(self._agents.top)
                self.start(speech, request := self.request(speech))
                self.mark_seen(speech, request)
            self.synthesise(speech)
            may_reply &= not speech.is_reply

    def conclude(self, speech: Speech, played: SpeechPlayed) -> None:
        """Playout is done with this speech. Its handle ends too, unless tools carry it on."""
        failure = (
            _FAILURES.get(stage, Reason.LLM_FAILED) if (stage := speech.failed_stage) else None
        )
        stopped_by = speech.cut_reason or failure
        self._floor.remove(speech)
        self._store(speech, played)
        if not stopped_by:
            # A reply with calls and no words can end before any tick has seen it on the floor.
            self._steps.start(speech)
        if played.complete and played.heard and speech.turn is not None:
            speech.turn.mark_answered()
        outcome: Outcome = "failed" if failure else "played"
        if speech.cut_reason and not played.complete:
            outcome = "cut" if speech.heard or speech.depth else "dropped"
        if (step := self._steps.of_speech(speech)) is not None:
            if stopped_by:
                self._steps.drop(step, stopped_by, cancel_tools=not failure)
                outcome = "failed" if failure else "cut"
            step.end_preamble()
        if step is None or step.dropped:
            reason = stopped_by or Reason.FINISHED
            self._shared.send(SpeechDone(speech.ask.handle_id, outcome, reason))

    def _store(self, speech: Speech, played: SpeechPlayed) -> None:
        generation, playback = speech.generation, speech.playback
        item_id = generation.item_id if generation else None
        realtime = generation.spec.stages.realtime if generation else None
        if item_id and realtime and not played.complete:
            self._shared.send(Truncate(realtime, item_id, played.position))
        if playback is None or not played.heard or not speech.ask.add_to_history:
            return
        metrics = speech.metrics(self._shared.now)
        message = ChatMessage("assistant", played.heard, not played.complete, metrics)
        self._history.add(evolve(message, id=item_id or message.id), playback.place)

    def interrupt(self, message: Interrupt) -> None:
        def chosen(ask: Speak) -> bool:
            return message.handle_id in (None, ask.handle_id)

        floor = self._floor
        for speech in [each for each in floor.queue if chosen(each.ask)]:
            if message.only_if_unheard and speech.heard:
                return
            if floor.is_protected(speech) and not message.force:
                return
            floor.cut(speech, Reason.APPLICATION)
        for step in self._steps.awaited:
            if chosen(step.speech.ask) and (message.force or not floor.is_protected(step.speech)):
                self._steps.drop(step, Reason.APPLICATION)
        for ask in [each for each in self._deferred if chosen(each)]:
            if message.force or ask.allow_interruptions:
                self._drop_deferred(ask, Reason.APPLICATION)

    def yield_to_turn(self, reason: Reason) -> None:
        self._floor.yield_to_turn(reason)
        for step in self._steps.awaited:
            if not self._floor.is_protected(step.speech):
                self._steps.drop(step, reason)

    def drop_all(self) -> None:
        """The listener is gone."""
        for speech in self._floor.queue.copy():
            self._floor.cut(speech, Reason.CLOSED, listener_gone=True)
        for step in self._steps.open:
            self._steps.drop(step, Reason.CLOSED)
        for ask in self._deferred.copy():
            self._drop_deferred(ask, Reason.CLOSED)

    def _drop_deferred(self, ask: Speak, reason: Reason) -> None:
        self._deferred.remove(ask)
        self._shared.send(SpeechDone(ask.handle_id, "dropped", reason))

    def follow_up(self) -> None:
        """Move on from the steps whose tools have all finished."""
        agents = self._agents
        for step in [each for each in self._steps.open if not each.running]:
            speech, agent = step.speech, step.speech.agent
            if (successor := step.take_successor()) is not None:
                agents.queue_handoff(successor)
            if not step.preamble_over or agents.is_suspended(agent):
                continue
            self._steps.remove(step)
            in_charge = agent is agents.top and not agent.ending and not agents.handing_off
            if step.with_results and in_charge and not step.dropped:
                self._floor.add(self._follow_up_of(speech))
            elif not step.dropped:
                self._shared.send(SpeechDone(speech.ask.handle_id, "played", Reason.FINISHED))
            if agent not in agents.active and not agent.ending:
                # The tool outlived its agent, and the user is still owed its result.
                agent.pass_results_to(agents.active[0])

    def _follow_up_of(self, speech: Speech) -> Speech:
        depth, times = speech.depth + 1, {"asked": self._shared.now}
        speech_id = f"{speech.ask.handle_id}.{depth}"
        return Speech(speech_id, speech.ask, speech.agent, depth, speech.turn, times)

    def speak_of_unseen_results(self) -> None:
        """These results lost their follow-up to a barge-in, a task or a handoff."""
        agent = self._agents.top
        ready = {
            call_id: depth
            for call_id, depth in agent.unseen_results.items()
            if self._steps.of_call(call_id) is None
        }
        if ready:
            depth = max(ready.values()) + 1
            self._floor.add(self.new_speech(Speak("", origin="result"), depth=depth))
            agent.forget_results(ready)
