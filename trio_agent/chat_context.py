"""A conversation as a list that can be edited."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from attrs import define

from .actors.errors import ConfigError, suggest
from .actors.messages.chat import ChatItem, ChatMessage, Role

_ITEM_TYPES = {kind.type: kind for kind in get_args(ChatItem)}


class ChatContext:
    """Takes items, or their JSON form, so a saved `history` can start another call."""

    def __init__(self, items: Iterable[ChatItem | Mapping[str, Any]] = ()) -> None:
        self.items: list[ChatItem] = [_as_item(item) for item in items]
        self._copied_from: tuple[ChatItem, ...] | None = getattr(items, "_copied_from", None)
        """The call's history when this was taken from an agent. What came later is not lost."""

    def add_message(self, role: Role, content: str) -> ChatMessage:
        message = _as_item(ChatMessage(role, content))
        assert isinstance(message, ChatMessage)
        self.items.append(message)
        return message

    @property
    def messages(self) -> list[ChatMessage]:
        return [item for item in self.items if isinstance(item, ChatMessage)]

    def copy(self) -> "ChatContext":
        return ChatContext(self)

    def to_list(self) -> list[dict[str, Any]]:
        """The items as JSON values."""
        from .actors.messages.events import to_plain

        return [to_plain(item) for item in self.items]

    def __iter__(self) -> Iterator[ChatItem]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        return f"ChatContext({self.items!r})"


def _as_item(item: object) -> ChatItem:
    if isinstance(item, Mapping):
        fields = dict(item)
        kind = fields.pop("type", "message")
        if kind not in _ITEM_TYPES:
            raise ConfigError(f"unknown item type {kind!r}. {suggest(str(kind), _ITEM_TYPES)}")
        try:
            item = _ITEM_TYPES[kind](**fields)
        except TypeError as error:
            raise ConfigError(f"this is no {kind} item: {error}") from None
    if not isinstance(item, ChatItem):
        raise ConfigError(f"a conversation holds chat items, not {type(item).__name__}")
    if isinstance(item, ChatMessage) and item.role not in get_args(Role):
        raise ConfigError(f"unknown role {item.role!r}. {suggest(str(item.role), get_args(Role))}")
    return item


@define
class UserMessage:
    """The turn that was just committed. Set `text` to change what history and the model get."""

    text: str
    id: str
    metrics: Mapping[str, float]
