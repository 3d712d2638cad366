"""Providers that follow a script at exact times, for tests, scenarios and benchmarks."""

from ._listening import ScriptedOverlap, ScriptedSTT, ScriptedTurnModel, ScriptedVAD
from ._script import Reply, Utterance
from ._speaking import ScriptedLLM, ScriptedTTS

__all__ = [
    "Reply",
    "ScriptedLLM",
    "ScriptedOverlap",
    "ScriptedSTT",
    "ScriptedTTS",
    "ScriptedTurnModel",
    "ScriptedVAD",
    "Utterance",
]
