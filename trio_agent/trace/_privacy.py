"""Puts placeholders where the words were, keeping only what decisions depend on."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import attrs
from attrs import define, field

from ..actors.messages import chat
from ..actors.messages.events import Private
from ..actors.text.words import WordSplitter, bare, ends_sentence, has_words, split_words
from ._fields import privacy_of

T = TypeVar("T")

_PLACEHOLDERS = {False: ("x", "y"), True: ("mm", "nn")}
"""For other words and for backchannels. The second of each stands for a revision of the first."""
_SPOKEN_OPTIONS = ("error_message", "not_understood_message")
_KEPT_OF_ITEMS = frozenset(
    {"id", "role", "interrupted", "metrics", "name", "call_id", "is_error", "tools"}
    | {"old_agent", "new_agent"}
)
"""Any other field of a history item is hidden, so a new one cannot leak."""


@define
class Redactor:
    """Text passes unchanged unless the call is private at this moment."""

    for_good: bool = False
    split: WordSplitter = split_words
    in_private_task: bool = False
    _interim: list[tuple[str, bool]] = field(factory=list)

    @property
    def private(self) -> bool:
        return self.for_good or self.in_private_task

    def text(self, text: str) -> str:
        return _like(text, ["x"] * len(self.split(text))) if self.private else text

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
        said = {key: self.text(options[key]) for key in _SPOKEN_OPTIONS if options.get(key)}
        return {**options, **said}

    def hide(self, value: Any, private: Private | None) -> Any:
        """What is kept of a field that is marked so."""
        if not self.private or private is None or value is None:
            return value
        if private is Private.WORDS:
            return self.text(value)
        if private is Private.KEYS:
            return "".join(map(self.key, value))
        return "" if isinstance(value, str) else None

    def event(self, value: T) -> T:
        """An event, with the items inside it."""
        hidden: T = self._within(value) if self.private else value
        return hidden

    def _within(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._within, value))
        if not attrs.has(type(value)):
            return value
        changes = {each.alias: self._field(value, each) for each in attrs.fields(type(value))}
        return attrs.evolve(value, **changes)

    def _field(self, owner: Any, of: "attrs.Attribute[Any]") -> Any:
        value = getattr(owner, of.name)
        if not isinstance(owner, chat.ChatItem) or of.name in _KEPT_OF_ITEMS:
            return self._within(self.hide(value, privacy_of(of.type)))
        if of.name in ("text", "instructions"):
            return self.text(value)
        default: Any = of.default
        if default is attrs.NOTHING:
            return self.hide(value, Private.SECRET)
        return default.factory() if hasattr(default, "factory") else default


def _like(text: str, placeholders: list[str]) -> str:
    words = " ".join(placeholders) or ("x" if has_words(text) else "-" if text.strip() else "")
    return words + "." if ends_sentence(text) else words


def comparable(text: str, *, private: bool) -> str:
    """What is left to tell two texts apart by."""
    return str(len(split_words(text))) if private else bare(text)
