"""The settings, and the request that they make."""

import re
from collections.abc import Mapping
from typing import ClassVar

from ...actors.errors import ConfigError
from ...actors.messages.chat import LLMRequest
from ..hosted.account import Account, Service
from ..hosted.catalog import DEFAULTS
from ..hosted.connection import Message
from ..hosted.history import as_instruction, history_entries, split_system
from ..hosted.llm import ReplyReader, StreamingLLM
from ..hosted.provider import Rule
from ..hosted.schemas import Schema, keep_keywords, map_subschemas
from ._history import is_thinking, messages_of, resumes_unsigned_call, text_block
from ._reply import MessageReader

# The first match gives a model's fastest `thinking` and `effort`.
_FASTEST = (
    (re.compile(r"claude-(\w+-4|(sonnet|opus)-5(-\d{8})?$)"), "disabled", None),
    (re.compile(r"claude-sonnet-5-5"), "between_tools", None),
    (re.compile(r"claude-[a-z]+-[5-9]"), None, "low"),
)
_SCHEMA_KEYWORDS = {
    *("type", "properties", "required", "items", "enum", "const", "anyOf", "allOf"),
    *("$defs", "$ref", "title", "description", "additionalProperties"),
}


class _AnthropicAccount(Account):
    def headers(self) -> dict[str, str]:
        return super().headers() | {"anthropic-version": "2026-10-21"}


class AnthropicLLM(StreamingLLM):
    """By default a model thinks as little as it can, and its prompt is cached."""

    service = Service("Anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY")
    account_class = _AnthropicAccount
    default_model = DEFAULTS["anthropic"]["llm"]
    warm_path = "v1/models"
    rules: ClassVar[Mapping[str, Rule]] = {
        "max_tokens": (1, 1e6),
        "thinking": frozenset({"disabled", "adaptive", "between_tools"}),
        "thinking_budget": (1024, 1e6),
        "effort": frozenset({"low", "medium", "high", "xhigh", "max"}),
        "caching": bool,
        "cache_ttl": frozenset({"5m", "1h"}),
        "parallel_tool_calls": bool,
        "stop_sequences": list,
        "service_tier": str,
    }

    def configure(self) -> None:
        settings = self.settings
        thinking, effort = settings.get("thinking"), settings.get("effort")
        budget = int(settings.get("thinking_budget", 0))
        limit = int(settings.get("max_tokens", 4096 + budget))
        if budget and (thinking or budget >= limit):
            raise ConfigError(
                "Anthropic: thinking_budget must be under max_tokens, and without thinking"
            )
        if not (thinking or effort or budget):
            fastest = (row[1:] for row in _FASTEST if row[0].match(self.model))
            thinking, effort = next(fastest, (None, None))
        self._fixed: Message = {"model": self.model, "max_tokens": limit}
        self._fixed |= {k: settings[k] for k in ("stop_sequences", "service_tier") if k in settings}
        if budget:
            self._fixed["thinking"] = {"type": "enabled", "budget_tokens": budget}
        elif thinking:
            self._fixed["thinking"] = {"type": thinking}
        if effort:
            self._fixed["output_config"] = {"effort": effort}
        if settings.get("caching", True):
            life = {"ttl": settings["cache_ttl"]} if "cache_ttl" in settings else {}
            self._fixed["cache_control"] = {"type": "ephemeral", **life}

    def path(self) -> str:
        return "v1/messages"

    def reader(self) -> ReplyReader:
        return MessageReader(self.account, self.label)

    def payload(self, request: LLMRequest) -> Message:
        system, entries = split_system(history_entries(request))
        payload = self._fixed | self.extra | self._tools(request)
        payload |= {"messages": messages_of(entries, self.label), "stream": True}
        if system:
            payload["system"] = [text_block(text) for text in system]
            # The mark at the top caches this call's history, and this one what all calls share.
            if "cache_control" in payload:
                payload["system"][-1]["cache_control"] = payload["cache_control"]
        if request.response_schema is not None:
            form = {"type": "json_schema", "schema": _closed(dict(request.response_schema))}
            payload["output_config"] = {**payload.get("output_config", {}), "format": form}
        # With a budget, a call can neither be forced nor go on without its signed reasoning.
        if payload.get("thinking", {}).get("type") == "enabled" and (
            request.tool_choice == "required" or resumes_unsigned_call(payload["messages"])
        ):
            payload["thinking"] = {"type": "disabled"}
        if payload.get("thinking", {}).get("type") == "disabled":
            payload["messages"] = _without_thinking(payload["messages"])
        return payload

    def _tools(self, request: LLMRequest) -> Message:
        tools = [
            {
                "name": tool.name,
                "description": tool.description,
                "input_schema": {"type": "object", **tool.parameters},
            }
            for tool in request.tools
        ]
        choice: Message = {
            "type": "any" if request.tool_choice == "required" else request.tool_choice
        }
        if not tools:
            # A history with calls is refused unless some tool is declared.
            names = {each.name for entry in history_entries(request) for each in entry.calls}
            tools = [{"name": name, "input_schema": {"type": "object"}} for name in sorted(names)]
            choice = {"type": "none"}
        if self.settings.get("parallel_tool_calls") is False and choice["type"] != "none":
            choice["disable_parallel_tool_use"] = True
        return {"tools": tools, "tool_choice": choice} if tools else {}

    def amend(self, payload: Message, refusal: str) -> Message | None:
        messages = payload["messages"]
        if "tool_choice" in refusal and payload.get("tool_choice", {}).get("type") == "any":
            # The newest models cannot be forced, only asked.
            asked = text_block(as_instruction("Answer by calling a tool."))
            last = messages[-1] | {"content": [*messages[-1]["content"], asked]}
            return payload | {"tool_choice": {"type": "auto"}, "messages": [*messages[:-1], last]}
        if re.search("thinking|signature|different conversation", refusal):
            # Some bind their reasoning to what came before it, which a cut or a handoff changes.
            plain = {key: value for key, value in payload.items() if key != "thinking"}
            return plain | {"messages": _without_thinking(messages)}
        if "output_config" in refusal:
            return {key: value for key, value in payload.items() if key != "output_config"}
        return None


def _without_thinking(messages: list[Message]) -> list[Message]:
    return [
        message | {"content": [block for block in message["content"] if not is_thinking(block)]}
        for message in messages
    ]


def _closed(schema: Schema) -> Schema:
    """An answer's schema may have no limits on values, and no object in it may be open."""
    schema = keep_keywords(map_subschemas(schema, _closed), _SCHEMA_KEYWORDS)
    return schema | {"additionalProperties": False} if schema.get("type") == "object" else schema
