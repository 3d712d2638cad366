"""The tasks for a yes or no, a choice and a date."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Unpack, get_args

from ..actors.errors import ConfigError, suggest
from ._asides import wants_a_person
from ._choices import ChoiceReader
from ._dates import DateReader, Order, Parts, When, spoken_date
from ._question import Manner, Question
from ._readings import Answer, Partial, Reading, Unusable
from ._yes_no import answer_to, read_yes_no


class AskYesNo(Question[bool, None]):
    """Gives True or False. On a keypad, 1 is yes and 2 is no."""

    _pause = 0.8
    _form = '"yes" or "no"'

    def __init__(self, question: str, *, read_back: bool = False, **manner: Unpack[Manner]) -> None:
        super().__init__(question, read_back=read_back, **manner)

    def spoken(self, value: bool) -> str:
        return "a yes" if value else "a no"

    def _read(self, text: str, draft: None) -> Answer[bool] | Unusable:
        verdict = answer_to(self._question, text)
        return Unusable(self._prompts.yes_or_no) if verdict is None else Answer(verdict)

    def _is_a_verdict(self, reading: Reading[bool, None]) -> bool:
        return True

    def _offers_a_person(self) -> bool:
        return wants_a_person(self._question)


class AskChoice(Question[str, None]):
    """Gives one of `choices`, as it is written there. On a keypad, 1 is the first.

    A mapping gives other words for each choice.
    """

    _pause = 0.8

    def __init__(
        self,
        question: str,
        choices: Iterable[str] | Mapping[str, Iterable[str]],
        *,
        read_back: bool = False,
        **manner: Unpack[Manner],
    ) -> None:
        super().__init__(question, read_back=read_back, **manner)
        self._reader = ChoiceReader.of(choices)
        self._form = f"exactly one of {list(self._reader.names)}"

    def spoken(self, value: str) -> str:
        return value

    def _in_any_language(self, value: str) -> str:
        return value

    def _choices(self) -> str:
        *others, last = self._reader.names
        return (
            f"{', '.join(others)} or {last}"
            if self._interpreter() is None
            else ", ".join(self._reader.names)
        )

    def _read(self, text: str, draft: None) -> Reading[str, None]:
        return self._reader.read(text) or Unusable(self._prompts.which_choice)

    def _correct(self, text: str, value: str | None) -> Reading[str, None]:
        answer = self._reader.read(text)
        return None if self._is_a_verdict(answer) else answer

    def _is_a_verdict(self, reading: Reading[str, None]) -> bool:
        return isinstance(reading, Answer) and read_yes_no(reading.value) is not None

    def _offers_a_person(self) -> bool:
        phrases = (phrase for each in self._reader.names.values() for phrase in each)
        return any(wants_a_person(phrase) or wants_a_person(f"a {phrase}") for phrase in phrases)


class AskDate(Question[date, Parts]):
    """Gives a date, and asks for any part that is missing.

    Args:
        when: "past" for a date of birth, "future" for an appointment. Both include today.
        order: How to take 3/4/85: "month_first", "day_first", or "ask" for the month's name.
        today: This machine's date by default.
    """

    def __init__(
        self,
        question: str,
        *,
        when: When = "any",
        order: Order = "ask",
        today: date | None = None,
        read_back: bool = True,
        **manner: Unpack[Manner],
    ) -> None:
        super().__init__(question, read_back=read_back, **manner)
        for name, value, choices in (("when", when, When), ("order", order, Order)):
            if value not in get_args(choices):
                hint = suggest(str(value), get_args(choices))
                raise ConfigError(f"{name} cannot be {value!r}. {hint}")
        today = today or date.today()
        self._reader = DateReader(date(today.year, today.month, today.day), when, order)
        self._form = (
            'English, such as "March 4th, 1985", with only the parts that were said. '
            f"Today is {spoken_date(today, with_weekday=True)}"
        )

    def spoken(self, value: date) -> str:
        return spoken_date(value, with_weekday=self._reader.when == "future")

    def _read(self, text: str, draft: Parts | None) -> Reading[date, Parts]:
        reader, known = self._reader, draft or Parts()
        if (parts := reader.read(text, known)) is None:
            return None
        if missing := reader.missing(parts):
            is_progress = draft is None or reader.missing(known) != missing
            return Partial(parts, getattr(self._prompts, f"which_{missing}"), is_progress)
        if (day := reader.resolve(parts)) is None:
            return Unusable(self._prompts.impossible_date)
        return Answer(day, guessed=parts.year is None)

    def _correct(self, text: str, value: date | None) -> Reading[date, Parts]:
        return self._read(text, Parts(value.year, value.month, value.day) if value else None)
