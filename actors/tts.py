"""The TTS actor: one speech's audio, a segment at a time, at the transport's rate."""

from collections import deque
from functools import partial

import trio
from attrs import define, field, frozen

from .audio.resample import Resampler
from .core.attempts import Watchdog, run_request
from .core.channels import CallbackChannel, receive_eagerly, send_eagerly
from .core.mailbox import Outbox
from .errors import ProviderError
from .messages.audio import AudioFrame, Flush, Samples
from .messages.commands import SupervisorInput
from .messages.events import MetricsCollected
from .messages.metrics import TTSMetrics
from .messages.speech import (
    Milestone,
    ReplyPart,
    SegmentEnd,
    SegmentText,
    StartSpeech,
    TrackItem,
    Wake,
)
from .messages.transcripts import Word
from .ports import TTS, SynthesisBegan, TTSChunk
from .text.cleanup import SpeechCleaner
from .text.words import has_words

_WAKE = Wake()


@frozen
class Track:
    """One speech's channel to playout, and the inbox through which playout is woken to read it."""

    items: trio.MemorySendChannel[TrackItem]
    playout: Outbox[Wake]
    rate: int

    async def send(self, item: TrackItem, watchdog: Watchdog | None = None) -> None:
        try:
            self.items.send_nowait(item)
        except trio.WouldBlock:
            self.wake_playout()
            await (watchdog.send if watchdog else send_eagerly)(self.items, item)
        # Word times, and text that will be spoken, can wait for the audio that they describe.
        if not isinstance(item, Word) and (not isinstance(item, SegmentText) or item.silent):
            self.wake_playout()

    def wake_playout(self) -> None:
        # Playout reads the channel after whatever wakes it, so one message waiting is enough.
        if not self.playout.backlog:
            self.playout.post(_WAKE)

    ring = wake_playout

    async def wait_for_playout(self) -> None:
        """Returns once playout has sent what is due. It never waits, so this is brief."""
        handled = trio.Event()
        self.playout.post(Wake(handled))
        await handled.wait()

    async def send_audio(self, samples: Samples, watchdog: Watchdog | None = None) -> None:
        if len(samples):
            await self.send(AudioFrame(samples, self.rate), watchdog)


@define
class _Script:
    """One segment's sentences. They are kept, so that a retry can read them again."""

    _parts: trio.MemoryReceiveChannel[ReplyPart]
    _track: Track
    _cleaner: SpeechCleaner
    sentences: list[str] = field(factory=list)
    ended: bool = False
    is_last: bool = False
    _unsent: deque[str] = field(factory=deque)

    async def has_sentence(self, index: int) -> bool:
        while True:
            while self._unsent:
                await self._track.send(SegmentText(self._unsent[0]))
                self._unsent.popleft()
            if index < len(self.sentences) or self.ended:
                return index < len(self.sentences)
            try:
                part = await receive_eagerly(self._parts)
            except trio.EndOfChannel:
                part = None
            self.ended, self.is_last = not isinstance(part, str), part is None
            if isinstance(part, str):
                self._unsent.append(part)
                if has_words(spoken := self._cleaner.clean(part)):
                    self.sentences.append(spoken)


class _Reader(trio.abc.ReceiveChannel[str]):
    """One attempt's view of the script. Waiting for the LLM does not count against the TTS."""

    def __init__(self, script: _Script, watchdog: Watchdog) -> None:
        self._script, self._watchdog, self._index = script, watchdog, 0

    async def receive(self) -> str:
        await trio.lowlevel.checkpoint_if_cancelled()
        with self._watchdog.paused():
            if not await self._script.has_sentence(self._index):
                raise trio.EndOfChannel
        self._index += 1
        return self._script.sentences[self._index - 1]

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


async def tts(
    job: StartSpeech,
    parts: trio.MemoryReceiveChannel[ReplyPart],
    track: Track,
    reports: Outbox[SupervisorInput],
) -> None:
    if job.speaks_itself or not job.stages.tts:
        return await _pass_on(job, parts, track, reports)
    cleaner = SpeechCleaner()
    deadlines = (job.timeouts.tts_first_audio, job.timeouts.stream_idle)
    while True:
        script = _Script(parts, track, cleaner)
        if await script.has_sentence(0):
            attempt = partial(_attempt, job, script, track, reports)
            if not await run_request(
                "tts", job.stages.tts, attempt, deadlines, reports, job.speech_id
            ):
                return
        while await script.has_sentence(len(script.sentences)):
            pass
        await track.send(SegmentEnd())
        if script.is_last:
            return


async def _pass_on(
    job: StartSpeech,
    parts: trio.MemoryReceiveChannel[ReplyPart],
    track: Track,
    reports: Outbox[SupervisorInput],
) -> None:
    """For a model with its own voice, and for a graph with none."""
    resampler, is_first = Resampler(track.rate), True
    async for part in parts:
        if isinstance(part, AudioFrame):
            if is_first:
                reports.post(Milestone(job.speech_id, "first_audio"))
            is_first = False
            await track.send_audio(resampler.push(part))
        elif not isinstance(part, Flush):
            await track.send(SegmentText(part, silent=not job.speaks_itself))
    await track.send_audio(resampler.flush())
    await track.send(SegmentEnd())


@define
class _Synthesis:
    began: float
    announced: bool = False
    ttfb: float | None = None
    duration: float = 0.0
    early_words: list[Word] = field(factory=list)
    """Word times wait for the first audio, because until then the attempt may be repeated."""


async def _attempt(
    job: StartSpeech,
    script: _Script,
    track: Track,
    reports: Outbox[SupervisorInput],
    provider: TTS,
    watchdog: Watchdog,
) -> None:
    state, resampler = _Synthesis(trio.current_time()), Resampler(track.rate)

    async def take(chunk: TTSChunk) -> None:
        if isinstance(chunk, Word):
            state.early_words.append(chunk)
        elif isinstance(chunk, SynthesisBegan):
            if not state.announced and state.ttfb is None:
                state.announced, state.began = True, trio.current_time()
                reports.post(Milestone(job.speech_id, "synthesis_began"))
        elif len(chunk.samples):
            if is_first := state.ttfb is None:
                state.ttfb = trio.current_time() - state.began
                reports.post(Milestone(job.speech_id, "first_audio"))
            state.duration += chunk.duration
            watchdog.restart(produced=True)
            await track.send_audio(resampler.push(chunk), watchdog)
            if is_first:
                # A provider that has all the rest ready would otherwise delay the first audio.
                await track.wait_for_playout()
        while watchdog.produced and state.early_words:
            await track.send(state.early_words.pop(0), watchdog)

    reader, chunks = _Reader(script, watchdog), CallbackChannel(take)
    cancelled = True
    try:
        await watchdog.run(partial(provider.synthesize, reader, chunks, job.stages.language))
        cancelled = False
    finally:
        if state.ttfb is not None:
            characters = sum(map(len, script.sentences))
            metrics = TTSMetrics(
                job.speech_id, provider.label, state.ttfb, state.duration, characters, cancelled
            )
            reports.post(MetricsCollected(metrics))
    if state.ttfb is None and not job.stages.tts_may_be_silent:
        raise ProviderError("it gave no audio")
    await track.send_audio(resampler.flush())
