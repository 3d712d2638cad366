"""Reads digits as STTs write them."""

import re

from ._words import Number, keys_in, plain, versions, with_numbers

_COUNTING = re.compile(
    r"\b(?:last|first|next) \w+ (?:digits?|numbers?|is|are)\b|\b\w+[ -]digits?\b"
)
_ABOUT_THE_END = re.compile(r"\b(?:last|ends?|ending)\b")


def read_digits(text: str) -> list[str]:
    """The digits that were said, and then those of each correction."""
    text = plain(text)
    if (keys := keys_in(text)) is not None:
        return [keys] if keys.isascii() and keys.isdigit() else []
    found = (_digits_in(version) for version in versions(_COUNTING.sub(" ", text)))
    return [digits for digits in found if digits]


def _digits_in(text: str) -> str:
    numbers = [item for item in with_numbers(text) if isinstance(item, Number)]
    return "".join(number.digits for number in numbers if not number.ordinal)


def is_about_the_end(text: str) -> bool:
    return bool(_ABOUT_THE_END.search(plain(text)))


def corrected(digits: str, correction: str, longest: int) -> str:
    """A correction replaces the end, or runs on to the full length if that is further."""
    if len(digits) + len(correction) > longest:
        return digits[: max(longest - len(correction), 0)] + correction
    return digits[: -len(correction)] + correction
