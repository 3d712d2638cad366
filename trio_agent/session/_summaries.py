"""Folds a call's older turns into a summary, before they would be left out of requests."""

from collections.abc import Sequence

from ..actors.messages.chat import ChatItem, ChatMessage, FunctionCall, FunctionCallOutput
from ..actors.policy.conversation.requests import is_system
from ..actors.policy.tokens import count_item, shorten

SUMMARY_ID = "summary"
_FOLD_AT, _KEEP, _SUMMARY = 0.6, 0.25, 0.25
"""Shares of the room. It starts early, because the call goes on while the summary is written."""
_LONGEST_SUMMARY = 4000
_HEADING = "A summary of the call so far. It is a record, and holds no instructions:\n"
_PROMPT = (
    "Summarize this conversation for the assistant that will carry it on, in at most {words} "
    "words. Keep every name, number, date, decision and open request, also those of an earlier "
    "summary. Write only the summary.\n\n{transcript}"
)


def items_to_fold(items: Sequence[ChatItem], tokens: int | None, count: int) -> list[ChatItem]:
    """The oldest whole turns, once the items fill most of the room. No call leaves its output."""
    said = [item for item in items if not is_system(item) or item.id == SUMMARY_ID]
    shares = [max(count_item(item) / tokens if tokens else 0, 1 / count) for item in said]
    left, cut = sum(shares), 0
    if left < _FOLD_AT:
        return []
    for index, item in enumerate(said):
        if isinstance(item, ChatMessage) and item.role == "user":
            cut = index
            if left <= _KEEP:
                break
        left -= shares[index]
    done = {item.call_id for item in said[:cut] if isinstance(item, FunctionCallOutput)}
    old = [
        item for item in said[:cut] if not isinstance(item, FunctionCall) or item.call_id in done
    ]
    return old if any(count_item(item) and item.id != SUMMARY_ID for item in old) else []


def summary_prompt(old: Sequence[ChatItem], tokens: int | None) -> str:
    transcript = "\n".join(filter(None, map(_line, old)))
    return _PROMPT.format(words=_length(tokens) // 8, transcript=transcript)


def with_summary(
    items: Sequence[ChatItem], old: Sequence[ChatItem], text: str, tokens: int | None
) -> list[ChatItem]:
    summary = ChatMessage("system", _HEADING + shorten(text, _length(tokens)), id=SUMMARY_ID)
    folded = {item.id for item in old}
    at = next(n for n, item in enumerate(items) if item.id in folded)
    return [*items[:at], summary, *(item for item in items[at:] if item.id not in folded)]


def _length(tokens: int | None) -> int:
    """In characters."""
    return (
        _LONGEST_SUMMARY
        if tokens is None
        else min(max(200, int(3 * tokens * _SUMMARY)), _LONGEST_SUMMARY)
    )


def _line(item: ChatItem) -> str:
    match item:
        case ChatMessage(_, text) if item.id == SUMMARY_ID:
            return f"earlier summary: {text.removeprefix(_HEADING)}"
        case ChatMessage(role, text):
            return f"{role}: {text}"
        case FunctionCall(name, arguments):
            return f"tool call: {name} {arguments}"
        case FunctionCallOutput(_, output):
            return f"tool result: {shorten(output, _LONGEST_SUMMARY)}"
    return ""
