"""Events and history as lines for people."""

import json
from collections.abc import Iterable, Iterator

from ..actors.messages import events as e
from ..actors.messages.chat import ChatItem, ChatMessage, FunctionCall, FunctionCallOutput
from ._scenario import Scenario

_CHATTER = (e.AgentTranscript, e.MetricsCollected)


def history_lines(items: Iterable[ChatItem]) -> list[str]:
    return [line for line in map(_line, items) if line is not None]


def _line(item: ChatItem) -> str | None:
    match item:
        case ChatMessage("user" | "assistant" as role, text, interrupted):
            return f"{role}{' (interrupted)' if interrupted else ''}: {text}"
        case FunctionCall(name):
            return f"call: {name}"
        case FunctionCallOutput(_, output, is_error):
            return f"{'error' if is_error else 'output'}: {output or '(empty)'}"
    return None


def describe_event(event: e.Event) -> str:
    match event:
        case e.AgentStateChanged(_, state) | e.UserStateChanged(_, state):
            detail: str = state
        case e.ConversationItemAdded(FunctionCall(name, arguments)):
            detail = f"call: {name} {arguments}"
        case e.ConversationItemAdded(item) | e.ConversationItemUpdated(item):
            detail = _line(item) or _fields(e.to_plain(item), "id")
        case e.FunctionToolsExecuted(calls):
            detail = ", ".join(call.name for call in calls)
        case _:
            detail = _fields(e.to_plain(event), "t", "type", "history", "item_id", "probabilities")
    return f"{event.type:<25} {detail}"


def _fields(values: dict[str, object], *left_out: str) -> str:
    return " ".join(
        f"{key}={json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
        if key not in left_out and value is not None
    )


def _script(scenario: Scenario) -> Iterator[tuple[float, str]]:
    for each in scenario.user:
        sound = f"says {each.text!r}" if each.text else "makes a noise"
        yield each.start, f"> the user {sound} until {each.end:.2f}"
    for action in scenario.action:
        yield action.at, f"> {action.do} {action.text}".rstrip()


def timeline(scenario: Scenario, events: Iterable[e.Event], *, everything: bool = False) -> str:
    shown = [event for event in events if everything or not isinstance(event, _CHATTER)]
    rows = [*_script(scenario), *((event.t, describe_event(event)) for event in shown)]
    return "\n".join(f"{time:7.2f}  {text}" for time, text in sorted(rows, key=lambda row: row[0]))
