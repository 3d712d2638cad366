"""Reads a streamed chat completion, in each of the forms that servers give it."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from attrs import define, evolve

from trio_agent.actors.messages.chat import FunctionCall, LLMChunk, Usage

from ..hosted.account import Account
from ..hosted.connection import reading
from ._http import LONGEST_MESSAGE
from ._service import reported_error
from ._thinking import ThoughtFilter

_LINE_END = re.compile(rb"[\r\n]")


@define
class _PartialCall:
    index: Any
    id: str | None
    name: str = ""
    arguments: str = ""

    def is_continued_by(self, delta: dict[str, Any]) -> bool:
        """Some servers give every call the same index, and some give no index or no id."""
        if delta.get("id") and self.id and delta["id"] != self.id:
            return False
        function = delta.get("function") or {}
        return not (function.get("name") and function.get("arguments") and self.is_whole)

    @property
    def is_whole(self) -> bool:
        try:
            return isinstance(json.loads(self.arguments), dict)
        except ValueError:
            return False


class CompletionReader:
    """Bytes go in and chunks come out. Calls come last, since their parts may be interleaved."""

    def __init__(self, account: Account, thoughts: ThoughtFilter) -> None:
        self.closed = False
        self._account, self._thoughts = account, thoughts
        self._finished = False
        self._line = b""
        self._calls: list[_PartialCall] = []
        self._call_size = 0
        self._usage: Usage | None = None

    def push(self, data: bytes) -> Iterator[LLMChunk]:
        # As bytes, because text would also split at the Unicode line ends that JSON may hold.
        *lines, self._line = _LINE_END.split(self._line + data)
        if max(len(self._line), self._call_size) > LONGEST_MESSAGE:
            raise self._account.error("the answer is far too long")
        for line in lines:
            field, _, value = line.partition(b":")
            if value.strip() == b"[DONE]":
                self.closed = self._finished = True
            elif field in (b"data", b"error") and value.strip() and not self.closed:
                yield from self.push_message(value, is_error=field == b"error")

    def push_message(self, data: bytes, *, is_error: bool = False) -> list[LLMChunk]:
        with reading(self._account):
            message = json.loads(data)
            if not isinstance(message, dict):
                return []
            if is_error or message.get("error") or message.get("object") == "error":
                raise reported_error(self._account, message.get("error") or message)
            if usage := message.get("usage"):
                counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
                self._usage = Usage(*(int(count or 0) for count in counts))
            return self._choice(message["choices"][0]) if message.get("choices") else []

    def finish(self, used_ids: Iterable[str]) -> Iterator[LLMChunk]:
        yield from self.push(b"\n")
        if not self._finished:
            raise self._account.error("the answer broke off before its end")
        if rest := self._thoughts.flush():
            yield rest
        taken = set(used_ids)
        for each in self._calls:
            call = FunctionCall(each.name, each.arguments or "{}")
            # Servers that count from zero in every answer would mix up the history's results.
            if each.id and each.id not in taken:
                call = evolve(call, call_id=each.id)
            taken.add(call.call_id)
            yield call
        if self._usage is not None:
            yield self._usage

    def _choice(self, choice: dict[str, Any]) -> list[LLMChunk]:
        if choice.get("finish_reason") in ("error", "abort"):
            raise self._account.error("the server gave up on the answer")
        self._finished |= bool(choice.get("finish_reason"))
        delta = choice.get("delta") or choice.get("message") or {}
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        if not any(value for name, value in delta.items() if name != "role"):
            return []
        # Reasoning and the parts of a call come out as "", a sign of life.
        return [self._thoughts.push(_text(delta.get("content") or delta.get("refusal") or ""))]

    def _add_to_call(self, delta: dict[str, Any]) -> None:
        earlier = [call for call in self._calls if delta.get("index") in (None, call.index)]
        named = [call for call in earlier if call.id and call.id == delta.get("id")]
        call = (named or earlier or [_PartialCall(None, None)])[-1]
        if not earlier or not call.is_continued_by(delta):
            self._calls.append(call := _PartialCall(delta.get("index"), delta.get("id")))
        function = delta.get("function") or {}
        arguments = function.get("arguments") or ""
        call.id, call.name = call.id or delta.get("id"), call.name or function.get("name") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)
        self._call_size += len(str(arguments)) + 1


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type") == "text")
