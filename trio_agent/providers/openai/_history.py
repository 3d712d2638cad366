"""From a request's items to the messages of a chat completion."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import field, frozen

from trio_agent.actors.messages.chat import LLMRequest

from ..hosted.connection import Message
from ..hosted.history import (
    BEGIN,
    GO_ON,
    PORTABLE_ID,
    HistoryEntry,
    as_instruction,
    history_entries,
    valid_arguments,
)


@frozen
class CallFormat:
    """What one server wants of the calls in a history."""

    source: str = ""
    """The key of the provider data that came from this server. No other is sent to it."""
    ids: re.Pattern[str] = PORTABLE_ID
    message_defaults: Mapping[str, Any] = field(factory=dict)
    first_call_defaults: Mapping[str, Any] = field(factory=dict)
    """These two stand in for the signed reasoning of calls that another model made."""


def chat_messages(
    request: LLMRequest, *, strict_roles: bool, calls: CallFormat | None = None
) -> list[Message]:
    calls = calls or CallFormat()
    messages = [each for entry in history_entries(request) for each in _messages(entry, calls)]
    return _alternating(messages) if strict_roles else messages or [_instruction(BEGIN)]


def _message(role: str, text: str) -> Message:
    return {"role": role, "content": text}


def _instruction(text: str) -> Message:
    return _message("user", as_instruction(text))


def _messages(entry: HistoryEntry, form: CallFormat) -> list[Message]:
    first = _message(entry.role, entry.text)
    first |= form.message_defaults if entry.calls else {}
    first |= entry.provider_data.get(form.source, {}).get("message", {})
    results = []
    for position, each in enumerate(entry.calls):
        own, call_id = each.call.provider_data.get(form.source, {}), each.wire_id(form.ids)
        function = {"name": each.name, "arguments": valid_arguments(each.call.arguments)}
        call = {"id": call_id, "type": "function", "function": function}
        call |= own.get("call") or ({} if position else form.first_call_defaults)
        first |= own.get("message", {})
        first.setdefault("tool_calls", []).append(call)
        results.append({"role": "tool", "tool_call_id": call_id, "content": each.result.output})
    return [first, *results]


def _alternating(messages: list[Message]) -> list[Message]:
    """What strict chat templates take: one system message, then the user and the model in turn."""
    result: list[Message] = []
    for message in messages:
        for each in _with_missing_turn(result[-1]["role"] if result else "system", message):
            if result and result[-1]["role"] == each["role"] != "tool":
                text = f"{result.pop()['content']}\n\n{each['content']}".strip()
                each = each | {"content": text}
            result.append(each)
    if not result or result[-1]["role"] == "system":
        result.append(_instruction(BEGIN))
    elif result[-1]["role"] == "assistant":
        # llama-server would carry on with that message, and not write a new one.
        result.append(_instruction(GO_ON))
    return result


def _with_missing_turn(previous: str, message: Message) -> Iterator[Message]:
    if message["role"] == "system" and previous != "system":
        message = _instruction(message["content"])
    if (previous, message["role"]) == ("system", "assistant"):
        yield _instruction(BEGIN)
    elif (previous, message["role"]) == ("tool", "user"):
        yield _message("assistant", "...")
    yield message
