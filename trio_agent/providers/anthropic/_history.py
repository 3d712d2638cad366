"""From a history to the API's messages."""

from collections.abc import Iterator, Sequence

from ..hosted.connection import Message
from ..hosted.history import HistoryEntry


def text_block(text: str) -> Message:
    return {"type": "text", "text": text}


def is_thinking(block: Message) -> bool:
    return block["type"] in ("thinking", "redacted_thinking")


def messages_of(entries: Sequence[HistoryEntry], source: str) -> list[Message]:
    """Only the reasoning that `source` signed is sent back."""
    messages: list[Message] = []
    for entry in entries:
        for role, blocks in _turns(entry, source):
            if not messages or messages[-1]["role"] != role:
                messages.append({"role": role, "content": []})
            messages[-1]["content"] += blocks
    for message in messages:
        # Reasoning must lead its message, also where that was joined to the one before.
        message["content"].sort(key=lambda block: not is_thinking(block))
    return messages


def resumes_unsigned_call(messages: Sequence[Message]) -> bool:
    """The last message holds the results of calls that came with no reasoning."""
    has_results = messages[-1]["content"][0]["type"] == "tool_result"
    return has_results and not is_thinking(messages[-2]["content"][0])


def _turns(entry: HistoryEntry, source: str) -> Iterator[tuple[str, list[Message]]]:
    blocks, results = [text_block(entry.text)] if entry.text else [], []
    for each in entry.calls:
        call_id, result = each.wire_id(), each.result
        blocks += each.call.provider_data.get(source, ())
        blocks.append(
            {"type": "tool_use", "id": call_id, "name": each.name, "input": each.arguments}
        )
        answer: Message = {"type": "tool_result", "tool_use_id": call_id}
        answer["content"] = result.output if result.output.strip() else "(no output)"
        results.append(answer | {"is_error": True} if result.is_error else answer)
    yield entry.role, blocks
    if results:
        yield "user", results
