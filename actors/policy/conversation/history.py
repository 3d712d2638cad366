"""The conversation so far, in the order in which its items began."""

import bisect
from collections.abc import Sequence

from attrs import define, evolve, field

from ...messages.chat import STILL_RUNNING, ChatItem, ChatMessage, FunctionCall, FunctionCallOutput
from ...messages.commands import HistoryChanged
from ...messages.events import ConversationItemAdded, ConversationItemUpdated
from .shared import Shared


@define
class History:
    """An item takes a place when it begins, and fills it when its content is known."""

    _shared: Shared
    _places: list[int] = field(factory=list)
    _items: list[ChatItem] = field(factory=list)
    _last_place: int = 0

    @property
    def items(self) -> tuple[ChatItem, ...]:
        return tuple(item for item in self._items if not _awaits_transcript(item))

    @property
    def with_placeholders(self) -> tuple[ChatItem, ...]:
        return tuple(self._items)

    def reserve(self) -> int:
        self._last_place += 1
        return self._last_place

    def find(self, item_id: str) -> ChatMessage | None:
        found = next((item for item in reversed(self._items) if item.id == item_id), None)
        return found if isinstance(found, ChatMessage) else None

    def add(self, item: ChatItem, place: int | None = None) -> None:
        place = self.reserve() if place is None else place
        index = bisect.bisect(self._places, place)
        self._places.insert(index, place)
        self._items.insert(index, item)
        if not _awaits_transcript(item):
            self._shared.send(HistoryChanged(self.items), ConversationItemAdded(item))

    def rewrite(self, old: ChatMessage, text: str) -> None:
        if text == old.text:
            return
        new = self._items[self._items.index(old)] = evolve(old, text=text)
        event = ConversationItemAdded if _awaits_transcript(old) else ConversationItemUpdated
        self._shared.send(HistoryChanged(self.items), event(new))

    def with_unique_id(self, call: FunctionCall) -> FunctionCall:
        """Some servers number calls from zero in every reply."""
        taken = {item.call_id for item in self._items if isinstance(item, FunctionCall)}
        call_id = call.call_id
        while not call_id or call_id in taken:
            call_id = f"{call.call_id or 'call'}_{self.reserve()}"
        return evolve(call, call_id=call_id)


def _awaits_transcript(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and not item.text


def for_model(instructions: str, items: Sequence[ChatItem], limit: int) -> tuple[ChatItem, ...]:
    """The latest items, with one output for every call and no output without its call."""
    unique = {item.id: item for item in items}.values()
    said = [item for item in unique if item.type not in ("agent_handoff", "agent_config_update")]
    if len(said) > limit:
        # Trimming in steps leaves the start unchanged for many turns, so that it stays cached.
        step = max(1, limit // 4)
        start = -((limit - len(said)) // step) * step
        said = said[_start_of_exchange(said, start) :]
    answered = {item.call_id for item in said if isinstance(item, FunctionCallOutput)}
    kept: list[ChatItem] = []
    if instructions:
        kept.append(ChatMessage("system", instructions, id="instructions"))
    called: set[str] = set()
    for item in said:
        if isinstance(item, FunctionCallOutput) and item.call_id not in called:
            continue
        kept.append(item)
        if isinstance(item, FunctionCall):
            called.add(item.call_id)
            if item.call_id not in answered:
                kept.append(
                    FunctionCallOutput(item.call_id, STILL_RUNNING, id=f"{item.id}_running")
                )
    return tuple(kept)


def _start_of_exchange(items: Sequence[ChatItem], start: int) -> int:
    """Move a cut back until no output that stays has lost its call."""
    needed = {item.call_id for item in items[start:] if isinstance(item, FunctionCallOutput)}
    for index in range(start - 1, -1, -1):
        item = items[index]
        if isinstance(item, FunctionCall) and item.call_id in needed:
            return _start_of_exchange(items, index)
    return start
