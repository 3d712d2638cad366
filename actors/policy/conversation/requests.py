"""What a model is shown of the conversation: which items, and how many."""

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

from ...messages.chat import STILL_RUNNING, ChatItem, ChatMessage, FunctionCall, FunctionCallOutput

INSTRUCTIONS_ID = "instructions"
_LEAST_RECENT = 400


def is_system(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and item.role == "system"


def is_running(item: ChatItem) -> bool:
    """Whether this stands in for the output of a call that has not finished."""
    return isinstance(item, FunctionCallOutput) and item.output.startswith(STILL_RUNNING)


def known_items(
    context: Sequence[ChatItem], replaced: Mapping[str, ChatItem], history: Iterable[ChatItem]
) -> list[ChatItem]:
    """An agent's own context, then the history that it does not replace.

    A replaced message that late words have joined since is another object, and so is known again.
    """
    later = (item for item in history if replaced.get(item.id) is not item)
    return list({item.id: item for item in (*context, *later)}.values())


def _step(limit: int) -> int:
    """Trimming in steps leaves the start unchanged for many turns, so that it stays cached."""
    return max(1, limit // 4)


def recent_start(count: int, limit: int) -> int:
    """Where to begin reading a history, for all that a request of `limit` items could hold."""
    return max(0, count - max(2 * limit, _LEAST_RECENT)) // _step(limit) * _step(limit)


def for_model(
    instructions: str,
    items: Sequence[ChatItem],
    limit: int,
    progress: Mapping[str, str] = MappingProxyType({}),
) -> tuple[ChatItem, ...]:
    """Every system message and the latest other items, with exactly one output for each call."""
    unique = {item.id: item for item in items}.values()
    said = [item for item in unique if item.type not in ("agent_handoff", "agent_config_update")]
    if len(said) > limit:
        start = _start_of_exchange(said, -((limit - len(said)) // _step(limit)) * _step(limit))
        said = [*filter(is_system, said[:start]), *said[start:]]
    answered = {item.call_id for item in said if isinstance(item, FunctionCallOutput)}
    kept: list[ChatItem] = []
    if instructions:
        kept.append(ChatMessage("system", instructions, id=INSTRUCTIONS_ID))
    called: set[str] = set()
    for item in said:
        if isinstance(item, FunctionCallOutput) and item.call_id not in called:
            continue
        kept.append(item)
        if isinstance(item, FunctionCall):
            called.add(item.call_id)
            if item.call_id not in answered:
                kept.append(_placeholder(item, progress.get(item.call_id)))
    return tuple(kept)


def _placeholder(call: FunctionCall, progress: str | None) -> FunctionCallOutput:
    if progress is None:
        return FunctionCallOutput(call.call_id, STILL_RUNNING, id=f"{call.id}_running")
    # A speech-to-speech model takes an item with a known id for one that it has already.
    item_id = f"{call.id}_{abs(hash(progress)):x}"
    return FunctionCallOutput(call.call_id, f"{STILL_RUNNING} Progress: {progress}", id=item_id)


def _start_of_exchange(items: Sequence[ChatItem], start: int) -> int:
    """Move a cut back until no output that stays has lost its call."""
    needed = {item.call_id for item in items[start:] if isinstance(item, FunctionCallOutput)}
    for index in range(start - 1, -1, -1):
        item = items[index]
        if isinstance(item, FunctionCall) and item.call_id in needed:
            return _start_of_exchange(items, index)
    return start
