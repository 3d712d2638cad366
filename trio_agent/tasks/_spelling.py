"""Reads spelling as STTs write it: "k as in kilo", "double l", "S-M-Y-T-H", "sierra mike"."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import groupby, pairwise
from typing import Literal

from attrs import evolve, frozen

from ._asides import COMMON
from ._words import IDIOMS, Number, is_number_word, tidy, with_numbers

_RADIO = frozenset(
    """alfa alpha bravo charlie delta echo foxtrot golf hotel india juliet juliett kilo lima mike
    november oscar papa quebec romeo sierra tango uniform victor whiskey whisky xray yankee zulu
    """.split()  # noqa: SIM905
)
_NAMES = """a:ay b:be b:bee c:see c:sea c:cee d:dee f:ef f:eff g:gee h:aitch i:eye j:jay k:kay l:el
l:ell m:em n:en o:oh p:pee p:pea q:cue q:queue r:are s:ess t:tea t:tee u:you v:vee x:ex y:why z:zed
z:zee"""
_LETTER_NAMES = {pair[2:]: pair[0] for pair in _NAMES.split()}
_TIMES = {"double": 2, "triple": 3, "treble": 3}
_TOKEN = re.compile(r"[0-9]+(?:(?:st|nd|rd|th)\b)?|[^\W0-9_]+(?:'[^\W0-9_]+)?|[,.;?!@_+#/-]")
_EXAMPLE = re.compile(
    r"\b(\w{1,5})[,.]? (as in|as and|like in|as for|like|for|as) (?:an? |the )?([^\W0-9_]{3,})",
    re.IGNORECASE,
)
_CASE_WORDS = re.compile(
    r"\b(?:(?:all |in )*(?:capital|(?:upper|lower)[ -]?case)|all one word|no spaces)\b(?! [a-z]{3})"
    r"|\b(?:the )?(?:letter|number) (?=\w\b)",
    re.IGNORECASE,
)
_SOUND_ALIKES = ("to", "too", "for", "won", "ate", "and")
_AFTER_LETTERS = ("at", "oh", "dot", "dash", "hyphen", "underscore", "plus")
_NO_WORD = "\0" * 40
"""Too long to be part of a stretch that is like any word."""
_SPELLED_O = "Ø"
"""Stands for an O that was spelled beyond doubt, until numbers have been read."""


@frozen
class Piece:
    kind: Literal["word", "letters", "number", "mark"]
    text: str
    tight: bool = False
    """There was no space before it."""
    ordinal: str = ""
    """The word that it was, such as "first"."""

    @property
    def lower(self) -> str:
        return self.text.lower()


def pieces_of(text: str, *, is_code: bool = False) -> list[Piece]:
    """Words, numbers, marks and runs of spelled letters. In a code, a lone "kilo" is a letter."""
    text = tidy(text)
    if text.isupper() and any(
        w in COMMON or is_number_word(w) for w in re.findall(r"[a-z']{2,}", text.lower())
    ):
        text = text.lower()
    text = re.sub(r"(?i)\bx[ -]ray\b", "xray", _CASE_WORDS.sub(" ", text))
    text = re.sub(r"(?i)\bdouble[ -](?:you|u)\b", "W", _EXAMPLE.sub(_as_letter, text))
    text = IDIOMS.sub(lambda found: found[0] if "@" in text else " ", text)
    pieces = [_piece(found, text) for found in _TOKEN.finditer(text)]
    return _with_numbers(_joined(_with_letters(pieces, is_code)))


def _as_letter(found: re.Match[str]) -> str:
    said, link, example = (group.lower() for group in found.groups())
    letter = _LETTER_NAMES.get(said, said)
    # An STT mishears a letter more often than its example.
    if (link == "as in" and (len(letter) == 1 or said not in COMMON)) or letter == example[0]:
        is_o = example[0] == "o"
        return found[0] if is_number_word(example) else _SPELLED_O if is_o else example[0].upper()
    return found[0]


def _piece(found: re.Match[str], text: str) -> Piece:
    token, tight = found[0], found.start() > 0 and not text[found.start() - 1].isspace()
    if token[0].isdigit():
        return Piece("number", token, tight)
    if not token[0].isalpha():
        return Piece("mark", token, tight)
    return Piece("letters" if len(token) == 1 else "word", token, tight)


def _with_letters(pieces: list[Piece], is_code: bool) -> list[Piece]:
    """A word such as "mike" or "why" is a letter only among others."""
    spots = [n for n, piece in enumerate(pieces) if piece.text not in ",.-"]
    pieces = list(pieces)

    def could_be(n: int) -> bool:
        word = pieces[n].lower
        return pieces[n].kind == "letters" or word in _RADIO or word in _LETTER_NAMES

    for _, group in groupby(spots, could_be):
        run = list(group)
        plain = sum(pieces[n].kind == "letters" or pieces[n].lower in _RADIO for n in run)
        for n in run:
            word, is_inside = pieces[n].lower, run[0] < n < run[-1]
            if word in _RADIO and (is_code or len(run) >= 3):
                pieces[n] = Piece("letters", _SPELLED_O if word[0] == "o" else word[0].upper())
            elif word in _LETTER_NAMES and word != "oh" and (is_code or len(run) >= 3):
                if word not in COMMON or (is_inside and plain >= 2):
                    pieces[n] = Piece("letters", _LETTER_NAMES[word].upper())
            elif word == "oh" and is_inside:
                pieces[n] = Piece("letters", _SPELLED_O)
    for n, m in pairwise(spots):
        before, piece = pieces[n], pieces[m]
        if before.lower in _TIMES and piece.kind == "letters":
            pieces[n] = evolve(piece, text=piece.text * (_TIMES[before.lower] - 1), tight=False)
        elif piece.text == "a" and before.lower in ("is", "it's", "not", "with", "be", "that's"):
            after = pieces[m + 1] if m + 1 < len(pieces) else piece
            is_spelled = after.kind == "letters" and after.text.islower() and before.lower != "with"
            if after is not piece and not (is_spelled or after.kind == "mark" or after.tight):
                pieces[m] = Piece("word", "a")
        elif before.lower in ("i", "a") and m == n + 1 and _starts_talk(before, piece):
            is_spelled = n > 0 and pieces[n - 1].kind == "letters" and pieces[n - 1].lower != "i"
            pieces[n] = before if is_spelled else Piece("word", before.text)
    return pieces


def _starts_talk(letter: Piece, after: Piece) -> bool:
    """As in "I lost" and "a refund", but not in "A seven" or "A Smith"."""
    if after.kind != "word" or is_number_word(after.lower) or after.lower in _AFTER_LETTERS:
        return False
    return after.lower in COMMON or (after.text.islower() and letter.text != "A")


def _joined(pieces: list[Piece]) -> list[Piece]:
    """Letters become runs. "J O H N, S M I T H" and "J-O-H-N S-M-I-T-H" are two each."""
    out: list[Piece] = []
    was_marked = False
    for n, piece in enumerate(pieces):
        if piece.kind != "letters":
            out.append(piece)
            continue
        after = pieces[n + 1 : n + 3]
        is_marked = len(out) > 1 and out[-1].text in ",.-" and out[-2].kind == "letters"
        if is_marked:
            run_ends = not was_marked and len(out[-2].text) > 2
            is_pair = piece.tight and out[-1].text == "." and len(out[-2].text) == 1
            if (run_ends and after and after[0].kind == "letters") or (
                is_pair and not (len(after) == 2 and after[1].kind == "letters")
            ):
                out.append(piece)
                was_marked = False
                continue
            out.pop()
        starts_another = was_marked and not is_marked and after and after[0].text == "-"
        if out and out[-1].kind == "letters" and not starts_another:
            out[-1] = evolve(out[-1], text=out[-1].text + piece.text)
        else:
            out.append(piece)
        was_marked = is_marked
    return out


def _with_numbers(pieces: list[Piece]) -> list[Piece]:
    """Each stretch of numbers in words becomes digits, with `tight` on all but its first."""
    out: list[Piece] = []
    at = 0
    while at < len(pieces):
        piece, end = pieces[at], _end_of_number(pieces, at)
        if end == at + 1 and piece.kind == "word" and (number := _ordinal(piece.lower)):
            out.append(evolve(_number(number, False), ordinal=piece.lower))
        elif end > at + 1 or (end > at and piece.kind == "word"):
            said = (" ".join(p.lower) if p.kind == "letters" else p.lower for p in pieces[at:end])
            for n, item in enumerate(with_numbers(" ".join(said).replace(" - ", " "))):
                out.append(
                    _number(item, n > 0) if isinstance(item, Number) else Piece("word", item)
                )
        elif piece.lower == "oh" and [p.kind for p in out[-2:] if p.text != ","][-1:] == ["number"]:
            out.append(Piece("number", "0", tight=True))
        else:
            out.append(evolve(piece, text=piece.text.replace(_SPELLED_O, "O")))
        at = max(end, at + 1)
    return out


def _end_of_number(pieces: list[Piece], start: int) -> int:
    """Written digits stand alone, except after "double" or "oh"."""
    end = start
    for n, piece in enumerate(pieces[start:], start):
        is_zero = piece.lower == "oh" or set(piece.text) == {"o"}
        if piece.kind == "number":
            return n + 1 if n == start or pieces[n - 1].lower in (*_TIMES, "oh") else end
        if (piece.kind == "word" and is_number_word(piece.lower)) or (is_zero and end > start):
            end = n + 1
        elif not (is_zero or (end > start and piece.lower in (*_SOUND_ALIKES, "-"))):
            break
    return end


def _ordinal(word: str) -> Number | None:
    return next((n for n in with_numbers(word) if isinstance(n, Number) and n.ordinal), None)


def _number(number: Number, follows: bool) -> Piece:
    if not number.ordinal:
        return Piece("number", number.digits, follows)
    value = int(number.digits)
    ending = "th" if 10 < value % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(value % 10, "th")
    return Piece("number", f"{value}{ending}")


def likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.lower(), other.lower()).ratio()


def closest(parts: Sequence[str], text: str, least: float = 0.5) -> slice | None:
    """The stretch of `parts` that `text` is most like. Of equals, the last."""
    best, found = least, None
    for start in range(len(parts)):
        for end in range(start + 1, len(parts) + 1):
            stretch = "".join(parts[start:end])
            if len(stretch) > 2 * len(text) + 2:
                break
            if (score := likeness(stretch, text)) >= best:
                best, found = score, slice(start, end)
    return found


def _can_be_spelled(piece: Piece) -> bool:
    return piece.kind == "word" and piece.lower not in _AFTER_LETTERS


def respelled(pieces: list[Piece]) -> list[Piece]:
    """Spelled letters take the place of the words that they spell: "Smith, S M Y T H"."""
    out: list[Piece] = []
    for piece in pieces:
        words = [each.text if _can_be_spelled(each) else _NO_WORD for each in out]
        # After "dot", the letters are a new part.
        is_after_symbol = bool(out) and out[-1].lower in _AFTER_LETTERS
        is_spelling = piece.kind == "letters" and len(piece.text) > 2 and not is_after_symbol
        is_double = piece.kind == "letters" and piece.lower == piece.lower[0] * 2
        if is_double and len(out) > 1 and out[-1].text == "," and piece.lower[0] in words[-2]:
            doubled = re.sub(f"{piece.lower[0]}+", piece.lower, words[-2], count=1)
            out[-2] = evolve(out[-2], text=doubled)
            continue
        if not is_spelling or (spot := closest(words, piece.text, 0.55)) is None:
            out.append(piece)
            continue
        sizes = [len(word) for word in words[spot]]
        cuts = [sum(sizes[:n]) for n in range(len(sizes))]
        if len(sizes) == 2:
            first, second = words[spot]
            cuts[1] = max(
                range(1, len(piece.text)),
                key=lambda n: likeness(first, piece.text[:n]) + likeness(second, piece.text[n:]),
            )
        ends = [*cuts[1:], len(piece.text)]
        out[spot] = [
            Piece("word", piece.text[a:b].capitalize()) for a, b in zip(cuts, ends, strict=True)
        ]
    return out
