"""What a Realtime server's conversation holds, and the events that make it match a request."""

import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence

from attrs import define

from trio_agent.actors.messages.chat import ChatItem, ChatMessage, FunctionCall, FunctionCallOutput
from trio_agent.actors.text.words import bare

from ...hosted.connection import Message
from ...hosted.history import valid_arguments
from ...hosted.realtime.turns import ServerTurn
from .._service import RATE

_ModelItem = ChatMessage | FunctionCall | FunctionCallOutput


@define
class _ServerItem:
    owner: str
    """The item of the session's history that it stands for. A reply may have several parts."""
    text: str | None = None
    """None for audio."""
    turn: ServerTurn | None = None
    samples: int = 0
    cut: bool = False

    def matches(self, item: _ModelItem) -> bool:
        if not isinstance(item, ChatMessage) or self.text is not None:
            return self.text == _text(item)
        if self.turn is None:
            return self.cut or not item.interrupted
        # Other words mean that the application edited the turn, or that several were joined.
        return not item.text or bare(item.text) == bare(self.turn.text or "")


class ServerHistory:
    """Audio stays on the server for as long as it is true. Everything else is sent as text."""

    def __init__(self) -> None:
        self._items: dict[str, _ServerItem] = {}

    def add_turn(self, item_id: str, turn: ServerTurn | None) -> None:
        """Audio that is no turn of the session's is deleted before the next response."""
        self._items[item_id] = _ServerItem(turn.id if turn else "", turn=turn)

    def add_call(self, item_id: str, call_id: str) -> None:
        self._items[item_id] = _ServerItem(f"function_call {call_id}", text="")

    def add_speech(self, item_id: str, reply_id: str, samples: int = 0) -> None:
        stored = self._items.setdefault(item_id, _ServerItem(reply_id))
        stored.samples += 0 if stored.cut else samples

    def refused(self, action: str, item_id: str) -> None:
        """The server did not take an event, so the next request must make up for it."""
        if action == "create":
            self._items.pop(item_id, None)
        elif action == "truncate" and item_id in self._items:
            self._items[item_id].owner = ""

    def truncate(self, reply_id: str, heard: float) -> Iterator[Message]:
        left = round(heard * RATE)
        for item_id, stored in list(self._items.items()):
            if stored.owner != reply_id or stored.text is not None or stored.turn is not None:
                continue
            stored.cut, stored.samples = True, max(0, min(left, stored.samples))
            left -= stored.samples
            if not (end := stored.samples * 1000 // RATE):
                yield self._delete(item_id)
            elif left <= 0 or item_id == self._last_part(reply_id):
                yield _event(
                    "truncate", item_id, item_id=item_id, content_index=0, audio_end_ms=end
                )

    def align(self, items: Sequence[ChatItem]) -> Iterator[Message]:
        for item_id, stored in self._items.items():
            if stored.turn is not None and stored.turn.server_id != item_id:
                stored.owner, stored.turn = "", None
        visible = [item for item in items if isinstance(item, _ModelItem)]
        kept = self._match(visible)
        wanted = {item_id for ids in kept for item_id in ids}
        # Newest first, so that no output is ever left without its call.
        for item_id, stored in reversed(list(self._items.items())):
            # The session cannot have judged a turn whose words it has not had.
            is_undecided = stored.turn is not None and stored.turn.text is None
            if item_id not in wanted and not is_undecided:
                yield self._delete(item_id)
        previous = "root"
        for item, ids in zip(visible, kept, strict=True):
            if ids:
                previous = ids[-1]
            elif not isinstance(item, ChatMessage) or item.text.strip():
                item_id = f"item_{secrets.token_hex(10)}"
                self._items[item_id] = _ServerItem(_owner(item), _text(item))
                body = {"id": item_id, **_body(item)}
                yield _event("create", item_id, item=body, previous_item_id=previous)
                previous = item_id

    def _match(self, items: Sequence[_ModelItem]) -> list[list[str]]:
        """For each item, the server's ids for it."""
        by_owner = defaultdict(list)
        for item_id, stored in self._items.items():
            by_owner[stored.owner].append(item_id)
        matches = []
        for item in items:
            ids = [
                each for each in by_owner.pop(_owner(item), ()) if self._items[each].matches(item)
            ]
            is_reply = isinstance(item, ChatMessage) and item.role == "assistant"
            matches.append(ids if is_reply else ids[:1])
        return matches

    def _last_part(self, reply_id: str) -> str:
        return [item_id for item_id, stored in self._items.items() if stored.owner == reply_id][-1]

    def _delete(self, item_id: str) -> Message:
        del self._items[item_id]
        return _event("delete", item_id, item_id=item_id)


def _event(action: str, about: str, **fields: object) -> Message:
    """An error quotes `event_id`, which therefore says what the event was for."""
    return {"type": f"conversation.item.{action}", "event_id": f"{action}:{about}", **fields}


def _owner(item: _ModelItem) -> str:
    return item.id if isinstance(item, ChatMessage) else f"{item.type} {item.call_id}"


def _text(item: _ModelItem) -> str:
    if isinstance(item, FunctionCall):
        return ""
    return item.text if isinstance(item, ChatMessage) else item.output


def _body(item: _ModelItem) -> Message:
    if isinstance(item, ChatMessage):
        kind = "output_text" if item.role == "assistant" else "input_text"
        return {
            "type": item.type,
            "role": item.role,
            "content": [{"type": kind, "text": item.text}],
        }
    body = {"type": item.type, "call_id": item.call_id}
    if isinstance(item, FunctionCall):
        return body | {"name": item.name, "arguments": valid_arguments(item.arguments)}
    return body | {"output": item.output}
