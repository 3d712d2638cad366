"""How a call ends: what is still waited for, and the totals that it ends with."""

from attrs import define, evolve

from ..messages.metrics import LLMMetrics, Metrics, STTMetrics, TTSMetrics, UsageTotals

EXIT_GRACE = 1.0
"""What `on_exit` still gets when closing has used up its time."""


@define
class Closing:
    reason: str
    deadline: float
    hung_up: bool = False
    asked_to_stop_listening: bool = False
    stopped_listening: bool = False
    exit_began: bool = False
    done: bool = False


def add_usage(totals: UsageTotals, metrics: Metrics) -> UsageTotals:
    match metrics:
        case LLMMetrics():
            return evolve(
                totals,
                llm_prompt_tokens=totals.llm_prompt_tokens + metrics.prompt_tokens,
                llm_completion_tokens=totals.llm_completion_tokens + metrics.completion_tokens,
            )
        case TTSMetrics():
            return evolve(
                totals,
                tts_characters=totals.tts_characters + metrics.characters,
                tts_audio_duration=totals.tts_audio_duration + metrics.audio_duration,
            )
        case STTMetrics():
            heard = totals.stt_audio_duration + metrics.audio_duration
            return evolve(totals, stt_audio_duration=heard)
    return totals
