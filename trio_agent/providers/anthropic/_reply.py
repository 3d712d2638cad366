"""Reads the events of one streamed message."""

import json
from collections.abc import Iterator

from ...actors.messages.chat import FunctionCall, Usage
from ..hosted.account import Account
from ..hosted.connection import Message
from ..hosted.llm import FinishReason, ReplyReader

_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_FINISH_REASONS = {
    "max_tokens": FinishReason.TOKEN_LIMIT,
    "refusal": FinishReason.BLOCKED,
    "model_context_window_exceeded": FinishReason.CONTEXT_FULL,
    "schema_enforcement_failed": FinishReason.FAILED,
}


class MessageReader(ReplyReader):
    def __init__(self, account: Account, source: str) -> None:
        super().__init__(account)
        self._source = source
        self._blocks: dict[int, Message] = {}
        self._counts: Message = {}

    def read(self, event: Message) -> Iterator[str]:
        # A `ping` is left out: it comes from a server whose model has stalled, too.
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                block = self._blocks[event["index"]] = event["content_block"]
                yield block.get("text") or ""
            case "content_block_delta" if event["delta"].get("type") == "text_delta":
                yield event["delta"]["text"]
            case "content_block_delta":
                block, delta = self._blocks[event["index"]], event["delta"]
                for key in delta.keys() & {"partial_json", "thinking", "signature"}:
                    block[key] = (block.get(key) or "") + delta[key]
                yield ""
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self.finish_detail = reason
                    self.finish_reason = _FINISH_REASONS.get(reason, FinishReason.COMPLETE)
            case "message_stop":
                self.closed = True
            case "error":
                status = _STATUSES.get(event["error"].get("type"), 500)
                raise self.account.status_error(status, json.dumps(event))

    def rest(self) -> Iterator[FunctionCall]:
        """Each call carries the signed reasoning that came before it. No other is needed again."""
        signed: list[Message] = []
        for block in self._blocks.values():
            if block["type"] == "redacted_thinking":
                signed.append(block)
            elif block["type"] == "thinking" and block.get("signature"):
                signed.append({"thinking": ""} | block)
            elif block["type"] == "tool_use":
                arguments = block.get("partial_json") or json.dumps(block.get("input") or {})
                data, signed = {self._source: signed} if signed else {}, []
                yield FunctionCall(block["name"], arguments, block["id"], provider_data=data)

    def _count(self, usage: Message | None) -> None:
        """A later figure replaces an earlier one."""
        self._counts |= {key: value for key, value in (usage or {}).items() if value is not None}
        counts = self._counts
        read = counts.get("cache_read_input_tokens", 0)
        written = counts.get("cache_creation_input_tokens", 0)
        if counts:
            self.usage = Usage(
                counts.get("input_tokens", 0) + read + written,
                counts.get("output_tokens", 0),
                cached_tokens=read,
                cache_write_tokens=written,
                reasoning_tokens=counts.get("output_tokens_details", {}).get("thinking_tokens", 0),
            )
