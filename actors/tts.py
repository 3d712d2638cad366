"""The TTS actor: one speech's audio, a segment at a time, at the transport's rate."""

from collections import deque
from collections.abc import AsyncIterable
from functools import partial

import trio
from attrs import define, field, frozen

from .audio.resample import Resampler
from .audio.samples import playable
from .core.attempts import Watchdog, as_fault, run_request
from .core.channels import CallbackChannel, for_each, receive_eagerly, send_eagerly
from .core.mailbox import Outbox
from .errors import ProviderError
from .messages.audio import AudioFrame, Samples
from .messages.commands import SupervisorInput
from .messages.events import MetricsCollected
from .messages.metrics import TTSMetrics
from .messages.speech import (
    Milestone,
    ReplyPart,
    SegmentEnd,
    SegmentText,
    StageFailed,
    StartSpeech,
    TrackItem,
    Wake,
)
from .messages.transcripts import Word
from .ports import TTS, SynthesisBegan, TTSChunk
from .text.voice_text import VoiceText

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
    text: VoiceText
    sentences: list[str] = field(factory=list)
    ended: bool = False
    is_last: bool = False
    _unsent: deque[SegmentText] = field(factory=deque)

    async def has_sentence(self, index: int) -> bool:
        while True:
            while self._unsent:
                await self._track.send(self._unsent[0])
                self._unsent.popleft()
            if index < len(self.sentences) or self.ended:
                return index < len(self.sentences)
            try:
                part = await receive_eagerly(self._parts)
            except trio.EndOfChannel:
                part = None
            self.ended, self.is_last = not isinstance(part, str), part is None
            if isinstance(part, str):
                piece = self.text.prepare(part)
                self._unsent.append(SegmentText(piece.written, rewrites=piece.rewrites))
                if piece.spoken:
                    self.sentences.append(piece.spoken)


class _Reader(trio.abc.ReceiveChannel[str]):
    """One attempt's view of the script. Waiting for the LLM does not count against the TTS."""

    def __init__(self, script: _Script, voice: TTS, watchdog: Watchdog) -> None:
        self._script, self._voice, self._watchdog = script, voice, watchdog
        self._index = self.characters = 0

    async def receive(self) -> str:
        await trio.lowlevel.checkpoint_if_cancelled()
        with self._watchdog.paused():
            if not await self._script.has_sentence(self._index):
                raise trio.EndOfChannel
        sentence = self._script.text.for_voice(
            self._script.sentences[self._index],
            takes_ssml=self._voice.takes_ssml,
            takes_bracket_tags=self._voice.takes_bracket_tags,
        )
        self._index += 1
        self.characters += len(sentence)
        return sentence

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


async def tts(
    job: StartSpeech,
    parts: trio.MemoryReceiveChannel[ReplyPart],
    track: Track,
    reports: Outbox[SupervisorInput],
) -> None:
    if job.recording is not None:
        return await _play_recording(job, job.recording, parts, track, reports)
    if job.speaks_itself or not job.stages.tts:
        return await _pass_on(job, parts, track, reports)
    text = _voice_text(job, has_voice=True)
    deadlines = (job.timeouts.tts_first_audio, job.timeouts.stream_idle)
    while True:
        script = _Script(parts, track, text)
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


def _voice_text(job: StartSpeech, *, has_voice: bool) -> VoiceText:
    stages, options = job.stages, job.tts_text
    normalizes = options.normalize and not all(voice.normalizes_text for voice in stages.tts)
    return VoiceText(
        stages.language,
        stages.pronunciations,
        options.filter,
        normalizes,
        has_voice,
    )


async def _play_recording(
    job: StartSpeech,
    recording: AsyncIterable[AudioFrame],
    parts: trio.MemoryReceiveChannel[ReplyPart],
    track: Track,
    reports: Outbox[SupervisorInput],
) -> None:
    """The text comes first, because playout spreads its words over the whole recording."""
    text, resampler = _voice_text(job, has_voice=False), Resampler(track.rate)
    async for part in parts:
        if isinstance(part, str):
            await track.send(SegmentText(text.prepare(part).written))
    watchdog = Watchdog(job.timeouts.tts_first_audio, job.timeouts.stream_idle)

    async def play(frame: AudioFrame) -> None:
        if len((frame := playable(frame)).samples):
            if not watchdog.produced:
                reports.post(Milestone(job.speech_id, "first_audio"))
            watchdog.restart(produced=True)
            await track.send_audio(resampler.push(frame), watchdog)
        await trio.lowlevel.checkpoint()

    try:
        await watchdog.run(partial(for_each, recording, play))
        if not watchdog.produced:
            raise ProviderError("the recording has no audio")
    except Exception as error:
        fault = as_fault(error, retry_crashes=False)
        return reports.post(StageFailed("say", str(fault), True, None, job.speech_id))
    await track.send_audio(resampler.flush())
    await track.send(SegmentEnd())


async def _pass_on(
    job: StartSpeech,
    parts: trio.MemoryReceiveChannel[ReplyPart],
    track: Track,
    reports: Outbox[SupervisorInput],
) -> None:
    """For a model with its own voice, and for a graph with none."""
    resampler, is_first = Resampler(track.rate), True
    text = _voice_text(job, has_voice=False)
    async for part in parts:
        if isinstance(part, AudioFrame):
            if is_first:
                reports.post(Milestone(job.speech_id, "first_audio"))
            is_first = False
            await track.send_audio(resampler.push(playable(part)))
        elif isinstance(part, str):
            written = part if job.speaks_itself else text.prepare(part).written
            await track.send(SegmentText(written, silent=not job.speaks_itself))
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
        elif len((chunk := playable(chunk)).samples):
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

    reader, chunks = _Reader(script, provider, watchdog), CallbackChannel(take)
    cancelled = True
    try:
        await watchdog.run(partial(provider.synthesize, reader, chunks, job.stages.language))
        cancelled = False
    finally:
        # A vendor charges for the text that it was sent, whether or not any audio came.
        if reader.characters or state.ttfb is not None:
            ttfb = trio.current_time() - state.began if state.ttfb is None else state.ttfb
            metrics = TTSMetrics(
                job.speech_id, provider.label, ttfb, state.duration, reader.characters, cancelled
            )
            reports.post(MetricsCollected(metrics))
    if state.ttfb is None and not job.stages.tts_may_be_silent:
        raise ProviderError("it gave no audio")
    await track.send_audio(resampler.flush())
