"""From a committed turn, through the agent's hook, to its reply; and replies that start early."""

from attrs import define, evolve

from ...messages.agents import TurnReview
from ...messages.chat import ChatMessage, LLMRequest
from ...messages.commands import Command, RunTurnHook, Speak, TurnReviewed
from ...messages.events import UserTurnDropped
from ...messages.speech import CutSpeech
from ...messages.turns import TurnAmended, TurnCommitted, WordsHeard
from ...text.words import bare, join_text
from ..timers import Timers
from .agent_stack import AgentStack
from .floor import Floor
from .history import History
from .scheduler import SpeechScheduler
from .speech import ActiveAgent, Speech, Turn

MAX_WAITING_TURNS = 64
_CUT_REASONS = {"voice": "user_turn", "keypad": "keypad", "text": "typed_text"}


@define
class PreemptiveReply:
    """The open turn's words so far, and the reply that was started on them."""

    words: WordsHeard
    attempts: int = 0
    speech: Speech | None = None
    tried: bool = False


@define
class TurnQueue:
    _timers: Timers
    _out: list[Command]
    _history: History
    _floor: Floor
    _cast: AgentStack
    _speaker: SpeechScheduler
    _guess: PreemptiveReply | None = None
    _latest: Turn | None = None

    def _turns(self) -> list[Turn]:
        frames = [*self._cast.frames, *self._cast.aborted]
        return [turn for frame in frames for turn in (frame.reviewing, *frame.waiting) if turn]

    def find_early(self, speech_id: str) -> Speech | None:
        early = [self._guess.speech if self._guess else None, *(t.early for t in self._turns())]
        return next((speech for speech in early if speech and speech.id == speech_id), None)

    @property
    def busy(self) -> bool:
        return bool(self._cast.top.reviewing or self._cast.top.waiting)

    @property
    def is_thinking(self) -> bool:
        return any(turn.thinks_at_once for turn in self._turns())

    def hear_words(self, words: WordsHeard) -> None:
        guess = self._guess
        if guess is None or guess.words.turn_id != words.turn_id:
            self.drop_guess()
            self._guess = PreemptiveReply(words)
        elif bare(guess.words.text) != bare(words.text):
            self._discard(guess.speech, "more_words")
            self._guess = PreemptiveReply(words, guess.attempts)

    def drop_guess(self) -> None:
        if self._guess is not None:
            self._discard(self._guess.speech, "turn_ended")
            self._guess = None

    def _discard(self, early: Speech | None, reason: str) -> None:
        if early is not None:
            self._out.append(CutSpeech(early.id, reason))

    def commit(self, commit: TurnCommitted, *, wants_reply: bool = True) -> None:
        now, frame = self._timers.now, self._cast.top
        if len(frame.waiting) >= MAX_WAITING_TURNS:
            return self._out.append(UserTurnDropped(commit.text, "queue_full"))
        metrics, times = {}, {"user_ended": now, "committed": now}
        if commit.start is not None and commit.end is not None:
            times["user_ended"] = commit.end
            metrics["started_speaking_at"] = round(commit.start, 6)
            metrics["stopped_speaking_at"] = round(commit.end, 6)
        message = ChatMessage("user", commit.text, metrics=metrics)
        turn = Turn(
            evolve(message, id=commit.item_id or message.id), times, wants_reply=wants_reply
        )
        if wants_reply:
            head = self._floor.head
            self._speaker.yield_to_turn(_CUT_REASONS[commit.source])
            turn.thinks_at_once = commit.source == "text" and head is not self._floor.head
        if self._guess is not None and self._guess.words.item_id == commit.item_id:
            turn.early, self._guess = self._guess.speech, None
        self._latest = turn
        frame.waiting.append(turn)

    def amend(self, amendment: TurnAmended, *, wants_reply: bool = True) -> None:
        """Late words join their turn. Its answer starts again, unless that would repeat it."""
        turn = self._latest
        if turn is not None and turn.message.id != amendment.item_id:
            turn = None
        if turn is not None and turn.review is None and turn in self._cast.top.waiting:
            turn.message = evolve(turn.message, text=join_text(turn.message.text, amendment.tail))
            return
        wants_reply &= turn is not None and not turn.answered
        for reply in [speech for speech in self._floor.queue if turn and speech.turn is turn]:
            wants_reply &= not (reply.heard and self._floor.is_protected(reply))
            if wants_reply:
                self._floor.cut(reply, "turn_amended")
        message = ChatMessage("user", amendment.tail, id=amendment.item_id)
        tail = Turn(
            message, dict(turn.times) if turn else {}, is_tail=True, wants_reply=wants_reply
        )
        tail.answered = not wants_reply
        self._latest = tail if turn is not None else self._latest
        self._cast.top.waiting.append(tail)

    def transcribed(self, item_id: str, text: str) -> None:
        for turn in self._turns():
            if turn.message.id == item_id:
                turn.message = evolve(turn.message, text=text)
        if stored := self._history.find(item_id):
            self._history.rewrite(stored, text)

    def admit(self) -> None:
        """Give waiting turns to the hook, one at a time, once what they cut is in history."""
        frame, floor = self._cast.top, self._floor
        while frame.waiting and frame.reviewing is None:
            turn = frame.waiting[0]
            behind_protected = turn.wants_reply and any(map(floor.is_protected, floor.queue))
            if floor.cutting or self._cast.changing or frame.ending or behind_protected:
                return
            if turn.review is not None:
                # The agent before this one reviewed it, and handed off before it could answer.
                self._answer(frame, frame.waiting.popleft(), None)
                continue
            self._take(frame)
            if not frame.spec.has_turn_hook or not turn.message.text:
                self._finish(frame, TurnReview(turn.message.text))
                continue
            context = tuple(i for i in self._cast.context(frame) if i.id != turn.message.id)
            timeout = floor.options.timeouts.turn_hook
            self._out.append(RunTurnHook(frame.spec.behaviour, context, turn.message, timeout))

    def _take(self, frame: ActiveAgent) -> None:
        turn = frame.waiting.popleft()
        for other in (*self._cast.frames, *self._cast.aborted):
            # A tail joins what is stored, so its turn cannot wait for an earlier agent's hook.
            if other.reviewing is not None and other.reviewing.message.id == turn.message.id:
                self.store_under_review(other)
        frame.reviewing = turn
        turn.place = self._history.reserve()
        if turn.is_tail and (stored := self._history.find(turn.message.id)):
            turn.message = evolve(stored, text=join_text(stored.text, turn.message.text))

    def reviewed(self, message: TurnReviewed) -> None:
        for frame in (*self._cast.frames, *self._cast.aborted):
            turn, is_its_hook = frame.reviewing, frame.spec.behaviour is message.behaviour
            if is_its_hook and turn is not None and turn.message.id == message.item_id:
                return self._finish(frame, message.review)

    def store_under_review(self, frame: ActiveAgent, text: str | None = None) -> None:
        if (turn := frame.reviewing) is None:
            return
        text = text or turn.message.text
        if stored := self._history.find(turn.message.id):
            # A tail may have joined it while its hook was awaiting a task.
            tail = stored.text.partition(turn.message.text)[2] if turn.message.text else ""
            self._history.rewrite(stored, text + tail)
        else:
            self._history.add(evolve(turn.message, text=text), turn.place)

    def _finish(self, frame: ActiveAgent, review: TurnReview) -> None:
        if frame.reviewing is not None and frame.reviewing.review is None:
            self.store_under_review(frame, review.text)
        turn, frame.reviewing = frame.reviewing, None
        if frame in self._cast.aborted:
            self._cast.aborted.remove(frame)
        assert turn is not None
        turn.review, turn.times["reviewed"] = review, self._timers.now
        early, turn.early = turn.early, None
        self._answer(frame, turn, early)

    def _answer(self, frame: ActiveAgent, turn: Turn, early: Speech | None) -> None:
        cast = self._cast
        superseded = any(later.wants_reply for later in cast.top.waiting)
        wanted = turn.wants_reply and turn.review is not None and turn.review.reply
        if not wanted or superseded or frame.ending or cast.is_suspended(frame):
            self._discard(early, "no_reply")
        elif cast.changing or frame is not cast.top:
            self._discard(early, "handoff")
            if turn is self._latest:
                cast.top.waiting.appendleft(turn)
        elif frame.spec.stages.llm:
            self._reply(turn, early)
        else:
            self._discard(early, "no_reply")

    def _reply(self, turn: Turn, early: Speech | None) -> None:
        if early is not None and early.work is not None and early.frame is self._cast.top:
            early.turn = turn
            request = self._speaker.request(early)
            if early.work.spec is early.frame.spec and _same_basis(early.work.request, request):
                self._speaker.mark_seen(early, request)
                return self._floor.queue.append(early)
        self._discard(early, "turn_changed")
        self._floor.queue.append(self._speaker.new_speech(Speak("", origin="turn"), turn))

    def forbid_replies(self) -> None:
        for turn in self._turns():
            turn.wants_reply = False

    def store_all(self) -> None:
        """The caller is gone: keep every word, without waiting for the hook."""
        for frame in (*self._cast.aborted, *self._cast.frames):
            while frame.reviewing is not None or frame.waiting:
                if frame.reviewing is None:
                    self._take(frame)
                self._finish(frame, TurnReview("", reply=False))

    def start_early(self) -> None:
        guess, floor, frame = self._guess, self._floor, self._cast.top
        if guess is None:
            return
        if floor.user.turn_id != guess.words.turn_id:
            return self.drop_guess()
        options = floor.options.preemptive_generation
        allowed = (
            options.enabled
            and frame.spec.stages.llm
            and guess.attempts < options.max_attempts
            and guess.words.duration <= options.max_speech_duration
        )
        if guess.tried or not allowed or floor.queue or floor.cutting or self.busy:
            return
        guess.tried, guess.attempts = True, guess.attempts + 1
        speech = guess.speech = self._speaker.new_speech(Speak("", origin="turn"))
        message = ChatMessage("user", guess.words.text, id=guess.words.item_id)
        self._speaker.start(speech, self._speaker.request(speech, [message]), early=True)
        if options.preemptive_tts:
            self._speaker.synthesise(speech)


def _same_basis(early: LLMRequest | None, final: LLMRequest) -> bool:
    if early is None or early.tools != final.tools or early.items[:-1] != final.items[:-1]:
        return False
    guessed, said = early.items[-1], final.items[-1]
    if not isinstance(guessed, ChatMessage) or not isinstance(said, ChatMessage):
        return False
    return guessed.id == said.id and bare(guessed.text) == bare(said.text)
