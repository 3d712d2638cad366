"""Models that run on this machine, with no account. They need the extra `local`."""

from ._llm import SmolLLM
from ._overlap import LocalOverlap
from ._stt import LocalSTT, WhisperSTT
from ._tts import PiperTTS
from ._turn import SmartTurn
from ._vad import SileroVAD

__all__ = [
    "LocalOverlap",
    "LocalSTT",
    "PiperTTS",
    "SileroVAD",
    "SmartTurn",
    "SmolLLM",
    "WhisperSTT",
]
