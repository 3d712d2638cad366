"""Markdown's paired markers. One without a partner, as in "press *", is part of the text."""

import re

from .words import has_words

# Only Latin letters and digits bind a marker to a word: Chinese has emphasis in mid-run.
_WORD = "A-Za-z0-9À-ÿ"
_OPENS = r"(?![\s.,#/])(?:(?=[\w$*])|(?<!\S[*_])(?<!\S[*_]{2})|(?<=[(（][*_])|(?<=[(（][*_]{2}))"
_PAIRS = tuple(
    re.compile(pattern)
    for pattern in (
        rf"(?<![{_WORD}*])\*\*{_OPENS}((?:(?!\s\*\*\w).)+?)(?<=\S)\*\*(?![\d*])",
        r"(?<=[^\W\d])\*\*([^\W\d]{2,})\*\*",
        rf"(?<![{_WORD}*])\*{_OPENS}([^*]+)(?<=\S)\*(?![{_WORD}*])",
        rf"(?<![\w])__{_OPENS}(.+?)(?<=\S)__(?!\w)",
        rf"(?<![\w])_{_OPENS}(.+?)(?<=\S)_(?!\w)",
    )
)
_STRUCK = re.compile(r" ?~~(?=[^\s~])((?:(?!~~).)+)(?<=\S)~~|<(del|strike)>.*?</\2>")
_OPEN_STRIKE = re.compile(r"(?<!~)~~(?:[^\s~]|$)")
_OPENER = re.compile(rf"(?<![{_WORD}*_])(\*{{1,3}}|_{{1,2}})(?=[\"“]?([^\W_]|[$€£]))")
CODE = re.compile(r"(`+)([^`]+)\1")
_OPEN_CODE_OR_LINK = re.compile(r"(?<![\w`])`[^`\s][^`]*$|\[[^\]]{0,120}$|\]\([^)]*$")


def without_pairs(line: str) -> str:
    """What is struck out was not meant, so it goes with its markers."""
    line = _STRUCK.sub("", line)
    for pair in _PAIRS if "*" in line or "_" in line else ():
        line = pair.sub(lambda found: found[1] if has_words(found[1]) else found[0], line)
    return line


def _opens_sentence(opener: re.Match[str]) -> bool:
    return opener[2].isalpha() and not opener[2].islower()


def find_sentence_opener(line: str) -> re.Match[str] | None:
    """An unpaired marker before a capital. It is taken for emphasis that a later piece closes."""
    return next(filter(_opens_sentence, _OPENER.finditer(line)), None)


def is_inside_strike(text: str) -> bool:
    return "~~" in text and bool(_OPEN_STRIKE.search(_STRUCK.sub("", _last_line(text))))


def is_inside_pair(text: str) -> bool:
    """Whether only more text can tell what a marker or a bracket in `text` means."""
    line = CODE.sub("code", _last_line(text))
    return bool(_OPEN_CODE_OR_LINK.search(line)) or any(
        # "*67" is a key and a number far more often than the start of emphasis.
        not _opens_sentence(opener) and (len(opener[1]) > 1 or opener[2].isalpha())
        for opener in _OPENER.finditer(without_pairs(line))
    )


def _last_line(text: str) -> str:
    return text.rpartition("\n")[2]
