"""Providers that claim what the recorded ones claimed."""

import copy
from typing import Any

import trio

from ...actors.messages.agents import Stages
from ...actors.ports import Provider
from ...actors.text.words import WordSplitter, split_words
from .._fields import Record
from .._format import STAGES
from . import hearing
from .context import ReplayContext


class _Unused(Provider):
    """Fills the place of an LLM, a TTS or a speech-to-speech model."""

    async def truncate(self, item_id: str, heard: float) -> None:
        await trio.lowlevel.checkpoint()


class RecordedProviders:
    """Gives the same object for the same claims, so that a handoff restarts nothing."""

    def __init__(self, context: ReplayContext | None) -> None:
        """With no context, the providers make their claims but cannot be used."""
        self._made: dict[str, Provider] = {}
        self._plain: dict[str, Provider] = dict.fromkeys(STAGES, _Unused())
        self._split: WordSplitter = split_words
        if context is None:
            return
        self._plain |= {
            "vad": hearing.RecordedVAD(context),
            "stt": hearing.RecordedSTT(context),
            "turn_model": hearing.RecordedTurnModel(context),
            "overlap": hearing.RecordedOverlap(context),
        }
        if any(spec["own_splitter"] for spec in context.recorded.specs.values()):
            self._split = hearing.recorded_splitter(context.recorded.trace)

    def stages(self, spec: Record) -> Stages:
        claims: dict[str, Record] = {
            "stt": {"timed": spec["timed"], "detects_turns": spec["detects_turns"]},
            "overlap": {
                "uses_words": spec["overlap_uses_words"],
                "deadline": spec["overlap_deadline"] or 1.0,
            },
        }
        chains: dict[str, Any] = {
            name: (self._provider(name, recommended_options=advice, **claims.get(name, {})),)
            for name, advice in spec["stages"].items()
            if name in self._plain and isinstance(advice, dict)
        }
        chains["realtime"] = self._plain["llm"] if spec["realtime"] else None
        split = self._split if spec["own_splitter"] else split_words
        return Stages(**chains, language=spec["language"], split_words=split)

    def _provider(self, name: str, **claims: Any) -> Provider:
        if (key := f"{name} {claims}") not in self._made:
            self._made[key] = copy.copy(self._plain[name])
            vars(self._made[key]).update(claims)
        return self._made[key]
