"""The interfaces that providers and transports implement.

A provider's methods read and write channels inside the caller's cancel scope. They raise
`ProviderError` and leave deadlines, retries and fallbacks to the engine. One provider object may
serve many calls at once, so a call's own state belongs in the object that `open` yields.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import trio
from attrs import evolve, frozen
from trio.abc import ReceiveChannel, SendChannel

from .core.channels import CallbackChannel
from .core.runtime import CallContext, Runtime
from .errors import TrioAgentError
from .messages.audio import AudioFrame, Flush, InputEnabled, VADEvent
from .messages.caller import CallerInput
from .messages.chat import LLMChunk, LLMRequest
from .messages.transcripts import (
    OverlapAnswer,
    OverlapQuestion,
    Transcript,
    TurnAnswer,
    TurnQuestion,
    Word,
)
from .text.timing import spread_words

if TYPE_CHECKING:
    from .messages.events import Event

VADInput: TypeAlias = AudioFrame | Flush | InputEnabled
STTInput: TypeAlias = AudioFrame | VADEvent | Flush | InputEnabled


@frozen
class SynthesisBegan:
    """The provider has started on the text. Time to first audio counts from here."""


TTSChunk: TypeAlias = SynthesisBegan | AudioFrame | Word
"""Audio may have any one rate. Word times count from the start of this call's audio."""


def replaces(instance: object, base: type, method: str) -> bool:
    """Whether `instance` has another `method` than the one that `base` defines."""
    return getattr(getattr(instance, method), "__func__", None) is not getattr(base, method)


class Provider:
    recommended_options: Mapping[str, Any] = MappingProxyType({})
    """Replaces defaults, never what the user set."""

    @property
    def label(self) -> str:
        """The name in errors and metrics."""
        return type(self).__name__

    async def prepare(self, runtime: Runtime) -> None:
        """Load and warm models through `runtime.shared`, and check keys, before a call starts.

        It is called before every `open`, so it must be quick the second time. Raise `ConfigError`
        for what the user must mend.
        """

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Any]:
        """Yield the provider that serves this call: this one, or another of the same kind.

        The block lasts as long as the call, so a warm connection lives here. Do not wait for the
        network or fail on it here: connect in the background, and report faults on use.
        """
        yield self


class VAD(Provider, ABC):
    chunk_duration: float = 0.04
    """Audio is gathered to at least this length before it is sent."""

    @abstractmethod
    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        """Run until `audio` ends. `VoiceTracker` turns a verdict per frame into events."""


class STT(Provider, ABC):
    chunk_duration: float = 0.1
    timed: bool = False
    """Its timestamps truly say when the words were spoken, by word or by utterance."""
    detects_turns: bool = False
    """It sets `Transcript.end_of_turn`."""
    needs_vad: bool = False

    @abstractmethod
    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        """Run until `audio` ends. `language`, if given, replaces the provider's own.

        The VAD's events come between the frames, and may be a chunk ahead of them. Frames can have
        gaps, so take times from `frame.start`. After a fault or a change of language this is
        called again, and first gets everything that has no final transcript yet.
        """


class LLM(Provider, ABC):
    @abstractmethod
    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        """Stream one answer. Send each `FunctionCall` whole."""

    async def prefill(self, request: LLMRequest) -> None:
        """Get ready for requests that will begin with these items. It runs before the call."""


class TTS(Provider, ABC):
    takes_ssml: bool = True
    """Tags such as `<break/>` reach it. Otherwise only their text does."""
    takes_bracket_tags: bool = False
    """It acts on tags such as `[laughter]`. Otherwise they are removed."""
    normalizes_text: bool = False
    """It says phone numbers, prices and dates well by itself, so they reach it as written."""

    @abstractmethod
    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        """Speak one segment, whose text comes a sentence or a clause at a time, without padding."""


class SentenceTTS(TTS):
    """A TTS that takes one sentence at a time. Word times are estimated where it sends none."""

    @abstractmethod
    async def speak(
        self, sentence: str, chunks: SendChannel[AudioFrame | Word], language: str | None
    ) -> None:
        """Word times count from the start of this sentence's audio."""

    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        offset = length = 0.0
        timed = False

        async def forward(chunk: AudioFrame | Word) -> None:
            nonlocal length, timed
            if isinstance(chunk, Word):
                timed = True
                chunk = evolve(chunk, start=chunk.start + offset, end=chunk.end + offset)
            else:
                length += chunk.duration
            await chunks.send(chunk)

        async for sentence in text:
            offset, length, timed = offset + length, 0.0, False
            await chunks.send(SynthesisBegan())
            await self.speak(sentence, CallbackChannel(forward), language)
            if not timed:
                for word in spread_words(sentence, 0.0, length):
                    await forward(word)


