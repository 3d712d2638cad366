"""Cuts a stream of tokens into the pieces that a TTS speaks."""

import math
import re
from collections.abc import Callable

from .emphasis import is_inside_pair, is_inside_strike
from .voice_tags import is_inside_element, may_be_inside_element
from .words import has_words

SENTENCE_WAIT = 0.15
"""How long text that looks like a whole sentence waits for the token that would confirm it."""
DOUBTFUL_WAIT = 0.6
"""The same for text that could as well go on, such as "order 45." or "write to anna."."""
_LONGEST_PIECE = 300
_LONGEST_ELEMENT = 1000
_SHORTEST_THAI_CLAUSE = 6
_SHORTEST_THAI_SENTENCE = 20
_THAI_ENDINGS = ("ครับ", "ค่ะ", "คะ")

_STOPS = ".!?…؟।॥۔։᠃\u037e"
_CLAUSE_MARKS = ",;:—–،؛՝"
# These need no space after them.
_WIDE_STOPS = "。！？．｡።፧፨។៕။།"
_WIDE_CLAUSE_MARKS = "，、；：፣፤၊"
_CLOSERS = "\"'”’»)]}）」』】》*_`~"
_OPENERS = "\"'“‘«([{*_`~"
_ENDINGS = frozenset(_STOPS + _CLAUSE_MARKS + _WIDE_STOPS + _WIDE_CLAUSE_MARKS + _CLOSERS)

