"""Measurements, in seconds, carried by `metrics_collected` events."""

from typing import ClassVar, TypeAlias

from attrs import frozen


@frozen
class EOUMetrics:
    type: ClassVar[str] = "eou_metrics"
    end_of_utterance_delay: float
    transcription_delay: float


@frozen
class LLMMetrics:
    type: ClassVar[str] = "llm_metrics"
    speech_id: str
    provider: str
    ttft: float
    duration: float
    prompt_tokens: int
    completion_tokens: int
    cancelled: bool
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    audio_prompt_tokens: int = 0
    audio_completion_tokens: int = 0
    estimated_prompt_tokens: int = 0
    """With the next, for a request that ended before the provider said what it had used."""
    estimated_completion_tokens: int = 0
    failed: bool = False
    """The attempt ended in a fault."""


@frozen
class TTSMetrics:
    type: ClassVar[str] = "tts_metrics"
    speech_id: str
    provider: str
    ttfb: float
    audio_duration: float
    characters: int
    cancelled: bool


@frozen
class STTMetrics:
    """One for each final transcript: the audio that the STT read since the one before."""

    type: ClassVar[str] = "stt_metrics"
    provider: str
    audio_duration: float


@frozen
class VADMetrics:
    """One for each sound: its length, and how late its start and its end were reported."""

    type: ClassVar[str] = "vad_metrics"
    speech_duration: float
    start_delay: float
    end_delay: float


@frozen
class InterruptionMetrics:
    type: ClassVar[str] = "interruption_metrics"
    detection_delay: float
    prediction_duration: float
    total_duration: float
    num_interruptions: int
    num_backchannels: int
    num_requests: int


@frozen
class ModelUsage:
    """The sums of one provider's metrics. `requests` is how many of them there were."""

    stage: str
    provider: str
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    audio_prompt_tokens: int = 0
    audio_completion_tokens: int = 0
    estimated_prompt_tokens: int = 0
    estimated_completion_tokens: int = 0
    characters: int = 0
    audio_duration: float = 0.0


@frozen
class UsageTotals:
    """The whole call's usage, sent just before it closes."""

    type: ClassVar[str] = "usage_totals"
    llm_prompt_tokens: int = 0
    llm_completion_tokens: int = 0
    tts_characters: int = 0
    tts_audio_duration: float = 0.0
    stt_audio_duration: float = 0.0
    models: tuple[ModelUsage, ...] = ()


Metrics: TypeAlias = (
    EOUMetrics
    | LLMMetrics
    | TTSMetrics
    | STTMetrics
    | VADMetrics
    | InterruptionMetrics
    | UsageTotals
)
