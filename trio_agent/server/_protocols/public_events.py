"""What a caller may see of a session. An event that is not named here stays on the server."""

from typing import Any

from attrs import evolve

from ...actors.messages import events
from ...actors.messages.chat import ChatItem, ChatMessage

_AS_THEY_ARE = (
    events.AgentStateChanged,
    events.UserStateChanged,
    events.UserInputTranscribed,
    events.UserTurnDropped,
    events.AgentTranscript,
    events.ToolStarted,
    events.PlaybackStarted,
    events.PlaybackPaused,
    events.PlaybackResumed,
    events.PlaybackFinished,
    events.AgentFalseInterruption,
    events.OverlappingSpeech,
    events.DTMFReceived,
    events.UserIdle,
    events.EventsLost,
)


def public_view(event: events.Event) -> dict[str, Any] | None:
    match event:
        case events.ConversationItemAdded() | events.ConversationItemUpdated():
            return event.to_dict() if _was_said(event.item) else None
        case events.Closed():
            return evolve(event, history=tuple(filter(_was_said, event.history))).to_dict()
        case events.ErrorOccurred():
            return evolve(event, message="something went wrong on the server").to_dict()
        case events.MetricsCollected():
            view = event.to_dict()
            view["metrics"].pop("provider", None)
            return view
    return event.to_dict() if isinstance(event, _AS_THEY_ARE) else None


def _was_said(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and item.role != "system"
