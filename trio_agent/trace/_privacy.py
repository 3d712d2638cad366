"""Puts placeholders where the words were, keeping only what decisions depend on."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import attrs
from attrs import define, field

from ..actors.text.words import WordSplitter, bare, ends_sentence, has_words, split_words

T = TypeVar("T")

_PLACEHOLDERS = {False: ("x", "y"), True: ("mm", "nn")}
"""For other words and for backchannels. The second of each stands for a revision of the first."""
_SPOKEN_FIELDS = frozenset({"text", "transcript", "instructions"})
_HIDDEN_FIELDS = {"arguments": "{}", "output": "", "message": "", "audio": None, "data": None}


@define
class Redactor:
    """Text passes unchanged until `private` is set."""

    private: bool = False
    split: WordSplitter = split_words
    _interim: list[tuple[str, bool]] = field(factory=list)

    def text(self, text: str) -> str:
        return _like(text, ["x"] * len(self.split(text))) if self.private else text

    def maybe(self, text: str | None) -> str | None:
        return None if text is None else self.text(text)

    def secret(self, text: str, instead: str = "") -> str:
        """For what no decision looks into."""
        return instead if self.private else text

    def key(self, digit: str) -> str:
        return "x" if self.private and digit not in ("#", "*") else digit

    def word(self, text: str, is_backchannel: Callable[[str], bool]) -> str:
        if not self.private:
            return text
        return _like(text, [_PLACEHOLDERS[is_backchannel(word)][0] for word in self.split(text)])

    def transcript(self, text: str, is_backchannel: Callable[[str], bool], *, final: bool) -> str:
        """A word that the STT has revised since its last interim gets another placeholder."""
        if not self.private:
            return text
        words = self.split(text)
        marks = [(bare(word), False) for word in words]
        for index, ((new, _), (old, revised)) in enumerate(zip(marks, self._interim, strict=False)):
            marks[index] = (new, revised ^ (new != old))
        self._interim = [] if final else marks or self._interim
        pairs = zip(words, marks, strict=True)
        return _like(text, [_PLACEHOLDERS[is_backchannel(word)][mark[1]] for word, mark in pairs])

    def more_text(self, before: str, piece: str) -> str:
        """A piece of a stream, which may begin inside a word."""
        if not self.private:
            return piece
        count = len(self.split(before + piece)) - len(self.split(before))
        return (" x" * count).removeprefix("" if before else " ")

    def options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        if apology := options.get("error_message"):
            return {**options, "error_message": self.text(apology)}
        return dict(options)

    def event(self, value: T) -> T:
        """An event, with the items inside it."""
        veiled: T = self._within("", value) if self.private else value
        return veiled

    def _within(self, name: str, value: Any) -> Any:
        if name in _HIDDEN_FIELDS:
            return _HIDDEN_FIELDS[name]
        if attrs.has(type(value)):
            fields = attrs.asdict(value, recurse=False)
            return attrs.evolve(value, **{k: self._within(k, v) for k, v in fields.items()})
        if isinstance(value, tuple):
            return tuple(self._within(name, each) for each in value)
        if name == "digit":
            return self.key(value)
        return self.text(value) if name in _SPOKEN_FIELDS else value


def _like(text: str, placeholders: list[str]) -> str:
    words = " ".join(placeholders) or ("x" if has_words(text) else "-" if text.strip() else "")
    return words + "." if ends_sentence(text) else words


def comparable(text: str, *, private: bool) -> str:
    """What is left to tell two texts apart by."""
    return str(len(split_words(text))) if private else bare(text)
