"""The engine's view of an agent: a snapshot of its settings, and a way to call its code."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from attrs import field, frozen

from ..ports import LLM, STT, TTS, VAD, OverlapDetector, RealtimeModel, TurnModel
from ..text.sentences import SentenceSplitter
from ..text.words import WordSplitter
from ..text.words import split_words as default_split_words
from .audio import AudioFrame
from .chat import ChatItem, ChatMessage, FunctionCall, ToolSchema
from .options import Overrides

PRIVATE_TEXT = "[private]"
"""What stands in history and events for the words of a private task."""


@frozen
class Stages:
    """Providers that are open for this call. Each tuple is a fallback chain."""

    vad: tuple[VAD, ...] = ()
    stt: tuple[STT, ...] = ()
    turn_model: tuple[TurnModel, ...] = ()
    overlap: tuple[OverlapDetector, ...] = ()
    llm: tuple[LLM, ...] = ()
    tts: tuple[TTS, ...] = ()
    realtime: RealtimeModel | None = None
    language: str | None = None
    sentence_splitter: Callable[[], SentenceSplitter] = SentenceSplitter
    split_words: WordSplitter = default_split_words
    pronunciations: Mapping[str, str] = field(factory=dict)
    tts_may_be_silent: bool = False
    """The agent's own `tts_node` is in charge, so giving no audio is its choice and no fault."""


@frozen
class ToolSpec:
    schema: ToolSchema
    timeout: float | None = None
    cancellable: bool = False
    ignore_on_enter: bool = False


@frozen
class TurnReview:
    """What the turn hook made of a user's message."""

    text: str
    reply: bool = True
    added: tuple[ChatItem, ...] = ()
    removed: frozenset[str] = frozenset()


@frozen
class ToolResult:
    output: str | None
    """None asks for no follow-up."""
    handoff: "Behaviour | None" = None
    cancelled: bool = False
    """It was stopped from outside, so there is nothing to tell the user."""


class Behaviour(Protocol):
    """One agent's code. It runs in tasks of its own, never in the supervisor."""

    async def prepare(self) -> "AgentSpec": ...

    async def on_enter(self) -> None: ...

    async def on_exit(self) -> None: ...

    async def on_turn(self, context: tuple[ChatItem, ...], message: ChatMessage) -> TurnReview: ...

    def bind_tool(self, call: FunctionCall) -> Callable[[], Awaitable[ToolResult]]:
        """Check the arguments, raising `ToolError`, and return the tool's body."""


@frozen
class AgentSpec:
    name: str
    behaviour: Behaviour = field(repr=False)
    stages: Stages = field(repr=False)
    instructions: str = ""
    tools: tuple[ToolSpec, ...] = ()
    options: Overrides = field(factory=dict)
    context: tuple[ChatItem, ...] = ()
    """What the model is shown ahead of the history: an earlier call, a summary or an edit."""
    replaced: Mapping[str, ChatItem] = field(factory=dict, repr=False)
    """The items of the history that `context` takes the place of, by id."""
    has_turn_hook: bool = False
    hold_audio: AudioFrame | None = None
    background_audio: AudioFrame | None = None
    private: bool = False
