"""Adds up what a call has used of its providers."""

from typing import Any, TypeVar

import attrs

from ..messages.metrics import LLMMetrics, Metrics, ModelUsage, STTMetrics, TTSMetrics, UsageTotals

T = TypeVar("T", ModelUsage, UsageTotals)

_AMOUNTS = [each.name for each in attrs.fields(ModelUsage) if each.default is not attrs.NOTHING]


def add_usage(totals: UsageTotals, metrics: Metrics) -> UsageTotals:
    match metrics:
        case LLMMetrics(prompt_tokens=prompt, completion_tokens=completion):
            stage, more = (
                "llm",
                _plus(totals, llm_prompt_tokens=prompt, llm_completion_tokens=completion),
            )
        case TTSMetrics(characters=characters, audio_duration=seconds):
            stage, more = (
                "tts",
                _plus(totals, tts_characters=characters, tts_audio_duration=seconds),
            )
        case STTMetrics(audio_duration=seconds):
            stage, more = "stt", _plus(totals, stt_audio_duration=seconds)
        case _:
            return totals
    models = {(each.stage, each.provider): each for each in totals.models}
    key = (stage, metrics.provider)
    amounts = {name: getattr(metrics, name, 0) for name in _AMOUNTS} | {"requests": 1}
    models[key] = _plus(models.get(key) or ModelUsage(*key), **amounts)
    return attrs.evolve(more, models=tuple(models.values()))


def _plus(before: T, **amounts: Any) -> T:
    return attrs.evolve(before, **{k: getattr(before, k) + more for k, more in amounts.items()})
