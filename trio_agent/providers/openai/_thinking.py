"""Takes out the reasoning that some models write between tags in their answer."""

import re

_NAMES = ("think", "thinking", "thought", "reasoning")
_OPENERS = (*(f"<{name}>" for name in _NAMES), "[THINK]")
_TAGS = (*_OPENERS, *(f"{tag[0]}/{tag[1:]}" for tag in _OPENERS))
_TAG = re.compile("|".join(map(re.escape, _TAGS)))
_LONGEST = max(map(len, _TAGS))


class ThoughtFilter:
    """The text that comes out is the same however the input was split."""

    def __init__(self, *, thinking: bool = False) -> None:
        self._thinking = thinking
        self._held = ""

    def push(self, text: str) -> str:
        text, spoken, position = self._held + text, "", 0
        for tag in _TAG.finditer(text):
            spoken += "" if self._thinking else text[position : tag.start()]
            self._thinking, position = tag[0] in _OPENERS, tag.end()
        end = _start_of_unfinished_tag(text, position)
        self._held = text[end:]
        return spoken if self._thinking else spoken + text[position:end]

    def flush(self) -> str:
        held, self._held = self._held, ""
        return "" if self._thinking else held


def _start_of_unfinished_tag(text: str, since: int) -> int:
    for index in range(max(since, len(text) - _LONGEST), len(text)):
        if text[index] in "<[" and any(tag.startswith(text[index:]) for tag in _TAGS):
            return index
    return len(text)
