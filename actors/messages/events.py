"""What a session tells the application.

An event's class says all that others need to know of it: whether a caller may see it (`public`),
whether a trace keeps it (`traced`), and by their types, which fields a private recording hides.
"""

from collections.abc import Mapping
from enum import Enum
from typing import Annotated, Any, ClassVar, Literal, TypeAlias

import attrs
from attrs import evolve, field, frozen

from .audio import AudioFrame
from .chat import ChatItem, ChatMessage, FunctionCall, FunctionCallOutput
from .metrics import Metrics

AgentState: TypeAlias = Literal["initializing", "listening", "thinking", "speaking"]
UserState: TypeAlias = Literal["listening", "speaking", "away"]
_LEFT_OUT = ("audio", "provider_data")


class Private(Enum):
    """What a private recording keeps of a field."""

    WORDS = "a placeholder for each word"
    KEYS = "a placeholder for each key but # and *"
    SECRET = "nothing"


Words: TypeAlias = Annotated[str, Private.WORDS]
Keys: TypeAlias = Annotated[str, Private.KEYS]
Secret: TypeAlias = Annotated[str, Private.SECRET]


@frozen
class Event:
    type: ClassVar[str]
    public: ClassVar[bool] = False
    """A server may send it to the caller."""
    traced: ClassVar[Literal["input", "decision"] | None] = None
    """It has a record of its own in a trace. A replay sends an input to the supervisor again, and
    expects the engine to repeat a decision."""
    t: float = field(default=0.0, kw_only=True)
    """Seconds since the first input sample."""

    def to_dict(self) -> dict[str, Any]:
        """The event as it is written in JSON."""
        return {"t": self.t, **to_plain(self)}

    def public_view(self) -> dict[str, Any] | None:
        """What a caller may see of it, as JSON, or None if it stays on the server."""
        return self.to_dict() if self.public else None


def _was_said(item: ChatItem) -> bool:
    return isinstance(item, ChatMessage) and item.role != "system"


def to_plain(value: Any) -> Any:
    """Events, items and metrics as JSON values. Audio and vendors' own data are left out."""
    if attrs.has(type(value)):
        named = [each.name for each in attrs.fields(type(value)) if each.name not in _LEFT_OUT]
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
    public = True
    old_state: AgentState
    new_state: AgentState


@frozen
class UserStateChanged(Event):
    type = "user_state_changed"
    public = True
    old_state: UserState
    new_state: UserState


@frozen
class UserInputTranscribed(Event):
    type = "user_input_transcribed"
    public = True
    transcript: Words
    is_final: bool
    item_id: str | None = None
    language: str | None = None


@frozen
class UserTurnDropped(Event):
    type = "user_turn_dropped"
    public = True
    transcript: Words
    reason: str


@frozen
class UserNotUnderstood(Event):
    """The user spoke for `duration`, and the STT found no words. `count` is how often in a row."""

    type = "user_not_understood"
    public = True
    traced = "decision"
    duration: float
    count: int


@frozen
class ReplySkipped(Event):
    """The committed turn `item_id` gets no speech."""

    type = "reply_skipped"
    public = True
    traced = "decision"
    item_id: str
    reason: str


@frozen
class AgentTranscript(Event):
    """The words that have just begun to play. Joined as they are, they give the speech's text."""

    type = "agent_transcript"
    public = True
    speech_id: str
    text: Words


@frozen
class ConversationItemAdded(Event):
    type = "conversation_item_added"
    public = True
    item: ChatItem

    def public_view(self) -> dict[str, Any] | None:
        return self.to_dict() if _was_said(self.item) else None


@frozen
class ConversationItemUpdated(Event):
    """Late words were joined to a user message. The item replaces the one with its id."""

    type = "conversation_item_updated"
    public = True
    item: ChatItem

    def public_view(self) -> dict[str, Any] | None:
        return self.to_dict() if _was_said(self.item) else None


