"""What a session tells the application."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, TypeAlias

import attrs
from attrs import field, frozen

from .audio import AudioFrame
from .chat import ChatItem, FunctionCall, FunctionCallOutput
from .metrics import Metrics

AgentState: TypeAlias = Literal["initializing", "listening", "thinking", "speaking"]
UserState: TypeAlias = Literal["listening", "speaking", "away"]


@frozen
class Event:
    type: ClassVar[str]
    t: float = field(default=0.0, kw_only=True)
    """Seconds since the first input sample."""

    def to_dict(self) -> dict[str, Any]:
        """The event as it is written in JSON."""
        return {"t": self.t, **to_plain(self)}


def to_plain(value: Any) -> Any:
    """Events, items and metrics as JSON values. Audio is left out."""
    if attrs.has(type(value)):
        named = [each.name for each in attrs.fields(type(value)) if each.name != "audio"]
        tag = {"type": value.type} if hasattr(value, "type") else {}
        return tag | {name: to_plain(getattr(value, name)) for name in named}
    if isinstance(value, Mapping):
        return {key: to_plain(inner) for key, inner in value.items()}
    if isinstance(value, tuple | list):
        return [to_plain(inner) for inner in value]
    return round(float(value), 6) if isinstance(value, float) else value


@frozen
class AgentStateChanged(Event):
    type = "agent_state_changed"
    old_state: AgentState
    new_state: AgentState


@frozen
class UserStateChanged(Event):
    type = "user_state_changed"
    old_state: UserState
    new_state: UserState


@frozen
class UserInputTranscribed(Event):
    type = "user_input_transcribed"
    transcript: str
    is_final: bool
    item_id: str | None = None
    language: str | None = None


@frozen
class UserTurnDropped(Event):
    type = "user_turn_dropped"
    transcript: str
    reason: str


@frozen
class AgentTranscript(Event):
    """The words that have just begun to play. Joined as they are, they give the speech's text."""

    type = "agent_transcript"
    speech_id: str
    text: str


@frozen
class ConversationItemAdded(Event):
    type = "conversation_item_added"
    item: ChatItem


@frozen
class ConversationItemUpdated(Event):
    """Late words were joined to a user message. The item replaces the one with its id."""

    type = "conversation_item_updated"
    item: ChatItem


@frozen
class LLMRequested(Event):
    type = "llm_request"
    tools: tuple[str, ...]
    preemptive: bool
    speech_id: str


@frozen
class ToolStarted(Event):
    type = "tool_started"
    name: str
    call_id: str


@frozen
class FunctionToolsExecuted(Event):
    type = "function_tools_executed"
    function_calls: tuple[FunctionCall, ...]
    function_call_outputs: tuple[FunctionCallOutput, ...]


@frozen
class PlaybackStarted(Event):
    type = "playback_started"
    speech_id: str
    reason: str


@frozen
class PlaybackPaused(Event):
    type = "playback_paused"
    speech_id: str
    reason: str


@frozen
class PlaybackResumed(Event):
    type = "playback_resumed"
    speech_id: str
    reason: str


@frozen
class PlaybackFinished(Event):
    type = "playback_finished"
    speech_id: str
    reason: str
    playback_position: float
    interrupted: bool


@frozen
class AgentFalseInterruption(Event):
    type = "agent_false_interruption"
    resumed: bool


@frozen
class OverlappingSpeech(Event):
    type = "overlapping_speech"
    is_interruption: bool
    probability: float
    probabilities: tuple[float, ...]
    overlap_started_at: float
    detection_delay: float
    prediction_duration: float
    total_duration: float
    num_requests: int
    audio: AudioFrame | None = None
    """What the detector last heard, if the option `interruption.keep_audio` is set."""


@frozen
class MetricsCollected(Event):
    type = "metrics_collected"
    metrics: Metrics


@frozen
class DTMFReceived(Event):
    type = "dtmf_received"
    digit: str


@frozen
class UserIdle(Event):
    type = "user_idle"
    count: int


@frozen
class ErrorOccurred(Event):
    type = "error"
    source: str
    message: str
    recoverable: bool


@frozen
class Custom(Event):
    """What the application or one of its actors gave to `session.emit`."""

    type = "custom"
    name: str
    data: Any = None
    """Any JSON value."""

    def to_dict(self) -> dict[str, Any]:
        # The numbers in `data` are not ours to round.
        return {"t": round(self.t, 6), "type": self.type, "name": self.name, "data": self.data}


@frozen
class EventsLost(Event):
    """This reader fell behind, and `count` events were left out here."""

    type = "events_lost"
    count: int


@frozen
class Closed(Event):
    type = "close"
    reason: str
    history: tuple[ChatItem, ...]
