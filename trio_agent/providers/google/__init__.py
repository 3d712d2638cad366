"""Google's Gemini models: an LLM, and Gemini Live for speech to speech."""

from ._live.provider import GoogleRealtime
from ._llm import GoogleLLM

__all__ = ["GoogleLLM", "GoogleRealtime"]
