"""The conversation's items, and what passes to and from an LLM."""

import os
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

from attrs import field, frozen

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


@frozen
class FunctionCall:
    type: ClassVar[str] = "function_call"
    name: str
    arguments: str = "{}"
    """JSON as the model wrote it, so it may be empty or broken."""
    call_id: str = field(factory=_new_id)
    id: str = field(factory=_new_id)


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


@frozen
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0


@frozen
class ReplyId:
    """A speech-to-speech model's own id for the message that it is about to speak."""

    item_id: str


LLMChunk: TypeAlias = str | Flush | FunctionCall | Usage | ReplyId | AudioFrame
"""An empty string is a sign of life, such as hidden reasoning. Audio needs `RealtimeModel`."""
