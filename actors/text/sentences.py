"""Cuts a stream of tokens into the pieces that a TTS speaks."""

import re
from collections.abc import Callable

from .words import has_words

_LONGEST_PIECE = 300

_STOPS = ".!?…؟।۔"
_CLAUSE_MARKS = ",;:—–،"
# These need no space after them.
_WIDE_STOPS = "。！？．｡"
_WIDE_CLAUSE_MARKS = "，、；："
_CLOSERS = "\"'”’»)]}）」』】》*_`~"
_OPENERS = "\"'“‘«([{*_`~"
_ENDINGS = frozenset(_STOPS + _CLAUSE_MARKS + _WIDE_STOPS + _WIDE_CLAUSE_MARKS + _CLOSERS)

# A name or an example always follows these.
_LEADING = re.compile(
    r"Mrs?|Ms|Mx|Dr|Prof|Rev|Hon|Gen|Sgt|Capt|Lt|Col|Gov|Sen|Rep|Mt|St|Mme|Mlle|Sra|Hr"
    r"|(?i:e\.g|i\.e|vs|cf|z\.b|bzw)|[A-HJ-Z]|(?:[A-Z]\.)+[A-Z](?<!A\.M)(?<!P\.M)"
)
# These may also end a sentence, which the next word shows.
_SHORTENED = re.compile(
    r"etc|approx|ca|inc|ltd|co|corp|jr|sr|ave|blvd|rd|dept|est|fig|vol|pp|ext|tel|apt|min|hrs?"
    r"|oz|lbs?|ft|tsp|tbsp|jan|feb|apr|aug|sept?|oct|nov|dec|mon|tues?|thu(?:rs?)?|fri|usw"
    r"|[^\W\d]|[\d:]*(?:[a-z]{1,2}\.)+[a-z]",
    re.IGNORECASE,
)
# These are plain words too, unless a number follows.
_NUMBERED = re.compile(r"no|nr|mar|jun|jul|sat|sun|wed", re.IGNORECASE)
_LIST_MARKER = re.compile(r"(?:^|[\n:])[\s#>*_(]*(?:\d{1,3}|[a-z]|[IVX]{1,4})$")
_ADDRESS = re.compile(r"://|^www\b|\w@\w")


class SentenceSplitter:
    """Gives a reply's first clause, and then each sentence, as soon as it is complete.

    The pieces, joined, are exactly the text that came in, and they do not depend on how it was
    split into tokens. Space between two sentences starts the second. To split text your own way,
    subclass this and override its four public members.
    """

    def __init__(self) -> None:
        self._held = ""
        self._wants_clause = True
        self._doubt: tuple[int, Callable[[str], bool]] | None = None
        """A possible end, and a test of the next word's first character that confirms it."""

    def push(self, text: str) -> list[str]:
        """Take the next token, and return the pieces that it completes."""
        pieces = []
        for character in text:
            if end := self._end_shown_by(character):
                pieces.append(self._take(end))
            self._held += character
        return pieces

    def finish(self) -> list[str]:
        """Return the rest, at the end of a segment, and get ready for the next one."""
        pieces = self.release()
        self._wants_clause = True
        return pieces

    @property
    def looks_finished(self) -> bool:
        """The held text ends like a sentence, and only the next token would prove it."""
        body, marks = _split_ending(self._held.rstrip())
        if not has_words(body) or _ADDRESS.search(word := _last_word(body)):
            return False
        if marks in (".", "．"):
            return not (
                body[-1].isdigit() or _LEADING.fullmatch(word) or _SHORTENED.fullmatch(word)
            )
        return bool(marks) and marks[-1] in _STOPS + _WIDE_STOPS

    def release(self) -> list[str]:
        """Return the held text now, because the next token is slow to come."""
        return [self._take(len(self._held))] if self._held else []

    def _take(self, end: int) -> str:
        piece, self._held = self._held[:end], self._held[end:]
        self._wants_clause = self._wants_clause and not has_words(piece)
        self._doubt = None
        return piece

    def _end_shown_by(self, character: str) -> int:
        """Where a piece ends, now that `character` follows the held text. Zero if nowhere."""
        held = self._held
        if character == "\n" and has_words(held):
            return len(held.rstrip())
        if self._doubt and not character.isspace():
            (end, confirms), self._doubt = self._doubt, None
            if confirms(character):
                return end
        if held[-1:] in _ENDINGS and character not in _ENDINGS and self._ends_before(character):
            return len(held)
        return _best_break(held) if len(held) >= _LONGEST_PIECE else 0

    def _ends_before(self, character: str) -> bool:
        body, marks = _split_ending(self._held)
        if not marks or not has_words(body):
            return False
        mark = marks[-1]
        if mark in _CLAUSE_MARKS + _WIDE_CLAUSE_MARKS and not self._wants_clause:
            return False
        if mark in _WIDE_STOPS + _WIDE_CLAUSE_MARKS:
            return not (mark in "．，：" and body[-1].isdigit() and character.isdigit())
        if not character.isspace():
            return mark in "!?" and "\u3040" <= character <= "\u9fff"
        verdict = _judge(body, marks)
        if isinstance(verdict, bool):
            return verdict
        self._doubt = (len(self._held), verdict)
        return False


def _judge(body: str, marks: str) -> bool | Callable[[str], bool]:
    """Whether `marks` and a space end `body`, or a test of the next character that will tell."""
    word = _last_word(body)
    if marks == ".":
        if _LEADING.fullmatch(word) or _LIST_MARKER.search(body[-16:]):
            return False
        if _SHORTENED.fullmatch(word):
            return _starts_sentence
        return _is_no_digit if _NUMBERED.fullmatch(word) else True
    if marks.endswith(("..", "…")):
        return _starts_sentence
    # A date or a range goes on: "July 4, 1976".
    return _is_no_digit if marks[-1] in _CLAUSE_MARKS and word[-1:].isdigit() else True


def _starts_sentence(character: str) -> bool:
    return character.isalpha() and not character.islower()


def _is_no_digit(character: str) -> bool:
    return not character.isdigit()


def _split_ending(text: str) -> tuple[str, str]:
    """`text` up to its final punctuation, and that punctuation without quotes and brackets."""
    end = len(text)
    while end and text[end - 1] in _ENDINGS:
        end -= 1
    return text[:end], "".join(mark for mark in text[end:] if mark not in _CLOSERS)


def _last_word(text: str) -> str:
    return "".join(text.rsplit(None, 1)[-1:]).lstrip(_OPENERS)


def _best_break(text: str) -> int:
    """Where to cut text that has no stop: after a late clause, between words, or at its end."""
    marks = [f"{mark} " for mark in _CLAUSE_MARKS] + list(_WIDE_CLAUSE_MARKS)
    clause = max(text.rfind(mark, len(text) // 2) for mark in marks) + 1
    return clause or max(text.rfind(" "), 0) or len(text)
