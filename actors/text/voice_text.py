"""Makes two texts of each piece of a reply: one to be read, and one for the voice."""

import re
from collections.abc import Mapping

from attrs import define, evolve, field, frozen

from .cleanup import PLACEHOLDER, SpeechCleaner, is_speakable, placeholder
from .spoken_forms import find_rewrites
from .timing import Rewrite, rewritten
from .voice_tags import find_tags, is_read_as_written, without_ssml

_CONTEXT = 60
_MOST_TAGS = 4096
_LOOSE_MARK = re.compile(r" +(?=[.,!?;:](?:\s|$))")


@frozen
class Piece:
    written: str
    """For captions and history."""
    rewrites: tuple[Rewrite, ...]
    """The spans of `written` that the voice says differently."""
    spoken: str
    """Empty if there is nothing to say. It goes through `VoiceText.for_voice`."""


@define
class VoiceText:
    """Takes the successive pieces of one reply."""

    _language: str | None
    _pronunciations: Mapping[str, str]
    _filters: bool
    _normalizes: bool
    _has_voice: bool = True
    _cleaner: SpeechCleaner = field(factory=SpeechCleaner)
    _before: str = ""
    """The end of the text that has been written so far."""
    _tags: dict[str, bool] = field(factory=dict)
    """Each tag, and whether it is SSML. A placeholder keeps it from the cleaner."""
    _waiting_tags: str = ""
    """Tags of pieces that had no words. They go with the next words."""

    def prepare(self, text: str) -> Piece:
        written, spoken, position = "", "", 0
        rewrites: list[Rewrite] = []
        text = PLACEHOLDER.sub("", text)
        only_known = not self._has_voice
        tags = find_tags(text, self._before, only_known=only_known) if self._filters else ()
        for tag in (*tags, None):
            part = text[position : tag.start if tag else None]
            found = [] if is_read_as_written(text[:position]) else self._rewrites(part, written)
            spoken += rewritten(part, found)
            written = self._joined(written, part) if position else part
            shift = len(written) - len(part)
            rewrites += [evolve(r, start=r.start + shift, end=r.end + shift) for r in found]
            if tag is not None:
                spoken += self._placeholder(text[tag.start : tag.end], is_ssml=tag.is_ssml)
                position = tag.end
        self._before = (self._before + written)[-_CONTEXT:]
        return Piece(written, tuple(rewrites), self._cleaned(spoken) if self._has_voice else "")

    def for_voice(self, spoken: str, *, takes_ssml: bool, takes_bracket_tags: bool) -> str:
        """Each voice of a chain gets the tags that it takes."""
        if not PLACEHOLDER.search(spoken):
            return spoken
        text = spoken
        for number, (tag, is_ssml) in enumerate(self._tags.items()):
            text = text.replace(placeholder(number), tag if is_ssml or takes_bracket_tags else " ")
        return _LOOSE_MARK.sub("", " ".join((text if takes_ssml else without_ssml(text)).split()))

    def _rewrites(self, part: str, written: str) -> list[Rewrite]:
        if not self._has_voice:
            return []
        before = (self._before + written)[-_CONTEXT:]
        return find_rewrites(
            part, before, self._language, self._pronunciations, numbers=self._normalizes
        )

    def _joined(self, written: str, part: str) -> str:
        """Close the gap that a tag leaves, so that one space at most remains."""
        if not part or part[0] in " \n.,!?;:":
            written = written.rstrip(" ")
            return written + (part if self._before or written else part.lstrip())
        last = (self._before + written)[-1:]
        needs_space = last.isascii() and last.strip(" \n(\"'*_") and part[0].isalnum()
        return f"{written} {part}" if needs_space else written + part

    def _placeholder(self, tag: str, *, is_ssml: bool) -> str:
        if len(self._tags) < _MOST_TAGS:
            self._tags.setdefault(tag, is_ssml)
        return placeholder(list(self._tags).index(tag)) if tag in self._tags else " "

    def _cleaned(self, spoken: str) -> str:
        if not self._filters:
            return spoken.strip()
        spoken = self._cleaner.clean(spoken)
        if not is_speakable(spoken):
            self._waiting_tags += "".join(PLACEHOLDER.findall(spoken))
            return ""
        waiting, self._waiting_tags = self._waiting_tags, ""
        return f"{waiting} {spoken}".lstrip()