@frozen
class LLMRequested(Event):
    type = "llm_request"
    tools: tuple[str, ...]
    preemptive: bool
    speech_id: str


@frozen
class ToolStarted(Event):
    type = "tool_started"
    public = True
    name: str
    call_id: str


@frozen
class ToolProgress(Event):
    """What a running tool gave to `context.update`."""

    type = "tool_progress"
    traced = "input"
    name: str
    call_id: str
    text: Words


@frozen
class FunctionToolsExecuted(Event):
    type = "function_tools_executed"
    function_calls: tuple[FunctionCall, ...]
    function_call_outputs: tuple[FunctionCallOutput, ...]


@frozen
class PlaybackStarted(Event):
    type = "playback_started"
    public = True
    speech_id: str
    reason: str


@frozen
class PlaybackPaused(Event):
    type = "playback_paused"
    public = True
    speech_id: str
    reason: str


@frozen
class PlaybackResumed(Event):
    type = "playback_resumed"
    public = True
    speech_id: str
    reason: str


@frozen
class PlaybackFinished(Event):
    type = "playback_finished"
    public = True
    speech_id: str
    reason: str
    playback_position: float
    interrupted: bool


@frozen
class AgentFalseInterruption(Event):
    type = "agent_false_interruption"
    public = True
    resumed: bool


@frozen
class OverlappingSpeech(Event):
    type = "overlapping_speech"
    public = True
    is_interruption: bool
    probability: float
    probabilities: tuple[float, ...]
    overlap_started_at: float
    detection_delay: float
    prediction_duration: float
    total_duration: float
    num_requests: int
    audio: Annotated[AudioFrame | None, Private.SECRET] = None
    """What the detector last heard, if the option `interruption.keep_audio` is set."""


@frozen
class MetricsCollected(Event):
    type = "metrics_collected"
    public = True
    metrics: Metrics

    def public_view(self) -> dict[str, Any] | None:
        view = self.to_dict()
        view["metrics"].pop("provider", None)
        return view


@frozen
class DTMFReceived(Event):
    type = "dtmf_received"
    public = True
    digit: Keys


@frozen
class UserIdle(Event):
    type = "user_idle"
    public = True
    count: int


@frozen
class AnsweredBy(Event):
    """Who picked up. It comes again if that changes, as when a person takes over from a machine."""

    type = "answered_by"
    traced = "input"
    who: Literal["human", "machine", "menu", "screening", "unknown"]
    reason: str


@frozen
class PrivacyChanged(Event):
    """A private task has begun, or the last of its words has passed."""

    type = "privacy_changed"
    public = True
    traced = "decision"
    private: bool


@frozen
class ErrorOccurred(Event):
    type = "error"
    public = True
    traced = "input"
    source: str
    message: Secret
    recoverable: bool

    def public_view(self) -> dict[str, Any] | None:
        return evolve(self, message="something went wrong on the server").to_dict()


@frozen
class Custom(Event):
    """What the application or one of its actors gave to `session.emit`."""

    type = "custom"
    traced = "input"
    name: str
    data: Annotated[Any, Private.SECRET] = None
    """Any JSON value."""

    def to_dict(self) -> dict[str, Any]:
        # The numbers in `data` are not ours to round.
        return {"t": round(self.t, 6), "type": self.type, "name": self.name, "data": self.data}


@frozen
class EventsLost(Event):
    """This reader fell behind, and `count` events were left out here."""

    type = "events_lost"
    public = True
    count: int


@frozen
class Closed(Event):
    type = "close"
    public = True
    reason: str
    history: tuple[ChatItem, ...]

    def public_view(self) -> dict[str, Any] | None:
        return evolve(self, history=tuple(filter(_was_said, self.history))).to_dict()


EVENTS: Mapping[str, type[Event]] = {
    each.type: each
    for each in tuple(globals().values())
    if isinstance(each, type) and issubclass(each, Event) and each is not Event
}
"""Every class above, by its `type`."""
