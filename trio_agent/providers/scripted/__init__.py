"""Providers that follow a script at exact times, for tests, scenarios and benchmarks."""

from ._listening import ScriptedOverlap, ScriptedSTT, ScriptedTurnModel, ScriptedVAD
from ._script import Interim, Reply, Speech, Utterance
from ._speaking import ScriptedLLM, ScriptedTTS

__all__ = [
    "Interim",
    "Reply",
    "ScriptedLLM",
    "ScriptedOverlap",
    "ScriptedSTT",
    "ScriptedTTS",
    "ScriptedTurnModel",
    "ScriptedVAD",
    "Speech",
    "Utterance",
]
