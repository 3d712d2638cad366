"""A speech's life: asked for, generated, synthesised, played, and followed up."""

from collections.abc import Sequence

from attrs import define, evolve, field

from ...messages.agents import PRIVATE_TEXT
from ...messages.chat import ChatItem, ChatMessage, FunctionCallOutput, LLMRequest
from ...messages.commands import Interrupt, Outcome, Speak, SpeechDone, Truncate
from ...messages.events import ErrorOccurred
from ...messages.reasons import Reason
from ...messages.speech import SpeechPlayed, StartSpeech, StartSynthesis
from ..health import Health
from ..settings import voice_takes_turns
from ..tokens import fit
from .agent_stack import AgentStack
from .floor import Floor
from .history import History
from .requests import for_model, is_running
from .shared import Shared
from .speech import Speech, Turn
from .steps import Steps
from .waiting import CallerWait

PREPARED_AHEAD = 3
"""How many speeches at the front of the queue are worked on."""
_AT_THE_START = 0.05
"""What the application asks for this early is a greeting, as if `on_enter` had asked."""
_TELL_PROGRESS = "A tool is still running, and reports: {}\nTell the user that, in a few words."
_NO_CALL = "this reply had to call a tool, and the model called none"
_FAILURES = {"tts": Reason.TTS_FAILED, "say": Reason.SAY_FAILED}


