"""OpenAI, and the servers that speak its protocols, such as Ollama, llama-server and vLLM."""

from ._llm import OpenAILLM
from ._realtime.provider import OpenAIRealtime
from ._stt import OpenAISTT
from ._tts import OpenAITTS

__all__ = ["OpenAILLM", "OpenAIRealtime", "OpenAISTT", "OpenAITTS"]
