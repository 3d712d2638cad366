"""What the application and its code ask of the supervisor, and what the supervisor answers."""

import math
from collections.abc import AsyncIterable
from typing import Literal, TypeAlias

import trio
from attrs import field, frozen

from ..ports import RealtimeModel
from .agents import AgentSpec, Behaviour, ToolResult, TurnReview
from .audio import AudioFrame, InputEnabled
from .caller import CommitTurn, EndOfInput, TypedText
from .chat import ChatItem, ChatMessage, FunctionCall
from .events import Event
from .options import Options, Overrides
from .speech import (
    CutSpeech,
    Probe,
    ProbeFailed,
    Script,
    SetBackgroundAudio,
    SetGate,
    SetHoldAudio,
    SetVolume,
    SpeechReport,
    StartSpeech,
    StartSynthesis,
)
from .turns import ClearTurn, Configure, EndTurn, FloorView, StopListening, Tick, TurnReport

Outcome: TypeAlias = Literal["played", "cut", "dropped", "failed"]
Origin: TypeAlias = Literal[
    "app", "enter", "exit", "hook", "tool", "turn", "result", "progress", "apology"
]


@frozen
class Speak:
    """A `say()`, or with no script, a reply."""

    handle_id: str
    script: Script | None = None
    user_input: str | None = None
    instructions: str | None = None
    allow_interruptions: bool = True
    add_to_history: bool = True
    origin: Origin = "app"
    tool_choice: str | None = None
    """`none`, `required` or a tool's name. It does not hold for the follow-up."""
    private: bool = False
    """Its words reach neither history nor events."""
    recording: AsyncIterable[AudioFrame] | None = field(default=None, repr=False)


@frozen
class Interrupt:
    force: bool = False
    handle_id: str | None = None
    only_if_unheard: bool = False


@frozen
class UpdateOptions:
    values: Overrides


@frozen
class UpdateSpec:
    spec: AgentSpec


@frozen
class HandOff:
    behaviour: Behaviour
    call_id: str | None = None
    """The tool call that asked for it, whose step must finish first."""


@frozen
class BeginTask:
    spec: AgentSpec


@frozen
class EndTask:
    behaviour: Behaviour


@frozen
class Close:
    reason: str
    drain: bool


@frozen
class TellWhenIdle:
    pass


Request: TypeAlias = (
    Speak
    | Interrupt
    | TypedText
    | CommitTurn
    | ClearTurn
    | InputEnabled
    | UpdateOptions
    | UpdateSpec
    | HandOff
    | BeginTask
    | EndTask
    | Close
    | EndOfInput
    | TellWhenIdle
)


@frozen
class RunTool:
    call: FunctionCall
    behaviour: Behaviour = field(repr=False)
    available: tuple[str, ...]
    timeout: float
    order: int
    """Results of one instant are stored in this order."""
    max_output: int


@frozen
class CancelTool:
    call_id: str


@frozen
class ToolFinished:
    call_id: str
    result: ToolResult
    is_error: bool = False
    timed_out: bool = False


@frozen
class RunTurnHook:
    behaviour: Behaviour = field(repr=False)
    context: tuple[ChatItem, ...] = field(repr=False)
    message: ChatMessage
    timeout: float


@frozen
class TurnReviewed:
    behaviour: Behaviour = field(repr=False)
    item_id: str
    review: TurnReview


@frozen
class RunEnter:
    behaviour: Behaviour = field(repr=False)


@frozen
class Entered:
    behaviour: Behaviour = field(repr=False)


@frozen
class RunExit:
    """Prepare the successor, if there is one, then run `on_exit`."""

    behaviour: Behaviour = field(repr=False)
    successor: Behaviour | None = field(repr=False)
    timeout: float


@frozen
class Exited:
    successor: AgentSpec | None


@frozen
class Truncate:
    model: RealtimeModel = field(repr=False)
    item_id: str
    heard: float


@frozen
class AgentIdle:
    pass


@frozen
class HistoryChanged:
    index: int
    item: ChatItem
    is_new: bool
    """Otherwise it replaces the item at `index`."""


@frozen
class SpeechDone:
    handle_id: str
    outcome: Outcome
    reason: str
    unheard: float = math.inf
    """Seconds of its last speech that were not heard. Infinite if that is not known."""


@frozen
class SilentWait:
    """Nobody is speaking, and the user waits for these calls. With none, that wait is over."""

    call_ids: tuple[str, ...]


@frozen
class SpecRetired:
    """No agent, speech or tool uses these providers and tools through this spec any more."""

    spec: AgentSpec = field(repr=False)


@frozen
class AgentChanged:
    behaviour: Behaviour = field(repr=False)
    options: Options = field(repr=False)


@frozen
class TaskOver:
    behaviour: Behaviour = field(repr=False)
    reason: str


@frozen
class Barrier:
    """The application sets `passed` once it has taken in every notice before this one."""

    passed: trio.Event = field(factory=trio.Event)


Notice: TypeAlias = (
    Event | HistoryChanged | SpeechDone | AgentChanged | TaskOver | SilentWait | SpecRetired
)
"""For the application."""

WorkReport: TypeAlias = ToolFinished | TurnReviewed | Entered | Exited | ProbeFailed
SupervisorInput: TypeAlias = Request | TurnReport | SpeechReport | WorkReport | Event | Tick
Command: TypeAlias = (
    StartSpeech
    | StartSynthesis
    | CutSpeech
    | SetGate
    | SetVolume
    | SetHoldAudio
    | SetBackgroundAudio
    | Probe
    | RunTool
    | CancelTool
    | RunTurnHook
    | RunEnter
    | RunExit
    | Truncate
    | Configure
    | FloorView
    | EndTurn
    | CommitTurn
    | ClearTurn
    | InputEnabled
    | StopListening
    | AgentIdle
    | Notice
)
