"""Our own JSON messages, which a WebSocket and a WebRTC data channel both carry."""

from collections.abc import Mapping
from typing import Any

from ...actors.messages.audio import InputEnabled
from ...actors.messages.caller import CallerInput, CommitTurn, Keypress, TypedText
from ...actors.messages.events import Event
from .._settings import Settings
from .messages import BadMessage, field_of, keypad_digit, to_json, typed_text


def caller_input(control: Mapping[str, Any]) -> CallerInput:
    match control.get("type"):
        case "text":
            return TypedText(typed_text(field_of(control, "text", str)))
        case "dtmf":
            return Keypress(keypad_digit(control))
        case "commit_turn":
            return CommitTurn()
        case "input":
            return InputEnabled(field_of(control, "enabled", bool))
    raise BadMessage("'type' must be text, dtmf, commit_turn, input, position or hang_up")


def client_view(event: Event, settings: Settings) -> dict[str, Any] | None:
    return event.to_dict() if settings.all_events else event.public_view()


def fit(message: Mapping[str, Any], size: int) -> str:
    """As JSON of about `size` bytes at most. If need be it is shortened, and says `truncated`."""
    text, keep = to_json(message), size
    while len(text) > size and keep > 32:
        keep //= 2
        text = to_json(_shortened(message, keep) | {"truncated": True})
    if len(text) > size:
        return to_json({"t": message.get("t"), "type": message["type"], "truncated": True})
    return text


def _shortened(value: Any, keep: int) -> Any:
    """Long strings lose their ends, and long lists, such as a history, their beginnings."""
    if isinstance(value, str):
        return value if len(value) <= keep else value[:keep] + "…"
    if isinstance(value, Mapping):
        return {name: _shortened(inner, keep) for name, inner in value.items()}
    if isinstance(value, list):
        return [_shortened(inner, keep) for inner in value[-(keep // 16) :]]
    return value
