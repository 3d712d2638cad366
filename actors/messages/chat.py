"""The conversation's items, and what passes to and from an LLM."""

import math
import os
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from attrs import astuple, field, frozen

from .audio import AudioFrame, Flush

Role: TypeAlias = Literal["system", "user", "assistant"]


def _new_id() -> str:
    return f"item_{os.urandom(6).hex()}"


@frozen
class ChatMessage:
    type: ClassVar[str] = "message"
    role: Role
    text: str
    interrupted: bool = False
    metrics: Mapping[str, float] = field(factory=dict)
    id: str = field(factory=_new_id)
    provider_data: Mapping[str, Any] = field(factory=dict, repr=False, eq=False, kw_only=True)
    """See `ProviderData`."""


@frozen
class FunctionCall:
    type: ClassVar[str] = "function_call"
    name: str
    arguments: str = "{}"
    """JSON as the model wrote it, so it may be empty or broken."""
    call_id: str = field(factory=_new_id)
    id: str = field(factory=_new_id)
    provider_data: Mapping[str, Any] = field(factory=dict, repr=False, eq=False, kw_only=True)
    """See `ProviderData`."""


STILL_RUNNING = "This call is still running. Its result will follow; do not call it again."


@frozen
class FunctionCallOutput:
    """In a request, a call that has not finished has one whose `output` is `STILL_RUNNING`."""

    type: ClassVar[str] = "function_call_output"
    call_id: str
    output: str
    is_error: bool = False
    id: str = field(factory=_new_id)


@frozen
class AgentHandoff:
    type: ClassVar[str] = "agent_handoff"
    old_agent: str | None
    new_agent: str
    id: str = field(factory=_new_id)


@frozen
class AgentConfigUpdate:
    type: ClassVar[str] = "agent_config_update"
    instructions: str
    tools: tuple[str, ...]
    id: str = field(factory=_new_id)


ChatItem: TypeAlias = (
    ChatMessage | FunctionCall | FunctionCallOutput | AgentHandoff | AgentConfigUpdate
)


@frozen
class ToolSchema:
    name: str
    description: str
    parameters: Mapping[str, Any]


@frozen
class LLMRequest:
    items: tuple[ChatItem, ...]
    """The agent's instructions as a system message, then messages, calls and outputs.

    They stand in the order they happened, so an output may come long after its call. Every call
    has exactly one output.
    """
    tools: tuple[ToolSchema, ...] = ()
    """Empty when no call is allowed."""
    instructions: str | None = None
    """For this reply alone. Give them to the model last."""
    language: str | None = None
    tool_choice: Literal["auto", "required", "none"] = "auto"
    """To require one particular tool, offer no other."""
    response_schema: Mapping[str, Any] | None = None
    """A JSON schema. The answer is then JSON text, which the caller must still validate."""


@frozen
class Usage:
    """A request's tokens. The first two are totals, and each of the others is a part of one.

    If an LLM sends several, the last one stands.
    """

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    audio_prompt_tokens: int = 0
    audio_completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))


def estimate_usage(request: LLMRequest, reply: str) -> Usage:
    """For a request that ended before its provider had counted: four bytes make a token."""
    prompt = [request.instructions or ""]
    prompt += [f"{tool.name} {tool.description} {tool.parameters}" for tool in request.tools]
    for item in request.items:
        match item:
            case ChatMessage(text=text) | FunctionCallOutput(output=text):
                prompt.append(text)
            case FunctionCall():
                prompt.append(item.name + item.arguments)
    sizes = (len(text.encode(errors="replace")) for text in ("".join(prompt), reply))
    return Usage(*(math.ceil(size / 4) for size in sizes))


@frozen
class ProviderData:
    """What a provider must be sent again with this reply, such as its signed reasoning.

    It is JSON, keyed by the provider that made it, and is never spoken or shown. This chunk is for
    a reply with no calls. A reply with calls puts its data on them.
    """

    data: Mapping[str, Any] = field(repr=False)


@frozen
class ReplyId:
    """A speech-to-speech model's own id for the message that it is about to speak."""

    item_id: str


LLMChunk: TypeAlias = str | Flush | FunctionCall | Usage | ProviderData | ReplyId | AudioFrame
"""An empty string is a sign of life, such as hidden reasoning. Audio needs `RealtimeModel`."""
