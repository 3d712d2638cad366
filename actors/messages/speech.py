"""What passes along one speech's pipeline, and between playout and the supervisor."""

import math
from collections.abc import AsyncIterable, Mapping
from typing import Any, Literal, TypeAlias

import trio
from attrs import field, frozen

from ..ports import LLM, TTS
from ..text.timing import Rewrite
from ..text.words import WordSplitter
from .agents import Stages
from .audio import AudioFrame, Flush
from .chat import FunctionCall, LLMRequest
from .options import Timeouts, TTSText
from .transcripts import Word

Script: TypeAlias = str | AsyncIterable[str | Flush]
ReplyPart: TypeAlias = str | Flush | AudioFrame
"""From the LLM actor to the TTS actor: sentences, segment ends, and a model's own voice."""


@frozen
class SegmentText:
    text: str
    silent: bool = False
    """There is no TTS, so showing the text delivers it."""
    rewrites: tuple[Rewrite, ...] = field(default=(), repr=False)
    """The spans of `text` that the voice says differently."""


@frozen
class SegmentEnd:
    pass


TrackItem: TypeAlias = SegmentText | AudioFrame | Word | SegmentEnd
"""From the TTS actor to playout. A segment that the channel's end cuts short has failed."""

Gate: TypeAlias = Literal["open", "held", "paused"]


@frozen
class StartSpeech:
    speech_id: str
    source: LLMRequest | Script = field(repr=False)
    stages: Stages = field(repr=False)
    """Chains stand in the order in which to try them."""
    timeouts: Timeouts = field(repr=False)
    preemptive: bool = False
    recording: AsyncIterable[AudioFrame] | None = field(default=None, repr=False)
    """Played in place of the TTS's audio."""
    tts_text: TTSText = field(default=TTSText(), repr=False)

    @property
    def speaks_itself(self) -> bool:
        """The LLM gives the audio too."""
        return self.stages.realtime is not None and isinstance(self.source, LLMRequest)


@frozen
class StartSynthesis:
    speech_id: str


@frozen
class CutSpeech:
    speech_id: str
    reason: str
    listener_gone: bool = False


@frozen
class AttachTrack:
    speech_id: str
    items: trio.MemoryReceiveChannel[TrackItem]
    split_words: WordSplitter


@frozen
class SetGate:
    """Gives the floor to this speech. A hold is void once its audio has begun."""

    speech_id: str
    gate: Gate
    reason: str


@frozen
class SetVolume:
    volume: float


@frozen
class SetBackgroundAudio:
    audio: AudioFrame | None


@frozen
class SetHoldAudio:
    audio: AudioFrame | None


@frozen
class Wake:
    """There may be audio to send."""

    handled: trio.Event | None = None
    """Set once playout has sent what was due."""


PlayoutInput: TypeAlias = (
    AttachTrack | SetGate | CutSpeech | SetVolume | SetHoldAudio | SetBackgroundAudio | Wake
)


@frozen
class SpeechPlayed:
    speech_id: str
    heard: str
    position: float
    complete: bool
    remaining: float = math.inf
    """Seconds of its audio that were not heard. Infinite if it was never synthesised to its end."""


@frozen
class Stalled:
    """A segment's audio has run dry, or flows again."""

    speech_id: str
    stalled: bool


@frozen
class Milestone:
    speech_id: str
    name: Literal["first_token", "synthesis_began", "first_audio"]


@frozen
class ReplyGenerated:
    speech_id: str
    calls: tuple[FunctionCall, ...]
    provider_data: Mapping[str, Any] = field(factory=dict, repr=False)
    """To be stored with the reply's message."""


@frozen
class ReplyNamed:
    speech_id: str
    item_id: str


@frozen
class StageFailed:
    stage: str
    message: str
    final: bool
    provider: object = field(default=None, repr=False)
    speech_id: str | None = None
    timed_out: bool = False
    """The provider hung, so trying it again could cost the caller a whole deadline."""


@frozen
class Probe:
    """Find out whether a provider that hung answers again, without making a caller wait."""

    stage: Literal["llm", "tts"]
    provider: LLM | TTS = field(repr=False)
    language: str | None
    timeouts: Timeouts = field(repr=False)


@frozen
class ProbeFailed:
    provider: object = field(repr=False)


@frozen
class StageWorked:
    stage: str
    provider: object = field(repr=False)


SpeechReport: TypeAlias = (
    SpeechPlayed | Stalled | Milestone | ReplyGenerated | ReplyNamed | StageFailed | StageWorked
)
