"""LiveKit's inference gateway: many vendors' STTs, LLMs and TTSs, with one key."""

from ._llm import LiveKitLLM
from ._stt import LiveKitSTT
from ._tts import LiveKitTTS

__all__ = ["LiveKitLLM", "LiveKitSTT", "LiveKitTTS"]
