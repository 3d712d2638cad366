"""From a committed turn, through the agent's hook, to its reply."""

from attrs import define, evolve

from ...messages.agents import PRIVATE_TEXT, TurnReview
from ...messages.chat import ChatMessage
from ...messages.commands import RunTurnHook, Speak, TurnReviewed
from ...messages.events import UserTurnDropped
from ...messages.reasons import Reason
from ...messages.turns import TurnAmended, TurnCommitted
from ...text.words import join_text
from .agent_stack import ActiveAgent, AgentStack
from .floor import Floor
from .history import History
from .preemptive import PreemptiveReply
from .privacy import Privacy
from .scheduler import SpeechScheduler
from .shared import Shared
from .speech import Speech, Turn
from .waiting import CallerWait

MAX_WAITING_TURNS = 64
_CUT_REASONS = {"voice": Reason.USER_TURN, "keypad": Reason.KEYPAD, "text": Reason.TYPED_TEXT}


@define
class TurnQueue:
    _shared: Shared
    _history: History
    _floor: Floor
    _agents: AgentStack
    _scheduler: SpeechScheduler
    preemptive: PreemptiveReply
    _privacy: Privacy
    _wait: CallerWait
    _latest: Turn | None = None

    def _holders(self) -> list[ActiveAgent]:
        """The agents that may hold a turn, those with the oldest turns first."""
        return [*self._agents.left_in_hook, *self._agents.active]

    def _turns(self) -> list[Turn]:
        held = ((agent.reviewing, *agent.waiting) for agent in self._holders())
        return [turn for turns in held for turn in turns if turn]

    @property
    def preemptive_speeches(self) -> list[Speech]:
        speeches = [self.preemptive.speech, *(turn.preemptive for turn in self._turns())]
        return [speech for speech in speeches if speech is not None]

    @property
    def is_thinking(self) -> bool:
        return any(turn.thinks_at_once for turn in self._turns())

    def commit(self, commit: TurnCommitted, *, wants_reply: bool) -> None:
        now, agent, head = self._shared.now, self._agents.top, self._floor.head
        # Typing after a private task is a new message. Speech or keys may go on with the old one.
        private = agent.spec.private or (self._privacy.active and commit.source != "text")
        if len(agent.waiting) >= MAX_WAITING_TURNS:
            text = PRIVATE_TEXT if private else commit.text
            return self._shared.send(UserTurnDropped(text, Reason.QUEUE_FULL))
        metrics, times = {}, {"user_ended": now, "committed": now}
        if commit.start is not None and commit.end is not None:
            times["user_ended"] = commit.end
            metrics["started_speaking_at"] = round(commit.start, 6)
            metrics["stopped_speaking_at"] = round(commit.end, 6)
        message = ChatMessage("user", commit.text, metrics=metrics)
        if wants_reply:
            self._scheduler.yield_to_turn(_CUT_REASONS[commit.source])
        self._latest = Turn(
            evolve(message, id=commit.item_id or message.id),
            times,
            self.preemptive.take(commit.item_id),
            wants_reply=wants_reply,
            thinks_at_once=commit.source == "text" and head is not self._floor.head,
            skips_hook=not wants_reply,
            private=private,
        )
        self._wait.begin(self._latest)
        agent.add_turn(self._latest)

    def amend(self, amendment: TurnAmended, *, wants_reply: bool) -> None:
        """Late words join their turn. Its answer starts again, unless that would repeat it."""
        turn = self._latest
        if turn is not None and turn.message.id != amendment.item_id:
            turn = None
        if turn is not None and turn.review is None and turn in self._agents.top.waiting:
            return turn.reword(join_text(turn.message.text, amendment.tail))
        stored = self._history.find(amendment.item_id)
        private = turn.private if turn else stored is not None and stored.text == PRIVATE_TEXT
        # History has no words to join a private tail to.
        text = join_text(turn.message.text, amendment.tail) if turn and private else amendment.tail
        skips_hook = not wants_reply
        wants_reply &= turn is not None and not turn.answered
        for reply in [speech for speech in self._floor.queue if turn and speech.turn is turn]:
            wants_reply &= not (reply.heard and self._floor.is_protected(reply))
            if wants_reply:
                self._floor.cut(reply, Reason.TURN_AMENDED)
        tail = Turn(
            ChatMessage("user", text, id=amendment.item_id),
            dict(turn.times) if turn else {},
            is_tail=not private,
            wants_reply=wants_reply,
            answered=not wants_reply,
            skips_hook=skips_hook,
            private=private,
        )
        self._latest = tail if turn is not None else self._latest
        self._agents.top.add_turn(tail)

    def transcribed(self, item_id: str, text: str) -> None:
        """A speech-to-speech model's transcript can come long after its turn."""
        for turn in self._turns():
            if turn.message.id == item_id:
                turn.reword(text)
        if (stored := self._history.find(item_id)) and stored.text != PRIVATE_TEXT:
            self._history.rewrite(stored, text)

    def admit(self) -> None:
        """Give waiting turns to the hook, one at a time, once what they cut is in history."""
        agent, floor = self._agents.top, self._floor
        while agent.waiting and agent.reviewing is None:
            turn = agent.waiting[0]
            behind_protected = turn.wants_reply and any(map(floor.is_protected, floor.queue))
            if floor.cutting or self._agents.handing_off or agent.ending or behind_protected:
                return
            if turn.review is not None:
                # The agent before this one reviewed it, and handed off before it could answer.
                self._answer(agent, agent.next_turn())
                continue
            self._begin_review(agent)
            if turn.skips_hook or not agent.spec.has_turn_hook or not turn.message.text:
                self._end_review(agent, TurnReview(turn.message.text))
                continue
            context = tuple(
                i for i in self._history.known_to(agent.spec) if i.id != turn.message.id
            )
            self._wait.hook_started()
            timeout = self._shared.options.timeouts.turn_hook
            self._shared.send(RunTurnHook(agent.spec.behaviour, context, turn.message, timeout))

    def _begin_review(self, agent: ActiveAgent) -> None:
        turn = agent.next_turn()
        message = turn.message
        for other in self._holders():
            # A tail joins what is stored, so its turn cannot wait for an earlier agent's hook.
            if other.reviewing is not None and other.reviewing.message.id == message.id:
                self.store_under_review(other)
        if turn.is_tail and (stored := self._history.find(message.id)):
            message = evolve(stored, text=join_text(stored.text, message.text))
        if agent.spec.private:
            turn.make_private()
        elif turn.private:
            message = evolve(message, text=PRIVATE_TEXT)
        agent.set_reviewing(turn)
        turn.begin_review(self._history.reserve(), message)

    def reviewed(self, message: TurnReviewed) -> None:
        for agent in (*self._agents.active, *self._agents.left_in_hook):
            turn, is_its_hook = agent.reviewing, agent.spec.behaviour is message.behaviour
            if is_its_hook and turn is not None and turn.message.id == message.item_id:
                return self._end_review(agent, message.review)

    def store_under_review(self, agent: ActiveAgent, text: str | None = None) -> None:
        if (turn := agent.reviewing) is None:
            return
        text = PRIVATE_TEXT if turn.private else text or turn.message.text
        stored = self._history.find(turn.message.id)
        if stored is not None and turn.private:
            return
        if stored is not None:
            # A tail may have joined it while its hook was awaiting a task.
            tail = stored.text.partition(turn.message.text)[2] if turn.message.text else ""
            self._history.rewrite(stored, text + tail)
        else:
            self._history.add(evolve(turn.message, text=text), turn.place)

    def _end_review(self, agent: ActiveAgent, review: TurnReview) -> None:
        turn = agent.reviewing
        assert turn is not None
        if turn.review is None:
            self.store_under_review(agent, review.text)
        agent.set_reviewing(None)
        turn.end_review(review, self._shared.now)
        self._wait.hook_returned()
        self._answer(agent, turn)

    def _answer(self, agent: ActiveAgent, turn: Turn) -> None:
        agents, preemptive = self._agents, turn.take_preemptive()
        reason = self._why_no_reply(agent, turn)
        if reason is None:
            reply = self.preemptive.adopt(preemptive, turn)
            self._floor.add(reply or self._scheduler.new_speech(Speak("", origin="turn"), turn))
            return
        self.preemptive.discard(preemptive, reason if reason is Reason.HANDOFF else Reason.NO_REPLY)
        if reason is Reason.HANDOFF and turn is self._latest:
            agents.top.add_turn(turn, first=True)
        elif not (self._floor.queue or turn.answered or agent.ending):
            self._wait.no_reply(turn, reason)

    def _why_no_reply(self, agent: ActiveAgent, turn: Turn) -> Reason | None:
        agents = self._agents
        if not turn.wants_reply or agent.ending or agents.is_suspended(agent):
            return Reason.NO_REPLY
        if turn.review is None or not turn.review.reply:
            return Reason.STOP_RESPONSE
        if any(later.wants_reply for later in agents.top.waiting):
            return Reason.NEWER_TURN
        if agents.handing_off or agent is not agents.top:
            return Reason.HANDOFF
        return None if agent.spec.stages.llm else Reason.NO_LLM

    def close(self, *, hung_up: bool) -> None:
        """No hook starts after a close, but for a message that was typed just before it."""
        hook_is_free = self._agents.top.reviewing is None
        self.preemptive.forget()
        for agent in self._holders():
            if hung_up and agent.reviewing is not None:
                agent.reviewing.store_only()
            for turn in agent.waiting:
                just_typed = turn.times.get("user_ended") == self._shared.now and hook_is_free
                if hung_up or (agent.spec.has_turn_hook and not just_typed and not turn.review):
                    turn.store_only()

    def store_all(self) -> None:
        """The caller is gone: keep every word, without waiting for the hook."""
        for agent in self._holders():
            while agent.reviewing is not None or agent.waiting:
                if agent.reviewing is None:
                    self._begin_review(agent)
                self._end_review(agent, TurnReview("", reply=False))
