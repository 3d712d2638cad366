"""Voice agents on Trio."""

import importlib
from typing import TYPE_CHECKING, Any

from .actors.audio.voice_tracker import VoiceTracker
from .actors.core.clock import SkippingClock, real_time, run_blocking
from .actors.core.runtime import CallContext, Runtime, open_runtime
from .actors.errors import (
    ConfigError,
    ContextOverflowError,
    ProviderError,
    QueueFullError,
    StopResponse,
    TaskAborted,
    ToolError,
    TrioAgentError,
)
from .actors.messages.audio import (
    AudioFrame,
    Flush,
    InputEnabled,
    SpeechContinued,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
    VADEvent,
)
from .actors.messages.caller import CallerInput, CommitTurn, EndOfInput, HangUp, Keypress, TypedText
from .actors.messages.chat import (
    AgentConfigUpdate,
    AgentHandoff,
    ChatItem,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMChunk,
    LLMRequest,
    ProviderData,
    ReplyId,
    ToolSchema,
    Usage,
)
from .actors.messages.options import Options
from .actors.messages.transcripts import (
    OverlapAnswer,
    OverlapQuestion,
    Transcript,
    TurnAnswer,
    TurnQuestion,
    Word,
)
from .actors.ports import (
    LLM,
    STT,
    TTS,
    VAD,
    OverlapDetector,
    Provider,
    RealtimeModel,
    SentenceTTS,
    STTInput,
    SynthesisBegan,
    Transport,
    TTSChunk,
    TurnModel,
    VADInput,
)
from .agent import Agent
from .chat_context import ChatContext, UserMessage
from .graph import Graph
from .handles import SpeechHandle, Update
from .session import open_session
from .tools import FunctionTool, RunContext, ToolFlag, Toolset, end_call, function_tool

if TYPE_CHECKING:
    from . import aio, events
    from .actors.messages.events import Event
    from .actors.text.sentences import SentenceSplitter
    from .agent._task import AgentTask
    from .session._session import Session
    from .tools.mcp import MCPToolset
    from .transports import LiveKitRoom, LocalAudio, PushTransport, Recording, TextLines
else:
    # These bring in asyncio, numpy or the engine, so they are imported when first used.
    _LATE = {
        "AgentTask": ".agent._task",
        "Event": ".events",
        "LiveKitRoom": ".transports",
        "LocalAudio": ".transports",
        "MCPToolset": ".tools.mcp",
        "PushTransport": ".transports",
        "Recording": ".transports",
        "SentenceSplitter": ".actors.text.sentences",
        "Session": ".session._session",
        "TextLines": ".transports",
    }

    def __getattr__(name: str) -> Any:
        if name in ("aio", "events"):
            return importlib.import_module(f".{name}", __name__)
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_LATE[name], __name__), name)


__all__ = [
    "LLM",
    "STT",
    "TTS",
    "VAD",
    "Agent",
    "AgentConfigUpdate",
    "AgentHandoff",
    "AgentTask",
    "AudioFrame",
    "CallContext",
    "CallerInput",
    "ChatContext",
    "ChatItem",
    "ChatMessage",
    "CommitTurn",
    "ConfigError",
    "ContextOverflowError",
    "EndOfInput",
    "Event",
    "Flush",
    "FunctionCall",
    "FunctionCallOutput",
    "FunctionTool",
    "Graph",
    "HangUp",
    "InputEnabled",
    "Keypress",
    "LLMChunk",
    "LLMRequest",
    "LiveKitRoom",
    "LocalAudio",
    "MCPToolset",
    "Options",
    "OverlapAnswer",
    "OverlapDetector",
    "OverlapQuestion",
    "Provider",
    "ProviderData",
    "ProviderError",
    "PushTransport",
    "QueueFullError",
    "RealtimeModel",
    "Recording",
    "ReplyId",
    "RunContext",
    "Runtime",
    "STTInput",
    "SentenceSplitter",
    "SentenceTTS",
    "Session",
    "SkippingClock",
    "SpeechContinued",
    "SpeechEnded",
    "SpeechHandle",
    "SpeechPaused",
    "SpeechStarted",
    "StopResponse",
    "SynthesisBegan",
    "TTSChunk",
    "TaskAborted",
    "TextLines",
    "ToolError",
    "ToolFlag",
    "ToolSchema",
    "Toolset",
    "Transcript",
    "Transport",
    "TrioAgentError",
    "TurnAnswer",
    "TurnModel",
    "TurnQuestion",
    "TypedText",
    "Update",
    "Usage",
    "UserMessage",
    "VADEvent",
    "VADInput",
    "VoiceTracker",
    "Word",
    "aio",
    "end_call",
    "events",
    "function_tool",
    "open_runtime",
    "open_session",
    "real_time",
    "run_blocking",
]
