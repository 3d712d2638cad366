"""The tasks for a yes or no, a string of digits and a date."""

from datetime import date
from typing import Unpack, get_args

from ..actors.errors import ConfigError, suggest
from ._dates import DateReader, Order, Parts, When, spoken_date
from ._digits import corrected, is_about_the_end, read_digits
from ._question import Answer, Manner, Partial, Question, Reading, Unusable
from ._words import keys_in
from ._yes_no import read_yes_no

_MOST_DIGITS = 64
_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class AskYesNo(Question[bool, None]):
    """Gives True or False. On a keypad, 1 is yes and 2 is no."""

    _pause = 0.8

    def __init__(self, question: str, *, read_back: bool = False, **manner: Unpack[Manner]) -> None:
        super().__init__(question, read_back=read_back, **manner)

    def spoken(self, value: bool) -> str:
        return "a yes" if value else "a no"

    def _read(self, text: str, draft: None) -> Answer[bool] | Unusable:
        verdict = read_yes_no(text)
        return Unusable(self._prompts.yes_or_no) if verdict is None else Answer(verdict)


class AskDigits(Question[str, str]):
    """Gives digits, spoken or keyed, over any number of turns.

    `length` is their count, or the least and the most.
    """

    def __init__(
        self,
        question: str,
        *,
        length: int | tuple[int, int] = (1, _MOST_DIGITS),
        read_back: bool = True,
        **manner: Unpack[Manner],
    ) -> None:
        super().__init__(question, read_back=read_back, **manner)
        match (length, length) if isinstance(length, int) else length:
            case (int(least), int(most)) if 1 <= least <= most <= _MOST_DIGITS:
                self._least, self._most = least, most
            case _:
                rule = f"a count from 1 to {_MOST_DIGITS}, or the least and the most"
                raise ConfigError(f"length must be {rule}, not {length!r}")

    def spoken(self, value: str) -> str:
        """In threes, and a last group of up to four."""
        names = [_DIGIT_NAMES[int(digit)] for digit in value]
        starts = range(0, max(len(names) - 1, 1), 3)
        ends = [*starts[1:], len(names)]
        return ", ".join(" ".join(names[a:b]) for a, b in zip(starts, ends, strict=True))

    def _read(self, text: str, draft: str | None) -> Reading[str, str]:
        if not (said := read_digits(text)):
            return Unusable(self._prompts.try_again) if draft and _objects(text) else None
        digits = draft or ""
        if "*" in text or len(digits + said[0]) > self._most >= len(said[0]) >= self._least:
            digits = ""
        if not (digits and _objects(text) and len(said) == 1):
            digits += said.pop(0)
        for correction in said:
            digits = corrected(digits, correction, self._most)
        if len(digits) > self._most:
            return Unusable(self._prompts.too_many_digits)
        if len(digits) < self._least:
            return Partial(digits, self._prompts.go_on, len(digits) > len(draft or ""))
        return Answer(digits, guessed=bool(said))

    def _correct(self, text: str, value: str | None) -> Reading[str, str]:
        if value is None or not (said := read_digits(text)):
            return self._read(text, None)
        if is_about_the_end(text) and len(said[-1]) <= len(value):
            return Answer(corrected(value, said[-1], len(value)))
        goes_on = read_yes_no(text) is None and said[0] != value
        return self._read(text, value if goes_on else None)


def _objects(text: str) -> bool:
    return keys_in(text) is None and (read_yes_no(text) is False or "sorry" in text.lower())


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
