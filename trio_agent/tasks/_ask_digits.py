"""The tasks for a string of digits, a phone number and a code."""

import re
from typing import Unpack

from attrs import evolve

from ..actors.errors import ConfigError
from ._asides import is_talk
from ._digits import corrected, overlaid, read_code, read_digits
from ._edits import edited
from ._question import Manner, Question
from ._readings import Answer, Partial, Reading, Unusable
from ._words import is_number_word, keys_in, words_in
from ._yes_no import read_yes_no

_MOST_DIGITS = 64
_DIGIT_NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_PLUS = re.compile(r"(?i)^\D*?(?:\+|\bplus\b)")


class AskDigits(Question[str, str]):
    """Gives digits, spoken or keyed, over any number of turns.

    `length` is their count, or the least and the most.
    """

    _form = "digits"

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
        return re.sub(r"[0-9]", lambda digit: _DIGIT_NAMES[int(digit[0])], self._grouped(value))

    def _grouped(self, value: str, size: int = 3) -> str:
        starts = range(0, max(len(value) - 1, 1), size)
        ends = [*starts[1:], len(value)]
        return ", ".join(" ".join(value[a:b]) for a, b in zip(starts, ends, strict=True))

    def _in_any_language(self, value: str) -> str:
        return self._grouped(value)

    def _said(self, text: str) -> list[str]:
        """What was said, and then each correction."""
        return read_digits(text)

    def _shareable(self, text: str) -> str:
        has_none = not read_code(text) and not any(map(is_number_word, words_in(text)))
        return (
            text if has_none and text.isascii() and self._is_english() else super()._shareable(text)
        )

    def _has_more(self, reading: Reading[str, str]) -> bool:
        """In a sentence, "two hours" is no part of a number."""
        return (
            isinstance(reading, Partial) and len(reading.draft) > len(self._state.draft or "") + 2
        )

    def _edited(self, value: str, text: str) -> str | None:
        if keys_in(text) is not None:
            return None
        return edited(value, text, lambda words: "".join(self._said(words)[-1:]))

    def _read(self, text: str, draft: str | None) -> Reading[str, str]:
        if draft and _objects(text) and (changed := self._edited(draft, text)):
            return self._checked(changed, draft, guessed=True)
        if not (said := self._said(text)):
            return Unusable(self._prompts.try_again) if draft and _objects(text) else None
        digits = draft or ""
        is_whole = self._most >= len(said[0]) >= self._least
        starts_again = self._least > len(digits) > 2 and said[0].startswith(digits)
        if "*" in text or (is_whole and (starts_again or len(digits + said[0]) > self._most)):
            digits = ""
        if not (digits and _objects(text) and len(said) == 1):
            digits += said.pop(0)
        for correction in said:
            longest = self._most if self._most == self._least else _MOST_DIGITS
            digits = corrected(digits, correction, longest)
        return self._checked(digits, draft, guessed=bool(said))

    def _checked(self, digits: str, draft: str | None, *, guessed: bool) -> Reading[str, str]:
        if len(digits) > self._most:
            return Unusable(self._prompts.too_many_digits)
        if len(digits) < self._least:
            return Partial(digits, self._prompts.go_on, len(digits) > len(draft or ""))
        return Answer(digits, guessed)

    def _correct(self, text: str, value: str | None) -> Reading[str, str]:
        if value is not None and (changed := self._edited(value, text)):
            return self._checked(changed, None, guessed=True)
        said = self._said(text)
        if is_talk(text) and sum(map(len, said)) <= 2:
            return None
        if value is None or not said or (self._least > 1 and len(said[0]) >= self._least):
            return self._read(text, None)
        if read_yes_no(text) is None and said[0] != value and len(value + said[0]) <= self._most:
            longer = self._read(text, value)
            if isinstance(longer, Answer):
                return evolve(longer, goes_on=len(longer.value) > len(value))
            return longer
        if len(said[-1]) < self._least and (changed := overlaid(value, said[-1])):
            return Answer(changed)
        return self._read(text, None)


def _objects(text: str) -> bool:
    return keys_in(text) is None and (read_yes_no(text) is False or "sorry" in text.lower())


class AskPhone(AskDigits):
    """Gives a phone number's digits, after a "+" if the caller said one."""

    _form = 'digits, after a "+" if one was said'

    def __init__(
        self,
        question: str,
        *,
        length: int | tuple[int, int] = (7, 15),
        read_back: bool = True,
        **manner: Unpack[Manner],
    ) -> None:
        super().__init__(question, length=length, read_back=read_back, **manner)

    def spoken(self, value: str) -> str:
        return super().spoken(value).replace("+", "plus")

    def _grouped(self, value: str, size: int = 3) -> str:
        digits = value.removeprefix("+")
        # Whatever comes before the last ten digits is a prefix.
        groups = [
            super(AskPhone, self)._grouped(part) for part in (digits[:-10], digits[-10:]) if part
        ]
        return "+ " * value.startswith("+") + ", ".join(groups)

    def _said(self, text: str) -> list[str]:
        return read_digits(re.split(r"(?i)\bext(?:ension)?\b", text)[0])

    def _read(self, text: str, draft: str | None) -> Reading[str, str]:
        return self._with_plus(super()._read(text, draft and draft.lstrip("+")), text, draft)

    def _correct(self, text: str, value: str | None) -> Reading[str, str]:
        return self._with_plus(super()._correct(text, value and value.lstrip("+")), text, value)

    @staticmethod
    def _with_plus(reading: Reading[str, str], text: str, known: str | None) -> Reading[str, str]:
        def marked(digits: str) -> str:
            stays = known and known.startswith("+") and digits[:1] == known[1:2]
            return "+" * bool(stays or _PLUS.search(text)) + digits.lstrip("+")

        if isinstance(reading, Answer):
            return evolve(reading, value=marked(reading.value))
        if isinstance(reading, Partial):
            return evolve(reading, draft=marked(reading.draft))
        return reading


class AskCode(AskDigits):
    """Gives digits and capital letters: a booking reference, a card number or a PIN.

    With `letters=False` it takes only digits.
    """

    _form = "digits and capital letters, with no spaces"

    def __init__(
        self,
        question: str,
        *,
        length: int | tuple[int, int] = (1, _MOST_DIGITS),
        letters: bool = True,
        read_back: bool = True,
        **manner: Unpack[Manner],
    ) -> None:
        super().__init__(question, length=length, read_back=read_back, **manner)
        self._letters = letters

    def _grouped(self, value: str, size: int = 3) -> str:
        return super()._grouped(value, size if len(value) % 4 else 4)

    def _said(self, text: str) -> list[str]:
        digits = read_digits(text)
        # Where the digits alone fill it, "my Visa" and "it's a" are not letters.
        fills_it = digits and len(digits[0]) == self._most
        return digits if fills_it or not self._letters else read_code(text)
