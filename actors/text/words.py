"""Words, in scripts with and without spaces."""

import re
import unicodedata
from collections.abc import Callable
from typing import TypeAlias

WordSplitter: TypeAlias = Callable[[str], list[str]]
"""Splits text into words, each a piece of that text, in order."""

# Han and kana: about one word, or one beat, to a character.
_CHARACTER = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002ffff"
# Thai, Lao, Myanmar and Khmer need a dictionary to split; their words average about four signs.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
# Left for `re` to compile on first use, because these wide ranges take it 10 ms.
_WORD = rf"(?:[{_CHARACTER}]|[{_UNSPACED}]{{1,4}})[^\s\w{_UNSPACED}]*|[^\s{_CHARACTER}{_UNSPACED}]+"
_ENDS_UNSPACED = rf"[{_CHARACTER}\u3000-\u303f\uff00-\uffef]$"
_STARTS_UNSPACED = rf"[{_CHARACTER}]"


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def is_unspaced(character: str) -> bool:
    """Whether it belongs to a script that puts no spaces between words."""
    return not character.isascii() and bool(re.match(f"[{_CHARACTER}{_UNSPACED}]", character))


def split_words(text: str) -> list[str]:
    """The words of `text`, with their punctuation. A lone mark is no word."""
    return [word for word in re.findall(_WORD, text) if has_words(word)]


def bare(text: str) -> str:
    """`text` without case, spaces or punctuation, for comparing."""
    return "".join(c for c in text.casefold() if unicodedata.category(c)[0] in "LMN")


def join_text(*pieces: str) -> str:
    """Join transcripts, with a space where the script uses one."""
    text = ""
    for piece in filter(None, map(str.strip, pieces)):
        tight = not text or (
            re.search(_ENDS_UNSPACED, text[-1]) and re.match(_STARTS_UNSPACED, piece)
        )
        text += piece if tight else f" {piece}"
    return text


def word_ends(text: str, split: WordSplitter = split_words) -> list[int]:
    """For each word of `text`, the index just after it."""
    ends, position = [], 0
    for word in split(text):
        found = text.find(word, position)
        if word and found >= 0:
            position = found + len(word)
            ends.append(position)
    return ends


def ends_sentence(text: str) -> bool:
    text = text.rstrip(" \"'”’)」』")
    return text.endswith(tuple(".!?。！？؟।")) and not text.endswith("...")
