"""Reads digits, and codes with letters, as STTs write them."""

import re

from ._asides import COMMON
from ._spelling import Piece, pieces_of
from ._words import CORRECTION, Number, keys_in, plain, tidy, versions, with_numbers

_COUNTING = re.compile(
    r"(?i)\b(?:last|first|next) \w+ (?:digits?|numbers?|is|are)\b|\b\w+[ -]digits?\b"
)
_DENIED = re.compile(r"(?i)\bnot\b.*?(?=[,.;]|\bbut\b|\bit's\b|$)")
_SHORT = 4
_SAID_IN_CODES = (
    "dash",
    "dot",
    "hash",
    "ends",
    "fine",
    "good",
    "visa",
    "amex",
    "plus",
    "erm",
    "eh",
)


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


def read_code(text: str) -> list[str]:
    """Like `read_digits`, with capital letters."""
    if keys_in(text) is not None:
        return read_digits(text)
    parts = CORRECTION.split(_DENIED.sub(" ", _COUNTING.sub(" ", tidy(text))))
    return [code for part in parts if (code := _code_in(pieces_of(part, is_code=True)))]


def _code_in(pieces: list[Piece]) -> str:
    pieces = [piece for piece in pieces if piece.kind != "mark"]
    code = ""
    for n, piece in enumerate(pieces):
        after = pieces[n + 1] if n + 1 < len(pieces) else Piece("mark", "")
        if piece.kind == "word":
            # An STT may join letters, as in "abc 123".
            is_beside = {after.kind, pieces[max(n - 1, 0)].kind} & {"number", "letters"}
            is_talk = piece.lower in COMMON or piece.lower in _SAID_IN_CODES or "'" in piece.text
            is_attached = "number" in (
                after.tight and after.kind,
                piece.tight and pieces[n - 1].kind,
            )
            is_capitals = piece.text.isupper() and piece.text not in ("OK", "PIN", "ID")
            is_short = is_beside and len(piece.text) <= _SHORT and not is_talk
            code += piece.text if is_attached or is_capitals or is_short else ""
        elif piece.kind == "letters" or piece.text.isdigit():
            code += piece.text
    return re.sub(r"[^A-Z0-9]", "", code.upper())


def overlaid(digits: str, part: str) -> str | None:
    """`digits` with `part` in place of the stretch that it differs least from, if one is close."""
    starts = range(len(digits) - len(part), -1, -1)
    misses = {n: sum(a != b for a, b in zip(digits[n:], part, strict=False)) for n in starts}
    start = min(misses, key=misses.__getitem__, default=None)
    if start is None or len(part) < 3 or not 0 < misses[start] <= len(part) // 2:
        return None
    return digits[:start] + part + digits[start + len(part) :]


def corrected(digits: str, correction: str, longest: int) -> str:
    """A correction replaces the end, or runs on to the full length if that is further."""
    if len(digits) + len(correction) > longest:
        return digits[: max(longest - len(correction), 0)] + correction
    return digits[: -len(correction)] + correction
