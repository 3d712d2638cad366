"""The words with which a listener says "go on", by language."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Literal, TypeAlias

from .words import bare, split_words

_Phrase: TypeAlias = tuple[str, ...]
_Group: TypeAlias = Literal["agreeing", "reacting"]

_TELLING_LETTERS = 3
"""Fewer letters than this begin too many words to suggest any one of them."""


def _sound_of(word: str) -> str:
    """A spelling that ignores how long a sound was held, so that "mmm-hmmm" equals "mm-hmm"."""
    parts = filter(None, map(bare, re.split("[-\u2010\u2011]", word)))
    return re.sub(r"(.)\1+", r"\1", "-".join(parts))


def _sounds_of(text: str) -> _Phrase:
    return tuple(map(_sound_of, split_words(re.sub(r"[,…]|\.{2,}", " ", text))))


class Phrases:
    """A vocabulary, whose entries of several words count only as a whole."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._phrases = frozenset(filter(None, map(_sounds_of, entries)))
        self._words = frozenset(word for phrase in self._phrases for word in phrase)
        self._longest = max(map(len, self._phrases), default=0)

    def has_word(self, word: str) -> bool:
        """Whether it is an entry, or a word of one."""
        return self._words.issuperset(_sounds_of(word))

    def cover(self, text: str) -> bool:
        """Whether the text is nothing but entries."""
        sounds = _sounds_of(text)
        return len(sounds) in self._reach(sounds)

    def may_cover(self, text: str) -> bool:
        """Whether the text is entries, of which the last may be only half spoken."""
        sounds = _sounds_of(text)
        return any(self._begin(sounds[at:]) for at in self._reach(sounds))

    def _reach(self, sounds: _Phrase) -> set[int]:
        """The lengths of the beginnings of `sounds` that are nothing but entries."""
        reach = {0}
        for end in range(1, len(sounds) + 1):
            starts = range(max(0, end - self._longest), end)
            if any(at in reach and sounds[at:end] in self._phrases for at in starts):
                reach.add(end)
        return reach

    def _begin(self, rest: _Phrase) -> bool:
        begun = " ".join(rest)
        if 0 < len(begun) < _TELLING_LETTERS:
            begun += " "
        return not rest or any(" ".join(phrase).startswith(begun) for phrase in self._phrases)


def language_code(language: str | None) -> str:
    """`en` for `en-GB`, and for no language."""
    return re.split("[-_]", (language or "en").lower())[0]


def shipped(language: str | None, *groups: _Group) -> list[str]:
    """The backchannels that come with the package: those of some groups, or of all."""
    tables, code = _tables(), language_code(language)
    chosen = [tables[group] for group in groups or tables]
    return [entry for table in chosen for entry in (*table["any"], *table.get(code, ()))]


def is_backchannel(word: str, language: str | None) -> bool:
    return _shipped_phrases(language_code(language)).has_word(word)


@cache
def _tables() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(files(__package__).joinpath("backchannels.toml").read_text("utf-8"))


@lru_cache(maxsize=32)
def _shipped_phrases(code: str) -> Phrases:
    return Phrases(shipped(code))
