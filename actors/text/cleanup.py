"""Takes out of a reply what is meant for the eye: Markdown and emoji."""

import re

from .emphasis import CODE, find_sentence_opener, without_pairs
from .words import has_words

_PICTURE = (
    "\U0001f000-\U0001faff\u2600-\u266c\u2670-\u27bf\u2b00-\u2bff\u231a\u231b\u2328\u23cf"
    "\u23e9-\u23fa\u25aa-\u25ff\u2194-\u2199\u21a9\u21aa\u2934\u2935\u2139\u3030\u303d\u3297\u3299"
)
_MODIFIER = "\ufe0e\ufe0f\u20e3\U000e0020-\U000e007f"
# The joiner goes only with an emoji, because some scripts spell with it.
_EMOJI = re.compile(rf"[{_PICTURE}{_MODIFIER}][{_PICTURE}{_MODIFIER}\u200d]*")

_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})[\w+#. -]*\s*$")
_LINK_DEFINITION = re.compile(r"\s*\[[^\]]+\]:\s+(?:https?://|/)")
_LINE_MARKERS = re.compile(r"\s*(?:>+(?!=)\s*|#{1,6}\s+|[-*+•]\s+(?:\[[ xX]\]\s+)?)*")
_LINK_MARK = re.compile(r"!?\[|[\]()]")
_ESCAPE = re.compile(r"\\([\\`*_{}\[\]()#+.!|>~$-])")
_AUTOLINK = re.compile(r"<((?:https?://|mailto:)[^\s<>]+)>")
_TAG = re.compile(r"</?(?:b|i|u|em|strong|code|sub|sup)>")
_BREAK = re.compile(r"<br\s*/?>")
_PLAIN_BRACKETS = re.compile(r"(?<!\])\[[^\[\]]*\](?![(\[])")
_STRAY_MARKS = re.compile(r"`{3,}\w*$|`+|~~+")
_PLAIN = re.compile(r"[A-Za-z0-9 .,!?;:'-]*")
_LONE_KEY = re.compile(r"\s*[*#][.,!?]?\s*")

# Private-use characters stand in for what no rule here may touch: voice tags, and literal marks.
PLACEHOLDER = re.compile("[\U000f0000-\U000fffff]")
_LITERAL_MARKS = "*_~`[]()<>"
_PROTECT = {ord(mark): 0x100000 + ord(mark) for mark in _LITERAL_MARKS}
_RESTORE = {hidden: mark for mark, hidden in _PROTECT.items()}


def placeholder(number: int) -> str:
    return chr(0xF0000 + number)


def is_speakable(text: str) -> bool:
    """It has a word, or is the name of a phone's key."""
    return has_words(text) or bool(_LONE_KEY.fullmatch(text))


class SpeechCleaner:
    """Cleans the successive pieces of one reply. The words of links and of code are kept."""

    def __init__(self) -> None:
        self._at_line_start = True
        self._in_table_row = False
        self._in_code_block = False
        self._open_emphasis = ""
        self._open_brackets = 0
        self._after_bracket = False
        self._target_depth = 0

    def clean(self, piece: str) -> str:
        """The text to speak, which is empty when `piece` has nothing to say."""
        lines = []
        for number, line in enumerate(piece.split("\n")):
            if number:
                self._begin_line()
            lines.append(self._clean_line(line))
        kept = [line for line in lines if is_speakable(line) or PLACEHOLDER.search(line)]
        return " ".join(" ".join(kept).split())

    def _begin_line(self) -> None:
        # A link that is never closed must not swallow the rest of the reply.
        self._at_line_start, self._after_bracket, self._target_depth = True, False, 0
        self._open_emphasis = ""

    def _clean_line(self, line: str) -> str:
        if self._at_line_start and line.strip():
            self._at_line_start = False
            self._in_table_row = line.lstrip().startswith("|")
            if is_fence := bool(_FENCE.match(line)):
                self._in_code_block = not self._in_code_block
            if is_fence or _LINK_DEFINITION.match(line) or line.strip() in ("*", "#"):
                return ""
            line = _LINE_MARKERS.sub("", line, count=1)
        is_inside_markup = self._open_emphasis or self._after_bracket or self._target_depth
        if not is_inside_markup and _PLAIN.fullmatch(line):
            return line
        if self._in_table_row:
            line = ", ".join(filter(None, map(str.strip, line.split("|"))))
        if self._in_code_block:
            line = line.translate(_PROTECT)
        line = _ESCAPE.sub(lambda found: found[1].translate(_PROTECT), line)
        line = CODE.sub(lambda found: found[2].translate(_PROTECT), line)
        line = _PLAIN_BRACKETS.sub(lambda found: _protect_ends(found[0]), line)
        line = self._without_emphasis(self._without_links(line))
        line = _BREAK.sub(" ", _TAG.sub("", _AUTOLINK.sub(r"\1", line)))
        return _without_emoji(_STRAY_MARKS.sub("", line)).translate(_RESTORE)

    def _without_emphasis(self, line: str) -> str:
        if self._open_emphasis:
            closer = rf"(?<![\s*_]){re.escape(self._open_emphasis)}(?![A-Za-z0-9*_])"
            line, closed = re.subn(closer, "", line, count=1)
            self._open_emphasis = "" if closed else self._open_emphasis
        line = without_pairs(line)
        if opener := find_sentence_opener(line):
            self._open_emphasis = opener[1]
            return line[: opener.start()] + line[opener.end() :]
        return line

    def _without_links(self, line: str) -> str:
        kept, position = [], 0
        for found in _LINK_MARK.finditer(line):
            kept.append(self._between_marks(line[position : found.start()]))
            kept.append(self._link_mark(found[0], line[found.start() - 1 : found.start()]))
            position = found.end()
        return "".join(kept) + self._between_marks(line[position:])

    def _between_marks(self, text: str) -> str:
        self._after_bracket = self._after_bracket and not text
        return "" if self._target_depth else text

    def _link_mark(self, mark: str, before: str) -> str:
        after_bracket, self._after_bracket = self._after_bracket, False
        if self._target_depth or (mark == "(" and after_bracket):
            self._target_depth += (mark == "(") - (mark == ")")
            return ""
        is_index = before.isascii() and before.isalnum()
        if mark.endswith("[") and not is_index:
            self._open_brackets += 1
            return " " if after_bracket else ""
        if mark == "]" and self._open_brackets:
            self._open_brackets -= 1
            self._after_bracket = True
            return ""
        return mark


def _neighbours(found: re.Match[str]) -> tuple[str, str]:
    start, end = found.span()
    return found.string[start - 1 : start], found.string[end : end + 1]


def _protect_ends(text: str) -> str:
    return text[0].translate(_PROTECT) + text[1:-1] + text[-1].translate(_PROTECT)


def _without_emoji(line: str) -> str:
    def gap(found: re.Match[str]) -> str:
        return " " if all(side.isalnum() for side in _neighbours(found)) else ""

    return _EMOJI.sub(gap, line)
