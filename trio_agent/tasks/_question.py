"""The dialogue that all the ready-made tasks share: ask, listen, read back, and ask again."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar

from attrs import evolve, frozen

from ..actors.errors import ConfigError, StopResponse, ToolError
from ..actors.messages.options import check_options
from ..agent._task import AgentTask
from ..chat_context import ChatContext, UserMessage
from ..handles import SpeechHandle
from ._prompts import Prompts
from ._words import keys_in
from ._yes_no import read_yes_no

T = TypeVar("T")
Draft = TypeVar("Draft")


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


@frozen
class Answer(Generic[T]):
    value: T
    guessed: bool = False
    """Part of it was not said outright, so it is always read back."""


@frozen
class Partial(Generic[Draft]):
    draft: Draft
    prompt: str
    is_progress: bool = True


@frozen
class Unusable:
    prompt: str


Reading: TypeAlias = Answer[T] | Partial[Draft] | Unusable | None


@frozen
class _State(Generic[T, Draft]):
    question: str
    """What is repeated after silence or nonsense."""
    draft: Draft | None = None
    offered: Answer[T] | None = None
    failures: int = 0
    speech: SpeechHandle | None = None


class Question(AgentTask[T], ABC, Generic[T, Draft]):
    _pause = 1.2
    """How long a silence must be to end the caller's turn."""

    def __init__(
        self,
        question: str,
        *,
        read_back: bool,
        attempts: int = 3,
        silence_timeout: float = 8.0,
        prompts: Prompts | None = None,
        options: Mapping[str, Any] | None = None,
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
        super().__init__(
            options=patient | check_options(self.options) | check_options(options or {})
        )
        self._question, self._read_back, self._attempts = question, read_back, attempts
        self._prompts = prompts or Prompts()
        self._state: _State[T, Draft] = _State(question)
        self._before_turn = ("", self._state)

    @abstractmethod
    def spoken(self, value: T) -> str:
        """How an answer is read back."""

    @abstractmethod
    def _read(self, text: str, draft: Draft | None) -> Reading[T, Draft]:
        """What `text` adds to the answer so far. None if it holds nothing."""

    def _correct(self, text: str, value: T | None) -> Reading[T, Draft]:
        """What a reply to the read-back makes of `value`, or says by itself."""
        return None

    async def on_enter(self) -> None:
        if self._state.speech is None:
            self._say("{question}")

    async def on_user_idle(self, count: int) -> None:
        if self._state.draft is not None:
            self._state = _State(self._question, failures=self._state.failures)
        self._retry(self._prompts.silence, "silence")

    async def on_user_turn_completed(self, turn_ctx: ChatContext, new_message: UserMessage) -> None:
        if (speech := self._state.speech) is not None and not speech.done:
            speech.interrupt(force=True)
            await speech
        if new_message.id == self._before_turn[0]:
            # Late words have joined a turn that was read already.
            self._state = self._before_turn[1]
        self._before_turn = (new_message.id, self._state)
        if self._is_stray(new_message.text):
            self._say("{question}")
        elif self._state.offered is None:
            self._take(self._read(new_message.text, self._state.draft))
        else:
            self._confirm(new_message.text, self._state.offered.value)
        raise StopResponse

    def _is_stray(self, text: str) -> bool:
        """A yes or a no cannot be the answer to a question that was never heard."""
        speech = self._state.speech
        unheard = speech is None or speech.outcome == "dropped"
        return unheard and read_yes_no(text) is not None

    def _take(self, reading: Reading[T, Draft]) -> None:
        failures = self._state.failures
        match reading:
            case Answer(value, guessed) if not (self._read_back or guessed):
                self.complete(value)
            case Answer():
                self._offer(reading)
                self._say("{question}")
            case Partial(draft, prompt, is_progress):
                self._state = _State(self._fill(prompt, self._question), draft, None, failures)
                (self._say if is_progress else self._retry)("{question}")
            case Unusable(prompt):
                self._state = _State(self._question, failures=failures)
                self._retry(prompt)
            case None:
                self._retry(self._prompts.not_understood)

    def _confirm(self, text: str, value: T) -> None:
        verdict = read_yes_no(text)
        pressed_verdict = verdict is not None and keys_in(text) is not None
        # Only a whole other answer outweighs a yes: "yes, and two more things" does not.
        other = None if pressed_verdict else self._correct(text, None if verdict else value)
        if isinstance(other, Answer) and other.value != value:
            self._offer(other)
            self._retry("{question}")
        elif verdict is None:
            self._retry(self._prompts.yes_or_no)
        elif verdict:
            self.complete(value)
        else:
            self._take(Unusable(self._prompts.try_again))

    def _offer(self, answer: Answer[T]) -> None:
        question = self._fill(self._prompts.read_back, self._question, self.spoken(answer.value))
        self._state = _State(question, None, answer, self._state.failures)

    def _retry(
        self, prompt: str, reason: Literal["silence", "not_understood"] = "not_understood"
    ) -> None:
        self._state = evolve(self._state, failures=self._state.failures + 1)
        if self._state.failures < self._attempts:
            self._say(prompt)
        else:
            self.complete(NoAnswer(self._question, reason))

    def _say(self, prompt: str) -> None:
        speech = self.session.say(self._fill(prompt, self._state.question))
        self._state = evolve(self._state, speech=speech)

    @staticmethod
    def _fill(prompt: str, question: str, answer: str = "") -> str:
        return prompt.format(question=question, answer=answer)