# A name or an example always follows these.
_LEADING = re.compile(
    r"Mrs?|Ms|Mx|Dr|Prof|Rev|Hon|Gen|Sgt|Capt|Lt|Col|Gov|Sen|Rep|Mt|St|Mme|Mlle|Sra|Srta|Dra|Hr|Fr"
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
_NUMBERED = re.compile(r"no|nr|str|mar|jun|jul|sat|sun|wed", re.IGNORECASE)
_LIST_MARKER = re.compile(r"(?:^|[\n:])[\s#>*_(]*(?:\d{1,3}|[a-z]|[IVX]{1,4})$")
_ADDRESS = re.compile(r"://|^www\b|\w[@./_]\w")
# After one of these, a word and a dot may be the start of an address or a file's name.
_ADDRESS_CUE = re.compile(
    r"(?:\b(?:to|at|on|is|it's|visit|see|open|use|try|from|contact|check(?: out)?"
    r"|an|unter|à|sur|a|en)"
    r"|\b(?:e-?mail|mail|address|website|site|link|url|file|domain|username)\b.*|:|^)"
    r" (?-i:[a-z][a-z\d+-]*)$",
    re.IGNORECASE,
)
# These languages write "3rd" as "3.".
_DOTTED_ORDINALS = frozenset(
    (
        "bs",
        "cs",
        "da",
        "de",
        "et",
        "fi",
        "hr",
        "hu",
        "is",
        "lv",
        "nb",
        "nn",
        "no",
        "pl",
        "sk",
        "sl",
        "sr",
        "tr",
    )
)
_ORDINAL = re.compile(r"(?<![\d,:])\d{1,3}$")
_GERMAN_ORDINAL = re.compile(r"\b(?:[Aa]m|[Vv]om|[Zz]u[mr]|[Dd]e[mnr]|[Ii]m) \d{1,2}$")
_PLAIN = re.compile(r"[A-Za-z0-9 ]*")
_CLOSING_TAGS = re.compile(r"(?:</[\w:-]+>|<[^<>]*/>)+$")


class SentenceSplitter:
    """Gives a reply's first clause, and then each sentence, as soon as it is complete.

    The pieces, joined, are exactly the text that came in, and they do not depend on how it was
    split into tokens. Space between two sentences starts the second. To split text your own way,
    subclass this and override `push`, `finish`, `looks_finished` and `release`.
    """

    language: str | None = None
    """The agent's language. It is set before the first token."""
    _held = ""

    def __init__(self) -> None:
        self._held = ""
        self._wants_clause = True
        self._doubt: tuple[int, Callable[[str], bool]] | None = None
        """A possible end, and a test of the next word's first character that confirms it."""

    def push(self, text: str) -> list[str]:
        """Take the next token, and return the pieces that it completes."""
        if self._is_plain(text):
            self._held += text
            return []
        pieces = []
        for character in text:
            if end := self._end_shown_by(character):
                pieces.append(self._take(end))
            self._held += character
        return pieces

    def _is_plain(self, text: str) -> bool:
        """Most tokens can end no piece, and need not be read a character at a time."""
        seen = self._held[-1:] + text[:-1]
        is_short = len(self._held) + len(text) <= _LONGEST_PIECE
        return is_short and not self._doubt and "\n" not in text and bool(_PLAIN.fullmatch(seen))

    def finish(self) -> list[str]:
        """Return the rest, at the end of a segment, and get ready for the next one."""
        pieces = self.release()
        self._wants_clause = True
        return pieces

    @property
    def looks_finished(self) -> bool:
        """The held text ends like a sentence, and only the next token would prove it."""
        held = self._held.rstrip()
        if not self._may_be_finished() or _may_go_on(held) or _is_thai(held[-1]):
            return False
        body, marks = _split_ending(_CLOSING_TAGS.sub("", held))
        if marks in (".", "．"):
            word = _last_word(body)
            is_address = _ADDRESS.search(word) or _ADDRESS_CUE.search(body)
            may_go_on = body[-1].isdigit() or _SHORTENED.fullmatch(word)
            return not (may_go_on or (is_address and held == self._held))
        return not _ADDRESS.search(_last_word(body))

    @property
    def longest_wait(self) -> float:
        """How long to wait for the next token, in seconds, before calling `release`."""
        if self.looks_finished:
            return SENTENCE_WAIT
        return DOUBTFUL_WAIT if self._may_be_finished() else math.inf

    def _may_be_finished(self) -> bool:
        held = self._held.rstrip()
        body, marks = _split_ending(_CLOSING_TAGS.sub("", held))
        if not marks:
            # Thai has no stop to wait for. Its sentences end in a space or a polite particle.
            return _is_thai(held[-1:]) and (held != self._held or held.endswith(_THAI_ENDINGS))
        if marks[-1] not in _STOPS + _WIDE_STOPS or not has_words(body) or _must_go_on(held):
            return False
        word = _last_word(body)
        is_title = _LEADING.fullmatch(word) and len(word) > 1 and word != "St" and "." not in word
        return marks != "." or not (is_title or word == "www")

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
        if end := self._possible_end(character):
            # A line's end closes Markdown, but not a voice's element.
            is_open = is_inside_element(held) or (
                character != "\n" and (is_inside_strike(held[:end]) or _may_go_on(held[:end]))
            )
            if not is_open:
                return end
        return self._forced_end() if len(held) >= _LONGEST_PIECE else 0

    def _forced_end(self) -> int:
        """Long text is cut. Open markup may run on to its closing mark, within a wider bound."""
        held = self._held
        if len(held) >= _LONGEST_ELEMENT:
            return _best_break(held)
        if len(held) == _LONGEST_PIECE:
            return 0 if _must_go_on(held) else _best_break(held)
        return len(held) if held.endswith((">", "~~")) and not _must_go_on(held) else 0

    def _possible_end(self, character: str) -> int:
        held = self._held
        if character == "\n" and has_words(held):
            return len(held.rstrip())
        if self._doubt and not character.isspace():
            (end, confirms), self._doubt = self._doubt, None
            if confirms(character):
                return end
        last = held[-1:]
        if character == " " and _is_thai(last):
            if len(held) >= (
                _SHORTEST_THAI_CLAUSE if self._wants_clause else _SHORTEST_THAI_SENTENCE
            ):
                self._doubt = (len(held), _starts_thai_word)
            return 0
        may_end = last in _ENDINGS or (last == ">" and character.isspace())
        return (
            len(held)
            if may_end and character not in _ENDINGS and self._ends_before(character)
            else 0
        )

    def _ends_before(self, character: str) -> bool:
        body, marks = _split_ending(_CLOSING_TAGS.sub("", self._held))
        if not marks or not has_words(body):
            return False
        mark = marks[-1]
        if mark in _CLAUSE_MARKS + _WIDE_CLAUSE_MARKS and not self._wants_clause:
            return False
        if mark in _WIDE_STOPS + _WIDE_CLAUSE_MARKS:
            return not (mark in "．，：" and body[-1].isdigit() and character.isdigit())
        if not character.isspace():
            return mark in "!?" and "\u3040" <= character <= "\u9fff"
        if marks == "." and self._dot_is_part_of_word(body):
            return False
        verdict = _judge(body, marks)
        if isinstance(verdict, bool):
            return verdict
        self._doubt = (len(self._held), verdict)
        return False

    def _dot_is_part_of_word(self, body: str) -> bool:
        if self.language is None:
            return bool(_GERMAN_ORDINAL.search(body)) and not body.rstrip("0123456789").endswith(
                "I am "
            )
        name = re.split("[-_]", self.language.lower())[0]
        if name in ("es", "pt", "ca") and _last_word(body) in ("Sr", "Av", "Avda"):
            return True
        return name in _DOTTED_ORDINALS and bool(_ORDINAL.search(body))


def _must_go_on(text: str) -> bool:
    return is_inside_element(text) or is_inside_strike(text)


def _may_go_on(text: str) -> bool:
    return is_inside_pair(text) or may_be_inside_element(text)


def _is_thai(character: str) -> bool:
    """Or Lao. Both put a space between sentences, and none between words."""
    return "\u0e01" <= character <= "\u0eff"


def _starts_thai_word(character: str) -> bool:
    # The two signs repeat the word before them.
    return _is_thai(character) and character.isalpha() and character not in "ๆໆ"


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
