"""The bases of the hosted providers, for other people's providers too.

They bring keys, settings, errors, proxies, liveness, keep-alives and reconnection. The names here
are public, and the modules that define them are not.
"""

from .account import Account, Service
from .connection import SocketProtocol
from .http import HTTPProvider
from .llm import FinishReason, ReplyReader, StreamingLLM
from .provider import HostedProvider
from .stt import StreamingSTT, STTCommands, TranscriptReader
from .tts import ContextTTS, TTSContext

__all__ = [
    "Account",
    "ContextTTS",
    "FinishReason",
    "HTTPProvider",
    "HostedProvider",
    "ReplyReader",
    "STTCommands",
    "Service",
    "SocketProtocol",
    "StreamingLLM",
    "StreamingSTT",
    "TTSContext",
    "TranscriptReader",
]
