"""A request's history in the order that every LLM protocol wants: each result beside its call."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from attrs import define, field, frozen

from ...actors.messages.chat import (
    STILL_RUNNING,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
    Role,
)

BEGIN = "Begin the conversation."
GO_ON = "Go on."
"""For a history that is empty, and for one that ends with the model's own words."""

UNSIGNED_CALL = base64.b64encode(b"skip_thought_signature_validator").decode()
"""The signature that Gemini takes, over any protocol, for a call that another model made."""

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")


@frozen
class AnsweredCall:
    call: FunctionCall
    result: FunctionCallOutput

    @property
    def name(self) -> str:
        """A model may have invented a name that would make the whole history invalid."""
        return _NOT_IN_A_NAME.sub("_", self.call.name)[:64] or "unnamed"

    @property
    def arguments(self) -> dict[str, Any]:
        parsed: dict[str, Any] = json.loads(valid_arguments(self.call.arguments))
        return parsed

    def wire_id(self, allowed: re.Pattern[str] = PORTABLE_ID) -> str:
        """Its id, or the same substitute every time for one that another vendor made."""
        own = self.call.call_id
        return own if allowed.fullmatch(own) else hashlib.sha256(own.encode()).hexdigest()[:9]


@define
class HistoryEntry:
    """A message. One of the assistant's may have calls, with or without text."""

    role: Role
    text: str = ""
    calls: list[AnsweredCall] = field(factory=list)
    provider_data: Mapping[str, Any] = field(factory=dict)
    """Empty for a reply that was cut, since a signature covers all of the text."""


def history_entries(request: LLMRequest) -> list[HistoryEntry]:
    """The reply's own instructions come last, as a system message."""
    results = {i.call_id: i for i in request.items if isinstance(i, FunctionCallOutput)}
    entries: list[HistoryEntry] = []
    called: dict[str, tuple[str, HistoryEntry]] = {}
    takes_calls = False
    for item in request.items:
        if isinstance(item, ChatMessage) and item.text.strip():
            data = {} if item.interrupted else item.provider_data
            entries.append(HistoryEntry(item.role, item.text, provider_data=data))
            takes_calls = item.role == "assistant"
        elif isinstance(item, FunctionCall):
            if not takes_calls:
                entries.append(HistoryEntry("assistant"))
            result = results.get(item.call_id, FunctionCallOutput(item.call_id, STILL_RUNNING))
            entries[-1].calls.append(AnsweredCall(item, result))
            called[item.call_id], takes_calls = (item.name, entries[-1]), True
        elif isinstance(item, FunctionCallOutput) and not is_placeholder(item):
            name, entry = called.get(item.call_id, ("", None))
            if entry is not None and entry is not entries[-1]:
                # Moved back, the result would look like one that the model has dealt with.
                note = f"The result of {name}, shown above, arrived only now."
                entries.append(HistoryEntry("system", note))
            takes_calls = False
    if request.instructions:
        entries.append(HistoryEntry("system", request.instructions))
    return entries


def split_system(entries: Sequence[HistoryEntry]) -> tuple[list[str], list[HistoryEntry]]:
    """For a protocol with one place for instructions: those, and a history without any.

    The history begins with the user, and ends with the user or with results.
    """
    count = next((n for n, entry in enumerate(entries) if entry.role != "system"), len(entries))
    rest = [_from_user(each.text) if each.role == "system" else each for each in entries[count:]]
    if not rest or rest[0].role != "user":
        rest.insert(0, _from_user(BEGIN))
    if rest[-1].role == "assistant" and not rest[-1].calls:
        rest.append(_from_user(GO_ON))
    return [entry.text for entry in entries[:count]], rest


def as_instruction(text: str) -> str:
    """For a system message in the user's place. Small models read a bracketed note back aloud."""
    return f"Instruction: {text}"


def answer_in(language: str) -> str:
    return f"Answer in the language whose tag is {language}."


def is_placeholder(result: FunctionCallOutput) -> bool:
    return result.output.startswith(STILL_RUNNING)


def valid_arguments(arguments: str) -> str:
    """Servers parse the arguments in a history, and refuse all of it for one broken call."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except ValueError:
        return "{}"


def _from_user(instruction: str) -> HistoryEntry:
    return HistoryEntry("user", as_instruction(instruction))
