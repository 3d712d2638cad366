"""The dialogue that all the ready-made tasks share: ask, listen, read back, and ask again."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Generic, Literal, TypedDict, cast

from attrs import astuple, evolve, frozen

from ..actors.errors import ConfigError, StopResponse, ToolError
from ..actors.messages.agents import AgentSpec
from ..actors.messages.chat import ChatMessage
from ..actors.messages.options import check_options
from ..agent._task import AgentTask
from ..chat_context import ChatContext, UserMessage
from ..handles import SpeechHandle
from ..session._runner import AgentRunner
from . import _asides as asides
from ._prompts import Prompts
from ._readings import Answer, Draft, Partial, Reading, T, Unusable
from ._words import keys_in
from ._yes_no import answer_to, is_hedged

if TYPE_CHECKING:
    from ._interpreter import Interpreter

_ASK = "{question}"
_LAST_SECOND = 1.0
_ENGLISH_PROMPTS = frozenset(astuple(Prompts()))


class NoAnswer(ToolError):
    """The attempts ran out. If a tool lets this through, the model reads the message."""

    def __init__(self, question: str, reason: Literal["silence", "not_understood"]) -> None:
        outcome = "was silent" if reason == "silence" else "gave no usable answer"
        super().__init__(f"The caller {outcome} when asked: {question}")
        self.reason = reason


class Manner(TypedDict, total=False):
    """The keywords that every task takes."""

    attempts: int
    silence_timeout: float
    prompts: Prompts
    options: Mapping[str, Any]
    private: bool


@frozen
class _State(Generic[T, Draft]):
    prompt: str = _ASK
    """The open question, which is repeated after silence or nonsense."""
    draft: Draft | None = None
    offered: Answer[T] | None = None
    failures: int = 0
    repeats: int = 0
    """Times that it was asked again through no fault of the answer."""
    speech: SpeechHandle | None = None
    heard_at: float = math.inf
    """When the open question had first been heard up to its last second."""

    def asking(
        self, prompt: str = _ASK, draft: Draft | None = None, offered: Answer[T] | None = None
    ) -> "_State[T, Draft]":
        return _State(prompt, draft, offered, self.failures, self.repeats)


@frozen
class _Turn(Generic[T, Draft]):
    reading: Reading[T, Draft] = None
    verdict: bool | None = None
    is_aside: bool = False


class Question(AgentTask[T], ABC, Generic[T, Draft]):
    """The steps that change the state return the prompt to say next, if there is one."""

    _pause = 1.2
    """How long a silence must be to end the caller's turn."""
    _form = "it is written"
    """How the LLM is to write an answer."""

    def __init__(
        self,
        question: str,
        *,
        read_back: bool,
        attempts: int = 3,
        silence_timeout: float = 8.0,
        prompts: Prompts | None = None,
        options: Mapping[str, Any] | None = None,
        private: bool | None = None,
    ) -> None:
        if not isinstance(question, str) or not question.strip():
            raise ConfigError(f"a task needs a question to ask, not {question!r}")
        if type(attempts) is not int or attempts < 1:
            raise ConfigError(f"attempts must be a whole number, 1 or more, not {attempts!r}")
        if not isinstance(silence_timeout, int | float) or not 0 < silence_timeout < math.inf:
            raise ConfigError(f"silence_timeout must be above 0 seconds, not {silence_timeout!r}")
        patient = {
            "endpointing.min_delay": self._pause,
            "endpointing.max_delay": 4.0,
            "interruption.min_words": 0,
            "preemptive_generation.enabled": False,
            "user_away_timeout": silence_timeout,
        }
        options = patient | check_options(self.options) | check_options(options or {})
        super().__init__(options=options, private=private)
        self._question, self._read_back, self._attempts = question, read_back, attempts
        self._prompts = prompts or Prompts()
        self._state: _State[T, Draft] = _State()
        self._before_turn = ("", self._state)
        self._interpreters: dict[str, Interpreter] = {}

    @abstractmethod
    def spoken(self, value: T) -> str:
        """How an answer is read back."""

    @abstractmethod
    def _read(self, text: str, draft: Draft | None) -> Reading[T, Draft]:
        """What `text` adds to the answer so far. None if it holds nothing."""

    def _correct(self, text: str, value: T | None) -> Reading[T, Draft]:
        """What a reply to the read-back makes of `value`, or says by itself."""
        return None

    def _read_written(self, text: str) -> Reading[T, Draft]:
        """An answer as the LLM wrote it."""
        return self._read(text, None)

    def _in_any_language(self, value: T) -> str | None:
        """A read-back with no English in it, so that no translation can change the answer."""
        return None

    def _is_a_verdict(self, reading: Reading[T, Draft]) -> bool:
        """Whether this answer amounts to a yes or a no."""
        return False

    def _offers_a_person(self) -> bool:
        return False

    def _shareable(self, text: str) -> str:
        """What the agent may be told of an aside in a private task."""
        return asides.common_words(text)

    def _choices(self) -> str:
        return ""

    async def on_enter(self) -> None:
        if self._state.speech is None:
            await self._say(_ASK)

    async def on_resume(self) -> None:
        await self._say(self._within_attempts(_ASK))

    async def on_user_idle(self, count: int) -> None:
        self._note_heard()
        if self._state.draft is not None:
            self._state = self._state.asking()
        await self._say(self._retry(self._prompts.silence, "silence"))

    async def on_user_not_understood(self, count: int) -> None:
        if (speech := self._state.speech) is not None and speech.done:
            self._note_heard()
            await self._say(self._repeat(self._prompts.not_understood))

    async def on_user_turn_completed(self, turn_ctx: ChatContext, new_message: UserMessage) -> None:
        if (speech := self._state.speech) is not None and not speech.done:
            speech.interrupt(force=True)
            await speech
        self._note_heard()
        if new_message.id == self._before_turn[0]:
            # Late words have joined a turn that was read already.
            self._state = self._before_turn[1]
        self._before_turn = (new_message.id, self._state)
        text = new_message.text
        turn = await self._interpret(text) or self._understand(text)
        # A short "yes" may not stop the voice, so what counts is when it began.
        began, heard_at = new_message.metrics.get("started_speaking_at"), self._state.heard_at
        is_early = heard_at == math.inf or (began is not None and began < heard_at)
        if not (turn.is_aside and self._refer(text)):
            await self._say(self._step(turn, is_early))
        raise StopResponse

    def _note_heard(self) -> None:
        state = self._state
        if state.speech is None or state.speech.unheard > _LAST_SECOND or state.heard_at < math.inf:
            return
        said = (item for item in reversed(self.session.history) if isinstance(item, ChatMessage))
        times = next((item.metrics for item in said if item.role == "assistant"), {})
        last_second = times.get("stopped_speaking_at", 0) + state.speech.unheard - _LAST_SECOND
        self._state = evolve(state, heard_at=max(last_second, times.get("started_speaking_at", 0)))

    def _understand(self, text: str) -> _Turn[T, Draft]:
        offered = self._state.offered
        verdict = answer_to("Is that right?" if offered else self._question, text)
        if offered is None:
            reading = self._read(text, self._state.draft)
        elif verdict is not None and keys_in(text) is not None:
            reading = None
        else:
            # Only a whole other answer outweighs a yes: "yes, and two more things" does not.
            reading = self._correct(text, None if verdict else offered.value)
        is_answer = isinstance(reading, Answer)
        if asides.wants_a_person(text):
            is_aside = not (is_answer and self._offers_a_person())
        elif asides.is_open_question(text):
            # "Yes, who is calling?" is an answer. "Sure, how much is it?" is not one yet.
            is_aside = not (verdict and (offered or (is_answer and "who" in text.lower())))
        elif is_answer or (offered is not None and verdict is not None):
            is_aside = False
        else:
            expects_verdict = offered is not None or self._is_a_verdict(reading)
            is_try = verdict is not None or (expects_verdict and is_hedged(text))
            is_aside = asides.is_question_or_refusal(text) or (
                asides.is_talk(text) and not is_try and not self._has_more(reading)
            )
        return _Turn(is_aside=True) if is_aside else _Turn(reading, verdict)

    def _has_more(self, reading: Reading[T, Draft]) -> bool:
        return isinstance(reading, Partial)

    async def _interpret(self, text: str) -> _Turn[T, Draft] | None:
        """None leaves the turn to the rules, which read keys and numerals in any language."""
        state, interpreter = self._state, self._interpreter()
        if interpreter is None or keys_in(text) is not None or not re.search(r"[^\W\d]", text):
            return None
        known = state.offered.value if state.offered else state.draft
        meaning = await interpreter.read(text, await self._render(_ASK), known, self._form)
        if meaning is None:
            return None
        verdict = {"yes": True, "no": False}.get(meaning.kind)
        if meaning.kind == "answer":
            return _Turn(self._read_written(meaning.value))
        if verdict is not None and state.offered is None:
            reading = self._read(meaning.kind, None)
            return _Turn(reading if self._is_a_verdict(reading) else None, verdict)
        return _Turn(None, verdict, meaning.kind == "other")

    @property
    def _spec(self) -> AgentSpec:
        """With what it inherits, such as privacy and the language."""
        return cast(AgentRunner, self._own_runner).spec

    def _is_english(self) -> bool:
        return bool(re.match(r"(?i)en(?:g|glish)?(?:$|[-_])", self._spec.stages.language or "en"))

    def _interpreter(self) -> "Interpreter | None":
        if self._spec.private or self._is_english():
            return None
        from ._interpreter import Interpreter

        language = str(self._spec.stages.language)
        new = Interpreter(self.session, language, self._question)
        return self._interpreters.setdefault(language, new)

    def _refer(self, text: str) -> bool:
        """It uses an attempt, but even the last one gets the agent's reply."""
        state, said = self._state, self._shareable(text) if self._spec.private else None
        if state.failures >= self._attempts or not self.refer_to_parent(self._question, said=said):
            return False
        # A yes that comes now may be meant for the agent's reply.
        self._state = evolve(state, failures=state.failures + 1, speech=None, heard_at=math.inf)
        return True

    def _step(self, turn: _Turn[T, Draft], is_early: bool) -> str | None:
        reading, offered = turn.reading, self._state.offered
        if offered is None:
            is_verdict = not isinstance(reading, Answer | Partial) or self._is_a_verdict(reading)
            if (
                is_early
                and is_verdict
                and (turn.verdict is not None or isinstance(reading, Answer))
            ):
                return self._repeat(_ASK)
            return self._take(reading)
        if isinstance(reading, Answer) and reading.value != offered.value:
            self._state = self._state.asking(self._prompts.read_back, offered=reading)
            return _ASK if reading.goes_on else self._retry(_ASK)
        if turn.verdict is None:
            return self._retry(self._prompts.yes_or_no)
        if is_early:
            return self._repeat(_ASK)
        if not turn.verdict:
            return self._take(Unusable(self._prompts.try_again))
        self.complete(offered.value)
        return None

    def _take(self, reading: Reading[T, Draft]) -> str | None:
        match reading:
            case Answer(value, guessed) if not (self._read_back or guessed) or self._cannot_show():
                self.complete(value)
                return None
            case Answer():
                self._state = self._state.asking(self._prompts.read_back, offered=reading)
                return _ASK
            case Partial(draft, prompt, is_progress):
                self._state = self._state.asking(prompt, draft)
                return _ASK if is_progress else self._retry(_ASK)
            case Unusable(prompt):
                if self._state.prompt != _ASK:
                    self._state = self._state.asking()
                return self._retry(prompt)
        return self._retry(self._prompts.not_understood)

    def _cannot_show(self) -> bool:
        """A private read-back is never captioned, so it needs a voice."""
        return self._spec.private and not self._spec.stages.tts

    def _retry(
        self, prompt: str, reason: Literal["silence", "not_understood"] = "not_understood"
    ) -> str | None:
        self._state = evolve(self._state, failures=self._state.failures + 1)
        return self._within_attempts(prompt, reason)

    def _within_attempts(
        self, prompt: str, reason: Literal["silence", "not_understood"] = "not_understood"
    ) -> str | None:
        if self._state.failures < self._attempts:
            return prompt
        self.complete(NoAnswer(self._question, reason))
        return None

    def _repeat(self, prompt: str) -> str | None:
        self._state = evolve(self._state, repeats=self._state.repeats + 1)
        if self._state.repeats > self._attempts:
            return self._retry(prompt)
        return self._within_attempts(prompt)

    async def _say(self, prompt: str | None) -> None:
        if prompt is not None:
            text = await self._render(prompt)
            speech = self.session.say(
                text, private=bool(self._state.offered and self._spec.private)
            )
            self._state = evolve(self._state, speech=speech)

    async def _render(self, prompt: str) -> str:
        text, answer, interpreter = self._question, "", self._interpreter()
        if offered := self._state.offered:
            answer = self.spoken(offered.value)
            if interpreter and type(self).spoken.__module__.startswith(__package__):
                answer = self._in_any_language(offered.value) or await interpreter.translate(answer)
        for template in (self._state.prompt, prompt):
            if interpreter and template in _ENGLISH_PROMPTS:
                template = await interpreter.translate(template)
            text = template.format(question=text, answer=answer, choices=self._choices())
        return text
