"""From a request's items to the messages of a chat completion."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from trio_agent.actors.messages.chat import (
    STILL_RUNNING,
    ChatItem,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
)

Message: TypeAlias = dict[str, Any]


def chat_messages(request: LLMRequest, *, strict_roles: bool) -> list[Message]:
    messages = _outputs_beside_calls(request.items)
    if request.instructions:
        messages.append(_message("system", request.instructions))
    if strict_roles:
        return _alternating(messages)
    return messages or [_instruction("Begin the conversation.")]


def valid_arguments(arguments: str) -> str:
    """Servers parse the arguments in a history, and refuse all of it for one broken call."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except ValueError:
        return "{}"


def _message(role: str, text: str) -> Message:
    return {"role": role, "content": text}


def _instruction(text: str) -> Message:
    # Small models read a bracketed or a "System" note back aloud.
    return _message("user", f"Instruction: {text}")


def _outputs_beside_calls(items: Sequence[ChatItem]) -> list[Message]:
    """The API wants each result directly after its call, whenever it really came."""
    outputs = {item.call_id: item.output for item in items if isinstance(item, FunctionCallOutput)}
    groups: list[list[Message]] = []
    called: dict[str, tuple[str, list[Message]]] = {}
    step_is_open = False
    for item in items:
        if isinstance(item, ChatMessage) and item.text.strip():
            groups.append([_message(item.role, item.text)])
            step_is_open = item.role == "assistant"
        elif isinstance(item, FunctionCall):
            if not step_is_open:
                groups.append([_message("assistant", "")])
            _add_call(groups[-1], item, outputs.get(item.call_id, STILL_RUNNING))
            called[item.call_id], step_is_open = (item.name, groups[-1]), True
        elif isinstance(item, FunctionCallOutput) and item.output != STILL_RUNNING:
            name, group = called.get(item.call_id, ("", None))
            if group is not None and group is not groups[-1]:
                # Moved back, the result would look like one that the model has dealt with.
                note = f"The result of {name}, shown above, arrived only now."
                groups.append([_message("system", note)])
            step_is_open = False
    return [message for group in groups for message in group]


def _add_call(step: list[Message], call: FunctionCall, output: str) -> None:
    function = {"name": call.name, "arguments": valid_arguments(call.arguments)}
    step[0].setdefault("tool_calls", []).append(
        {"id": call.call_id, "type": "function", "function": function}
    )
    step.append({"role": "tool", "tool_call_id": call.call_id, "content": output})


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
        result.append(_instruction("Begin the conversation."))
    elif result[-1]["role"] == "assistant":
        # llama-server would carry on with that message, and not write a new one.
        result.append(_instruction("Go on."))
    return result


def _with_missing_turn(previous: str, message: Message) -> Iterator[Message]:
    if message["role"] == "system" and previous != "system":
        message = _instruction(message["content"])
    if (previous, message["role"]) == ("system", "assistant"):
        yield _instruction("Begin the conversation.")
    elif (previous, message["role"]) == ("tool", "user"):
        yield _message("assistant", "...")
    yield message
