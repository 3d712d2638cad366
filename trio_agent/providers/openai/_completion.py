"""Reads a streamed chat completion, in each of the forms that servers give it."""

import json
from collections.abc import Iterator
from typing import Any

from attrs import define, field

from trio_agent.actors.messages.chat import FunctionCall, ProviderData

from ..hosted.account import Account
from ..hosted.connection import Message
from ..hosted.http import LONGEST_MESSAGE
from ..hosted.llm import FinishReason, ReplyReader
from ._service import read_usage, reported_error
from ._thinking import ThoughtFilter

_FINISH_REASONS = {
    "length": FinishReason.TOKEN_LIMIT,
    "model_length": FinishReason.CONTEXT_FULL,
    "content_filter": FinishReason.BLOCKED,
    **dict.fromkeys(("error", "abort", "insufficient_system_resource"), FinishReason.FAILED),
}


@define
class _PartialCall:
    index: Any
    id: str | None
    name: str = ""
    arguments: str = ""
    signed: Message = field(factory=dict)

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


class CompletionReader(ReplyReader):
    """Calls come last, since their parts may be interleaved."""

    def __init__(self, account: Account, thoughts: ThoughtFilter, source: str) -> None:
        super().__init__(account)
        self._thoughts, self._source = thoughts, source
        self._calls: list[_PartialCall] = []
        self._call_size = 0
        self._signed: Message = {}
        """The fields of the message that a server may want to be sent again."""

    def read(self, event: Message) -> Iterator[str]:
        if event.get("error") or event.get("object") == "error":
            raise reported_error(self.account, event.get("error") or event)
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.usage = read_usage(usage)
        choice = (event.get("choices") or [{}])[0]
        if reason := choice.get("finish_reason"):
            self.finish_detail = reason
            self.finish_reason = _FINISH_REASONS.get(reason, FinishReason.COMPLETE)
        delta = choice.get("delta") or choice.get("message") or {}
        self._keep_signed(delta)
        for part in delta.get("tool_calls") or ():
            self._add_to_call(part)
        if any(value for name, value in delta.items() if name != "role"):
            yield self._thoughts.push(_text(delta.get("content") or delta.get("refusal") or ""))

    def rest(self) -> Iterator[str | FunctionCall | ProviderData]:
        if held := self._thoughts.flush():
            yield held
        # Without calls, no server wants the reasoning itself again.
        if not self._calls and (extra := self._signed.get("extra_content")):
            yield ProviderData({self._source: {"message": {"extra_content": extra}}})
        for position, each in enumerate(self._calls):
            own = {"call": each.signed, "message": {} if position else self._signed}
            data = {self._source: own} if any(own.values()) else {}
            yield FunctionCall(each.name, each.arguments or "{}", each.id or "", provider_data=data)

    def _keep_signed(self, delta: Message) -> None:
        signed = self._signed
        if extra := delta.get("extra_content"):
            signed["extra_content"] = signed.get("extra_content", {}) | extra
        if text := delta.get("reasoning_content"):
            signed["reasoning_content"] = signed.get("reasoning_content", "") + text
        for part in delta.get("reasoning_details") or ():
            _add_reasoning(signed.setdefault("reasoning_details", []), part)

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
        if extra := delta.get("extra_content"):
            call.signed["extra_content"] = call.signed.get("extra_content", {}) | extra
        self._call_size += len(str(arguments)) + 1
        if self._call_size > LONGEST_MESSAGE:
            raise self.account.error("the answer is far too long")


def _add_reasoning(blocks: list[Message], part: Message) -> None:
    """OpenRouter streams a block's text in pieces, and its signature in the last."""
    last = blocks[-1] if blocks else {}
    is_text = part.get("type") == last.get("type") == "reasoning.text"
    if is_text and part.get("index") == last.get("index"):
        text = (last.get("text") or "") + (part.get("text") or "")
        last |= {key: value for key, value in part.items() if value} | {"text": text}
    else:
        blocks.append(part)


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content if part.get("type") == "text")