class RealtimeModel(STT, LLM, TTS):
    """A speech-to-speech model. It is opened once for a call, and serves all three stages.

    `transcribe` reports a turn's start as an empty interim, its end as an empty interim with
    `end_of_turn`, and its words as a final, each with the model's `item_id`. The model answers
    only in `generate`, which first brings the model's conversation in line with the request, then
    sends a `ReplyId`, text, audio and calls. `synthesize` serves `say()`.
    """

    detects_turns = True

    @abstractmethod
    async def truncate(self, item_id: str, heard: float) -> None:
        """A reply was cut after the listener had heard this many seconds of it."""


class TurnModel(Provider, ABC):
    @abstractmethod
    async def predict(self, question: TurnQuestion) -> TurnAnswer: ...


class OverlapDetector(Provider, ABC):
    deadline: float = 0.7
    uses_words: bool = False
    """The last question about an overlap then waits a little for its transcript."""

    @abstractmethod
    async def judge(self, question: OverlapQuestion) -> OverlapAnswer: ...

    def is_backchannel(self, word: str, language: str | None) -> bool:
        """Three words that are not backchannels interrupt, whatever `judge` says."""
        from .text.backchannels import is_backchannel

        return is_backchannel(word, language)


class Transport(ABC):
    """Carries one call. Only `receive` and the methods for phones may wait."""

    sample_rate: int = 24000
    """Of the audio given to `play`. Incoming audio may have any one rate."""
    lead: float = 0.12
    """How far ahead of real time audio is sent. Without `retract`, a pause takes this long."""
    keeps_time: bool = False
    """Incoming frames carry a true `start`. Otherwise they are timed as they arrive."""
    stall_timeout: float = 4.2
    """How long audio that has stopped is waited for, before the gap counts as silence."""
    hears_itself: bool = False
    """A loudspeaker can reach the microphone, so the echo canceller needs time to settle."""
    outbound: bool = False
    """We dialled this call, so `voicemail.detect` is on unless it is set."""

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        """Opened last, once the models are warm. The session's clock starts just after."""
        yield self

    @abstractmethod
    async def receive(self) -> CallerInput:
        """Wait for the caller's next input. Return `HangUp` when they are gone."""

    def _offer_shortcut(self, take: Callable[[AudioFrame], None]) -> None:  # noqa: B027
        """While `receive` is waiting, audio may go to `take` instead, which saves a task switch."""

    def play(self, frame: AudioFrame) -> None:  # noqa: B027
        """Queue audio behind what was sent before. It is due at `frame.start`."""

    def retract(self, *, seamless: bool) -> float:
        """Take back queued audio that has not played, and return how many seconds that was.

        With `seamless` the speech goes on from that very point, at another volume: a transport
        that cannot be exact to the sample then takes back nothing.
        """
        return 0.0

    @property
    def latency(self) -> float:
        """How long after it is due the listener hears audio, by their own reports."""
        return 0.0

    def show(self, event: "Event") -> None:  # noqa: B027
        """Pass an event to the client. `close` comes last, before the `open` block is left."""

    async def transfer(self, destination: str) -> None:
        """Hand the caller to another number."""
        raise TrioAgentError(f"{type(self).__name__} cannot transfer a call")

    async def send_dtmf(self, keys: str) -> None:
        """Press keys: 0-9, *, #, A-D, with w and W for pauses of half a second and one."""
        raise TrioAgentError(f"{type(self).__name__} cannot send keys")

    def open_leg(self, to: str, *, ring_timeout: float) -> AbstractAsyncContextManager["Transport"]:
        """Ring a second party, and yield their transport once they answer, or raise `NotAnswered`.

        Leaving the block hangs up on them, unless they were joined.
        """
        raise TrioAgentError(f"{type(self).__name__} cannot ring a second party")

    async def join(self, leg: "Transport") -> None:
        """Connect the caller with a leg from `open_leg`. Both then outlive their sessions."""
        raise TrioAgentError(f"{type(self).__name__} cannot join two calls")
