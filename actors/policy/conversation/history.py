"""The conversation so far, in the order in which its items began."""

import bisect

from attrs import define, evolve, field

from ...messages.agents import AgentSpec
from ...messages.chat import ChatItem, ChatMessage, FunctionCall, FunctionCallOutput
from ...messages.commands import HistoryChanged
from ...messages.events import ConversationItemAdded, ConversationItemUpdated
from .requests import known_items, recent_start
from .shared import Shared


@define
class History:
    """An item takes a place when it begins, and fills it when its content is known.

    Nothing here reads the whole of it, so that a turn costs the same late in a call as early.
    """

    _shared: Shared
    _places: list[int] = field(factory=list)
    _items: list[ChatItem] = field(factory=list)
    _untranscribed: set[int] = field(factory=set)
    """Places of turns that a speech-to-speech model knows, but whose words are still to come."""
    _place_of: dict[str, int] = field(factory=dict)
    _calls: dict[str, FunctionCall] = field(factory=dict)
    _last_place: int = 0

    @property
    def items(self) -> tuple[ChatItem, ...]:
        return tuple(item for item in self._items if not _awaits_transcript(item))

    def known_to(self, spec: AgentSpec) -> list[ChatItem]:
        """The recent items that this agent knows. An output brings back a call that is gone."""
        start = recent_start(len(self._items), self._shared.options.max_history_items)
        own = {item.id for item in spec.context}
        items: list[ChatItem] = []
        called: set[str] = set()
        for item in known_items(spec.context, spec.replaced, self._items[start:]):
            if isinstance(item, FunctionCall):
                called.add(item.call_id)
            elif isinstance(item, FunctionCallOutput) and item.call_id not in called:
                items += [] if item.id in own else [self._calls[item.call_id]]
            items.append(item)
        return items

    def reserve(self) -> int:
        self._last_place += 1
        return self._last_place

    def find(self, item_id: str) -> ChatMessage | None:
        place = self._place_of.get(item_id)
        found = None if place is None else self._items[self._index(place)]
        return found if isinstance(found, ChatMessage) else None

    def add(self, item: ChatItem, place: int | None = None) -> None:
        place = self._place_of[item.id] = self.reserve() if place is None else place
        index = bisect.bisect(self._places, place)
        self._places.insert(index, place)
        self._items.insert(index, item)
        if isinstance(item, FunctionCall):
            self._calls[item.call_id] = item
        if _awaits_transcript(item):
            self._untranscribed.add(place)
        else:
            self._publish(place, is_new=True)

    def rewrite(self, old: ChatMessage, text: str) -> None:
        if text and text != old.text:
            place = self._place_of[old.id]
            self._items[self._index(place)] = evolve(old, text=text)
            self._untranscribed.discard(place)
            self._publish(place, is_new=_awaits_transcript(old))

    def _index(self, place: int) -> int:
        return bisect.bisect(self._places, place) - 1

    def _publish(self, place: int, *, is_new: bool) -> None:
        index = self._index(place)
        item, hidden = self._items[index], sum(each < place for each in self._untranscribed)
        event = ConversationItemAdded if is_new else ConversationItemUpdated
        self._shared.send(HistoryChanged(index - hidden, item, is_new), event(item))

    def with_unique_id(self, call: FunctionCall) -> FunctionCall:
        """Some servers number calls from zero in every reply."""
        call_id = call.call_id
        while not call_id or call_id in self._calls:
            call_id = f"{call.call_id or 'call'}_{self.reserve()}"
        # An `llm_node` may give the same object twice.
        item_id = f"{call.id}_{self.reserve()}" if call.id in self._place_of else call.id
        return evolve(call, call_id=call_id, id=item_id)


def _awaits_transcript(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and not item.text
