"""A call's events as text for standard output. A view does no I/O of its own."""

import json
import shutil
import textwrap
import unicodedata
from collections.abc import Mapping
from typing import Protocol

from ..actors.messages import chat, events
from ..actors.messages.events import Event
from ..actors.messages.latency import LATENCY_PARTS
from .terminal import printable

_COLOURS = {"user": "36", "agent": "32", "error": "31"}
_DIM = "2"
_CLEAR_LINE = "\r\x1b[K"
_MARGIN = len("  12.3  agent  ")
_LONGEST_TOOL_TEXT = 200


class View(Protocol):
    def render(self, event: Event) -> str: ...


class JsonView:
    def render(self, event: Event) -> str:
        return json.dumps(event.to_dict()) + "\n"


class PlainView:
    """The conversation, a line at a time, in the order it was heard."""

    def __init__(self) -> None:
        self._spoken = ""
        """The current speech's words so far."""
        self._shown = ""
        """Those of them that are already on a line, because the speech paused."""
        self._speech_id: str | None = None
        self._owes_answer = False
        """Only an answer has a latency; a greeting has none."""
        self._remarks: list[tuple[str, str]] = []

    def add_remark(self, text: str) -> None:
        """Show this before the next event."""
        self._remarks.append(("", text))

    def render(self, event: Event) -> str:
        lines, self._remarks = self._remarks + self._lines(event), []
        return "".join(self._format(event.t, who, printable(text)) for who, text in lines if text)

    def _format(self, t: float, who: str, text: str) -> str:
        return f"{t:6.1f}  {who:5}  {text}\n"

    def _lines(self, event: Event) -> list[tuple[str, str]]:
        match event:
            case events.AgentTranscript():
                if event.speech_id != self._speech_id:
                    self._speech_id, self._spoken, self._shown = event.speech_id, "", ""
                self._spoken += event.text
                return []
            case events.PlaybackPaused():
                words, self._shown = self._unshown(self._spoken), self._spoken
                return [("agent", words and f"{words} ..."), ("", "(paused)")]
            case events.ConversationItemAdded(item=chat.ChatMessage(role="assistant") as message):
                words, self._spoken, self._shown = self._unshown(message.text), "", ""
                cut = "(cut off)" if message.interrupted else ""
                latency = _latency(message.metrics) if self._owes_answer else ""
                self._owes_answer = False
                return [("agent", words), ("", cut), ("", latency)]
            case events.ConversationItemAdded(item=chat.ChatMessage(role="user") as message):
                self._owes_answer = True
                return [("user", message.text)]
            case events.ConversationItemAdded() | events.ConversationItemUpdated():
                return [_item_line(event.item)]
            case events.ErrorOccurred():
                return [("error", f"{event.source}: {event.message}")]
        return [("", _remark(event))]

    def _unshown(self, text: str) -> str:
        text, shown = text.strip(), self._shown.strip()
        return "" if shown.startswith(text) else text.removeprefix(shown).strip()


class LiveView(PlainView):
    """For a terminal: the same lines, above one that shows the state and the words in progress."""

    def __init__(self, *, colour: bool) -> None:
        super().__init__()
        self._colour = colour
        self._agent_state = "initializing"
        self._user_state = "listening"
        self._heard = ""
        """The finals of the user's open turn."""
        self._interim = ""
        self._status = ""

    def render(self, event: Event) -> str:
        lines = super().render(event)
        self._follow(event)
        status = "" if isinstance(event, events.Closed) else self._status_line()
        if not lines and status == self._status:
            return ""
        self._status = status
        return _CLEAR_LINE + lines + status

    def _format(self, t: float, who: str, text: str) -> str:
        rows = textwrap.wrap(text, max(_columns() - _MARGIN - 1, 20))
        body = f"\n{' ' * _MARGIN}".join(rows)
        label = self._paint(f"{who:5}", _COLOURS.get(who, _DIM))
        time = self._paint(f"{t:6.1f}", _DIM)
        return f"{time}  {label}  {body if who in _COLOURS else self._paint(body, _DIM)}\n"

    def _follow(self, event: Event) -> None:
        match event:
            case events.AgentStateChanged():
                self._agent_state = event.new_state
            case events.UserStateChanged():
                self._user_state = event.new_state
            case events.UserInputTranscribed(is_final=True):
                self._heard, self._interim = f"{self._heard} {event.transcript}", ""
            case events.UserInputTranscribed():
                self._interim = event.transcript
            case (
                events.UserTurnDropped()
                | events.ConversationItemAdded(item=chat.ChatMessage(role="user"))
                | events.ConversationItemUpdated()
            ):
                self._heard = self._interim = ""

    def _status_line(self) -> str:
        # One row only: a line that wraps cannot be drawn again in place.
        room = _columns() - 1
        states = f"[agent {self._agent_state} | user {self._user_state}] "[:room]
        words = f"{self._heard} {self._interim}".strip() or self._unshown(self._spoken)
        return self._paint(states, "1") + _tail(printable(words), room - len(states))

    def _paint(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour else text


class TypingView(LiveView):
    """For a terminal in which the user types: a prompt takes the place of the status line."""

    def _format(self, t: float, who: str, text: str) -> str:
        # The terminal has already shown what the user typed.
        return "" if who == "user" else super()._format(t, who, text)

    def _status_line(self) -> str:
        if self._agent_state != "listening":
            return ""
        return self._paint("you    ".rjust(_MARGIN), _COLOURS["user"])


def _item_line(item: chat.ChatItem) -> tuple[str, str]:
    match item:
        case chat.ChatMessage(role="user"):
            return "user", item.text
        case chat.FunctionCall():
            return "tool", _shorten(f"{item.name} {item.arguments}")
        case chat.FunctionCallOutput() if item.output:
            return "tool", _shorten(f"{'failed:' if item.is_error else '->'} {item.output}")
        case chat.AgentHandoff() if item.old_agent:
            return "", f"({item.old_agent} hands over to {item.new_agent})"
    return "", ""


def _remark(event: Event) -> str:
    match event:
        case events.PlaybackResumed():
            return "(resumed)"
        case events.UserTurnDropped() if event.transcript:
            return f'(not a turn, {event.reason}: "{event.transcript}")'
        case events.Custom():
            return _shorten(f"({event.name}: {json.dumps(event.data, ensure_ascii=False)})")
        case events.EventsLost():
            return f"({event.count} events came too fast to show)"
        case events.Closed():
            return f"(call ended: {event.reason})"
    return ""


def _latency(metrics: Mapping[str, float]) -> str:
    if "e2e_latency" not in metrics:
        return ""
    noticeable = [(key, name) for key, name in LATENCY_PARTS.items() if metrics.get(key, 0) >= 0.01]
    parts = [f"{name} {metrics[key]:.2f}" for key, name in noticeable]
    return f"(latency {metrics['e2e_latency']:.2f} s{': ' if parts else ''}{', '.join(parts)})"


def _shorten(text: str) -> str:
    return text if len(text) <= _LONGEST_TOOL_TEXT else f"{text[:_LONGEST_TOOL_TEXT]}..."


def _columns() -> int:
    return shutil.get_terminal_size().columns


def _tail(text: str, columns: int) -> str:
    """As much of the end of the text as fits."""
    for count, character in enumerate(reversed(text)):
        columns -= 2 if unicodedata.east_asian_width(character) in "WF" else 1
        if columns < 0:
            return text[len(text) - count :]
    return text
