"""Reads a person's name, said or spelled."""

import re

from ._asides import COMMON, FILLERS
from ._edits import has_hint, swapped, with_hints
from ._spelling import Piece, closest, pieces_of, respelled
from ._words import CORRECTION, keys_in, tidy

MOST_WORDS = 8
_LEAD_IN = re.compile(
    r"(?i)\b(?:(?:(?:and )?(?:my|the|her|his) )?(?:(?:full|first|last|middle|given|family) name"
    r"|surname)(?:'s| is)?|(?:my|the|her|his) name(?:'s| is)?|name(?:'s| is)|this is|i am|i'm"
    r"|(?:it|that)(?:'s| is| would be| should be)(?: under)?|its|(?:you can )?call me|i said"
    r"|(?:is )?spel(?:led|t)|speaking|here"
    r"|thank you|of course|space|wrong|not right|incorrect)\b(?!')"
)
_WHICH = re.compile(r"(?i)\b(?:(first|given) name|(?:last|family) name|surname)\b")
_DENIED = re.compile(r"(?i)\bnot (?!right)\w+")
_PARTICLES = ("de", "del", "la", "van", "von", "der", "den", "da", "di", "bin", "al")
_ALSO_NAMES = ("will", "bill", "price", "long", "case", "small", "an", "do", "he", "so", "oh")
_MARKS = {"hyphen": "-", "dash": "-", "apostrophe": "'"}


def read_name(text: str) -> str:
    """Empty if the text is something else."""
    if keys_in(text) is not None:
        return ""
    name = ""
    for version in CORRECTION.split(_DENIED.sub(" ", with_hints(tidy(text)))):
        if new := _name_in(version):
            name = _merged(name, new, version) or new
    return name


def corrected_name(name: str, text: str) -> str:
    """Empty if the text corrects nothing."""
    if not has_hint(text) and (changed := swapped(name, text, _name_in)):
        return " ".join(map(_capitalized, _recased(changed, name).split()))
    new = read_name(with_hints(tidy(text), name))
    return new and (_merged(name, new, text) or new)


def _recased(changed: str, name: str) -> str:
    return " ".join(word if word in name.split() else word.lower() for word in changed.split())


def _merged(name: str, new: str, text: str) -> str | None:
    """`name` with the part that `new` is meant for replaced."""
    words, parts = name.split(), new.split()
    if len(parts) >= len(words):
        return None
    if which := _WHICH.search(text):
        spot: slice | None = slice(0, 1) if which[1] else slice(len(words) - 1, None)
    else:
        spot = closest(words, "".join(parts), 0.4)
    if spot is None:
        return None
    words[spot] = parts
    return " ".join(words)


def _name_in(text: str) -> str:
    words: list[str] = []
    pieces = _without_fillers(pieces_of(_LEAD_IN.sub(",", text)))
    is_joined = False
    for piece in respelled(pieces):
        if mark := _MARKS.get(piece.lower, "-" if piece.text == "-" and piece.tight else ""):
            words[-1:] = [word + mark for word in words[-1:]]
        elif piece.kind == "number" or _is_talk(piece, is_first=not words):
            return ""
        elif piece.kind != "mark":
            word = piece.text.capitalize() if piece.kind == "letters" else _capitalized(piece.text)
            words[-1:] = [words[-1] + word] if is_joined else [*words[-1:], word]
        is_joined = bool(mark and words)
    is_all_talk = all(word.lower() in COMMON - {"will", "bill"} for word in words if len(word) > 1)
    if len(words) > MOST_WORDS or (is_all_talk and any(len(word) > 1 for word in words)):
        return ""
    return " ".join(words).strip("-'")


def _without_fillers(pieces: list[Piece]) -> list[Piece]:
    """ "Oh" is a filler at the start, and a name after "Sandra"."""
    kept: list[Piece] = []
    for piece in pieces:
        is_name = kept and kept[-1].kind == "word" and piece.text.istitle()
        is_filler = piece.lower in FILLERS or piece.lower in ("a", "an", "but")
        if not (piece.kind == "word" and is_filler) or (is_name and piece.lower in _ALSO_NAMES):
            kept.append(piece)
    return kept


def _is_talk(piece: Piece, *, is_first: bool) -> bool:
    if piece.kind != "word" or piece.lower not in COMMON or piece.lower in _ALSO_NAMES:
        return False
    return is_first or not piece.text.istitle() or piece.text == "I"


def _capitalized(word: str) -> str:
    if word.isupper() or (word.islower() and word not in _PARTICLES):
        return word.title()
    return word