@define
class SpeechScheduler:
    _shared: Shared
    _history: History
    _floor: Floor
    _agents: AgentStack
    _steps: Steps
    _health: Health
    _wait: CallerWait
    _deferred: list[Speak] = field(factory=list)
    """Asked for during a handoff, and so meant for the new agent."""
    _count: int = 0

    def new_speech(
        self, ask: Speak, turn: Turn | None = None, depth: int = 0, *, is_greeting: bool = False
    ) -> Speech:
        """A speech that the supervisor asks for itself gets its handle id here."""
        if not ask.handle_id:
            self._count += 1
            ask = evolve(ask, handle_id=f"{ask.origin}_{self._count}")
        times = {"asked": self._shared.now}
        return Speech(
            ask.handle_id, ask, self._agents.top, depth, turn, times, is_greeting=is_greeting
        )

    def ask(self, ask: Speak) -> None:
        if self._agents.handing_off and ask.origin == "app":
            return self._deferred.append(ask)
        if ask.user_input:
            self._history.add(ChatMessage("user", ask.user_input))
        self._floor.add(self.new_speech(ask, is_greeting=self._greets(ask)))
        self._agents.top.greeted()

    def _greets(self, ask: Speak) -> bool:
        """A plain reply is none: the reply to the user's turn will do as well."""
        agents = self._agents
        opens = ask.origin == "enter" or (ask.origin == "app" and self._shared.now < _AT_THE_START)
        is_first = len(agents.active) == 1 and not agents.top.has_greeted
        return opens and is_first and bool(ask.script or ask.instructions or ask.recording)

    def ask_deferred(self) -> None:
        while self._deferred and not self._agents.handing_off:
            self.ask(self._deferred.pop(0))

    def apologise(self) -> None:
        text = self._shared.options.error_message
        if text and not any(speech.ask.origin == "apology" for speech in self._floor.queue):
            self._floor.add_next(self.new_speech(Speak("", text, origin="apology")))

    def request(self, speech: Speech, extra: Sequence[ChatItem] = ()) -> LLMRequest:
        options, spec = self._shared.options, speech.agent.spec
        items = [*self._history.known_to(spec), *extra]
        if (turn := speech.turn) is not None and (review := turn.review) is not None:
            items = [item for item in items if item.id not in review.removed]
            at = next((n for n, item in enumerate(items) if item.id == turn.message.id), len(items))
            items[at:at] = review.added
        # A follow-up is not bound by what its reply was asked, or it would call the tool for ever.
        ask, is_first = speech.ask, speech.depth == 0
        choice = ask.tool_choice if is_first or ask.tool_choice == "none" else None
        offered = spec.tools if choice != "none" and speech.depth < options.max_tool_steps else ()
        if choice not in (None, "none", "required"):
            offered = tuple(tool for tool in offered if tool.schema.name == choice)
        elif ask.origin == "enter":
            offered = tuple(tool for tool in offered if not tool.ignore_on_enter)
        request = LLMRequest(
            for_model(spec.instructions, items, options.max_history_items, self._steps.progress),
            tuple(tool.schema for tool in offered),
            ask.instructions if is_first else None,
            spec.stages.language,
            tool_choice="required" if choice and offered else "auto",
        )
        return fit(request, options.context.max_tokens)

    def start(
        self, speech: Speech, request: LLMRequest | None, *, preemptive: bool = False
    ) -> None:
        stages, now = speech.agent.spec.stages, self._shared.now
        speech.begin_generation(request)
        if len(stages.llm) > 1 or len(stages.tts) > 1:
            in_order = self._health.in_order
            stages = evolve(stages, llm=in_order(stages.llm, now), tts=in_order(stages.tts, now))
        source, options = request or speech.ask.script or "", self._shared.options
        self._shared.send(
            StartSpeech(
                speech.id,
                source,
                stages,
                options.timeouts,
                preemptive,
                speech.ask.recording,
                options.tts_text,
            )
        )

    def synthesise(self, speech: Speech) -> None:
        if speech.generation is not None and not speech.generation.synthesising:
            speech.generation.begin_synthesis()
            self._shared.send(StartSynthesis(speech.id))

    def mark_seen(self, speech: Speech, items: Sequence[ChatItem]) -> None:
        """This reply knows these results and all progress, so no other need speak of them."""
        if speech.agent.unseen_results:
            outputs = (item for item in items if isinstance(item, FunctionCallOutput))
            speech.agent.forget_results(o.call_id for o in outputs if not is_running(o))
        self._steps.take_unseen_progress()

    def prepare_queue(self) -> None:
        """A reply waits for earlier replies, cuts and greetings, to know what was heard."""
        may_reply, greeting = not self._floor.cutting, False
        for speech in self._floor.queue[:PREPARED_AHEAD]:
            if speech.generation is None and not speech.is_reply:
                self.start(speech, None)
            elif speech.generation is None and may_reply and not (greeting and speech.turn):
                if speech.agent not in self._agents.active:
                    speech.give_to(self._agents.top)
                self.start(speech, self.request(speech))
                # A result that was edited out of this request would be missing from the next too.
                self.mark_seen(speech, self._history.items)
            self.synthesise(speech)
            may_reply &= not speech.is_reply
            greeting |= speech.is_greeting

    def conclude(self, speech: Speech, played: SpeechPlayed) -> None:
        """Playout is done with this speech. Its handle ends too, unless tools carry it on."""
        failure = (
            _FAILURES.get(stage, Reason.LLM_FAILED) if (stage := speech.failed_stage) else None
        )
        stopped_by = speech.cut_reason or failure
        self._floor.remove(speech)
        if played.heard and not speech.latency:
            # With no TTS there is no sound, and showing the text ends the wait.
            speech.measured(self._wait.end_with(speech))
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
        if step is None or not step.awaited:
            reason, unheard = stopped_by or Reason.FINISHED, played.remaining
            unheard = 0.0 if outcome == "played" else unheard
            self._shared.send(SpeechDone(speech.ask.handle_id, outcome, reason, unheard))
        if step is None:
            # What played while this turn waited its place was no answer to it.
            is_empty = not (stopped_by or speech.heard or played.heard or speech.depth)
            self._wait.no_reply(speech.turn, stopped_by or Reason.EMPTY_REPLY, always=is_empty)
            request = speech.generation.request if speech.generation else None
            if request and request.tool_choice == "required" and not stopped_by:
                self._shared.send(ErrorOccurred("llm", _NO_CALL, recoverable=True))

    def _store(self, speech: Speech, played: SpeechPlayed) -> None:
        generation, playback = speech.generation, speech.playback
        item_id = generation.item_id if generation else None
        realtime = generation.spec.stages.realtime if generation else None
        if item_id and realtime and not played.complete:
            self._shared.send(Truncate(realtime, item_id, played.position))
        if playback is None or not played.heard or not speech.ask.add_to_history:
            return
        text = PRIVATE_TEXT if speech.ask.private else played.heard
        metrics = speech.metrics(self._shared.now)
        message = ChatMessage("assistant", text, not played.complete, metrics)
        # Signed reasoning belongs to the whole reply, and a vendor may refuse it with a part.
        data = generation.provider_data if generation and played.complete else {}
        message = evolve(message, id=item_id or message.id, provider_data=data)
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
            floor.cut(speech, Reason.APPLICATION)
        # With push-to-talk, a plain `interrupt()` is how the user barges in.
        silences = message.force or message.handle_id or voice_takes_turns(self._shared.options)
        for step in self._steps.unsuspended if message.force else self._steps.awaited:
            if chosen(step.speech.ask) and (message.force or not floor.is_protected(step.speech)):
                self._steps.drop(step, Reason.APPLICATION)
                if silences:
                    self._steps.silence(step)
        if message.force and message.handle_id is None:
            self._agents.top.forget_results(self._agents.top.unseen_results)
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
            if step.with_results and in_charge and step.awaited:
                self._floor.add(self._follow_up_of(speech))
            elif step.awaited:
                self._shared.send(SpeechDone(speech.ask.handle_id, "played", Reason.FINISHED, 0))
                if in_charge and not (self._floor.queue or self._steps.open):
                    self._wait.no_reply(speech.turn, Reason.NO_REPLY)
            if agent not in agents.active and not agent.ending:
                # The tool outlived its agent, and the user is still owed its result.
                agent.pass_results_to(agents.active[0])

    def _follow_up_of(self, speech: Speech) -> Speech:
        depth, times = speech.depth + 1, {"asked": self._shared.now}
        speech_id = f"{speech.ask.handle_id}.{depth}"
        return Speech(speech_id, speech.ask, speech.agent, depth, speech.turn, times)

    def speak_of_tools(self) -> None:
        """Tell of results that lost their follow-up, or else of progress."""
        agent = self._agents.top
        ready = {
            call_id: depth
            for call_id, depth in agent.unseen_results.items()
            if (step := self._steps.of_call(call_id)) is None or step.progress
        }
        if ready:
            depth = max(ready.values()) + 1
            self._floor.add(self.new_speech(Speak("", origin="result"), depth=depth))
            agent.forget_results(ready)
        elif agent.spec.stages.llm and (news := self._steps.take_unseen_progress()):
            instructions = _TELL_PROGRESS.format(" ".join(news))
            ask = Speak("", instructions=instructions, origin="progress", tool_choice="none")
            self._floor.add(self.new_speech(ask))
