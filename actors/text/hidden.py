"""Takes out of an LLM's tokens what was never meant for the user: reasoning and written calls."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache

from attrs import frozen

from ..messages.chat import ToolSchema

_ELEMENTS = (
    *("think", "thinking", "thought", "reasoning", "scratchpad", "seed:think"),
    *("tool_call", "tool_calls", "tool_code", "tool_use", "function_call", "function_calls"),
)
_TO_THE_END: tuple[str, ...] = ()
_BLOCKS: dict[str, tuple[str, ...]] = {
    **{f"<{name}>": (f"</{name}>",) for name in _ELEMENTS},
    "<function=": ("</function>",),
    "<invoke name=": ("</invoke>",),
    "```tool_code": ("```",),
    "```tool_call": ("```",),
    "◁think▷": ("◁/think▷",),
    "[THINK]": ("[/THINK]",),
    "[TOOL_CALLS]": _TO_THE_END,
    # Gemma
    "<|channel>": ("<channel|>",),
    "<|tool_call>": ("<tool_call|>",),
    # gpt-oss
    "<|channel|>analysis": ("<|end|>",),
    "<|channel|>commentary": ("<|end|>", "<|call|>"),
    "<|channel|>final": ("<|message|>",),
    # Llama, Cohere, DeepSeek and Kimi
    "<|python_tag|>": _TO_THE_END,
    "<|begin_of_thought|>": ("<|end_of_thought|>",),
    "<|START_THINKING|>": ("<|END_THINKING|>",),
    "<｜tool▁calls▁begin｜>": ("<｜tool▁calls▁end｜>",),
    "<|tool_calls_section_begin|>": ("<|tool_calls_section_end|>",),
}
_LONE_MARKERS = (
    *(end for ends in _BLOCKS.values() for end in ends if end != "```"),
    *("<|start|>assistant", "<|return|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<turn|>"),
    *("<|endoftext|>", "<end_of_turn>", "<|think|>", "<|START_RESPONSE|>", "<|END_RESPONSE|>"),
)
_CALL_PREFIXES = ("", "functions.", "to=functions.", "default_api.", "call:")
_LONGEST_CALL = 8000
_ARGUMENTS = re.compile(r"""[({]\s*(?:[)}{"'\d]|\w+\s*[=:])""")


@frozen
class _Starts:
    """The texts that begin something hidden, and all their beginnings."""

    whole: frozenset[str]
    partial: frozenset[str]
    first: frozenset[str]
    """Their first characters. Most tokens have none, and need no closer look."""


@lru_cache(maxsize=64)
def _starts(tool_names: tuple[str, ...]) -> _Starts:
    calls = [
        f"{p}{name}{b}" for name in tool_names for p in _CALL_PREFIXES for b in ("(", "{", " {")
    ]
    whole = {*_BLOCKS, *_LONE_MARKERS, *calls, *(["{"] if tool_names else [])}
    partial = {start[:length] for start in whole for length in range(1, len(start))}
    return _Starts(frozenset(whole), frozenset(partial), frozenset(each[0] for each in whole))


class _Brackets:
    """Follows text from an opening bracket to its partner."""

    def __init__(self, start: str) -> None:
        self.name, self.text = start[:-1], start[-1]
        self._depth, self._quote, self._escaped = 1, "", False

    def closes_with(self, character: str) -> bool:
        before, self.text = self.text[-1], self.text + character
        if self._quote:
            if character == self._quote and not self._escaped:
                self._quote = ""
            self._escaped = character == "\\" and not self._escaped
        elif character == '"' or (character == "'" and not before.isalnum()):
            self._quote = character
        else:
            self._depth += (character in "([{") - (character in ")]}")
        return not self._depth

    @property
    def may_be_call(self) -> bool:
        inside = self.text[1:].lstrip()
        if not self.name:
            return inside[:1] in "\"'"
        return bool(_ARGUMENTS.match(self.text) or re.fullmatch(r"\w*\s*", inside))


class HiddenTextFilter:
    """Works a character at a time, so the result does not depend on how tokens were split."""

    def __init__(self, tools: Sequence[ToolSchema] = ()) -> None:
        self._tools = tools
        self._starts = _starts(tuple(tool.name for tool in tools))
        self._held = ""
        self._previous = " "
        self._block_ends: tuple[str, ...] | None = None
        self._call: _Brackets | None = None
        self.hid_something = False

    @property
    def is_hiding(self) -> bool:
        return self._block_ends is not None or self._call is not None

    def push(self, text: str) -> str:
        if text and not (self._held or self.is_hiding) and self._starts.first.isdisjoint(text):
            self._previous = text[-1]
            return text
        return "".join(map(self._take, text))

    def finish(self) -> str:
        """The text that was held because it might have begun something hidden."""
        held, self._held = self._held, ""
        if self._call is not None:
            return self._end_call(self._call)
        return held if self._block_ends is None else ""

    def _take(self, character: str) -> str:
        if self._block_ends is not None:
            self._held = self._held[-40:] + character
            if self._held.endswith(self._block_ends):
                self._held, self._block_ends, self._previous = "", None, " "
            return ""
        if (call := self._call) is not None:
            is_over = call.closes_with(character) or len(call.text) > _LONGEST_CALL
            return self._end_call(call) if is_over or not call.may_be_call else ""
        shown, self._held = "", self._held + character
        while self._held and not self._may_start():
            self._previous, self._held = self._held[0], self._held[1:]
            shown += self._previous
        if self._held in self._starts.whole:
            self._begin(self._held)
        return shown

    def _may_start(self) -> bool:
        held = self._held
        in_word = held[0].isalnum() and self._previous.isascii() and self._previous.isalnum()
        return not in_word and (held in self._starts.partial or held in self._starts.whole)

    def _begin(self, start: str) -> None:
        self._held = ""
        if start in _BLOCKS:
            self._block_ends, self.hid_something = _BLOCKS[start], True
        elif start not in _LONE_MARKERS:
            self._call = _Brackets(start)

    def _end_call(self, call: _Brackets) -> str:
        self._call, self._previous = None, call.text[-1]
        if not (_ARGUMENTS.match(call.text) if call.name else self._is_json_call(call.text)):
            return call.name + call.text
        self.hid_something = True
        return ""

    def _is_json_call(self, text: str) -> bool:
        """It names a tool, or holds nothing but one tool's arguments."""
        if any(re.search(rf"""["'.]{re.escape(tool.name)}["']""", text) for tool in self._tools):
            return True
        try:
            keys = set(json.loads(text))
        except (ValueError, RecursionError):
            return False
        return bool(keys) and any(
            keys <= set(tool.parameters.get("properties", ())) for tool in self._tools
        )
