"""Replies that start on a turn's words so far, before the turn is committed."""

from attrs import define

from ...messages.chat import ChatMessage, LLMRequest
from ...messages.commands import Speak
from ...messages.reasons import Reason
from ...messages.speech import CutSpeech
from ...messages.turns import WordsHeard
from ...text.words import bare
from .agent_stack import AgentStack
from .scheduler import SpeechScheduler
from .shared import Shared
from .speech import Speech, Turn


@define
class PreemptiveReply:
    """The open turn's words so far, and the reply that was started on them."""

    _shared: Shared
    _agents: AgentStack
    _scheduler: SpeechScheduler
    speech: Speech | None = None
    _words: WordsHeard | None = None
    _attempts: int = 0

    def hear(self, words: WordsHeard) -> None:
        if self._words is None or self._words.turn_id != words.turn_id:
            self.forget()
            self._words = words
        elif bare(self._words.text) != bare(words.text):
            self.discard(self.speech, Reason.MORE_WORDS)
            self._words, self.speech = words, None

    def forget(self) -> None:
        self.discard(self.speech, Reason.TURN_ENDED)
        self._words, self.speech, self._attempts = None, None, 0

    def take(self, item_id: str) -> Speech | None:
        """Give the reply to the turn that has just been committed, if it was made for that turn."""
        if self._words is None or self._words.item_id != item_id:
            return None
        speech, self.speech = self.speech, None
        self.forget()
        return speech

    def discard(self, speech: Speech | None, reason: Reason) -> None:
        # It was never in the floor's queue, so nothing waits to learn how much was heard.
        if speech is not None:
            self._shared.send(CutSpeech(speech.id, reason))

    def tick(self, open_turn: int | None, *, busy: bool) -> None:
        if (words := self._words) is None:
            return
        if open_turn != words.turn_id:
            return self.forget()
        options = self._shared.options.preemptive_generation
        allowed = (
            options.enabled
            and self._agents.top.spec.stages.llm
            and self._attempts < options.max_attempts
            and words.duration <= options.max_speech_duration
        )
        if self.speech is not None or not allowed or busy:
            return
        self._attempts += 1
        speech = self.speech = self._scheduler.new_speech(Speak("", origin="turn"))
        message = ChatMessage("user", words.text, id=words.item_id)
        self._scheduler.start(speech, self._scheduler.request(speech, [message]), preemptive=True)
        if options.preemptive_tts:
            self._scheduler.synthesise(speech)

    def adopt(self, speech: Speech | None, turn: Turn) -> Speech | None:
        """The speech, if a reply started now would be asked the same. Otherwise it is discarded."""
        if speech is not None and speech.generation and speech.agent is self._agents.top:
            speech.answer(turn)
            request, began = self._scheduler.request(speech), speech.generation
            if began.spec is speech.agent.spec and _asks_the_same(began.request, request):
                self._scheduler.mark_seen(speech, request.items)
                return speech
        self.discard(speech, Reason.TURN_CHANGED)
        return None


def _asks_the_same(early: LLMRequest | None, final: LLMRequest) -> bool:
    if early is None or early.tools != final.tools or early.items[:-1] != final.items[:-1]:
        return False
    guessed, said = early.items[-1], final.items[-1]
    if not isinstance(guessed, ChatMessage) or not isinstance(said, ChatMessage):
        return False
    return guessed.id == said.id and bare(guessed.text) == bare(said.text)
