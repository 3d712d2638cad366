"""The STT actor: keeps a transcript stream going, and feeds a new one what the last missed."""

import trio
from attrs import evolve

from .audio.stt_replay import STTReplayBuffer
from .core.channels import CallbackChannel
from .core.mailbox import Inbox, Outbox
from .core.streams import Stream, follow_stages
from .messages.agents import Stages
from .messages.audio import AudioFrame, SpeechStarted
from .messages.commands import SupervisorInput
from .messages.events import MetricsCollected
from .messages.metrics import STTMetrics
from .messages.transcripts import Transcript, Word
from .ports import STT, STTInput
from .text.timing import time_words
from .text.words import bare, split_words

_REST_WITHOUT_VAD = 5.0


class _Audio(trio.abc.ReceiveChannel[STTInput]):
    """Buffered audio, then live. It runs in the provider's task, which saves a task switch."""

    def __init__(
        self,
        live: trio.MemoryReceiveChannel[STTInput],
        buffer: STTReplayBuffer,
        stream: Stream[STT],
    ) -> None:
        self._live, self._buffer, self._stream = live, buffer, stream
        self._replay = buffer.replay()
        self.seconds = 0.0

    async def receive(self) -> STTInput:
        if self._replay:
            await trio.lowlevel.checkpoint()
            item = self._replay.popleft()
        else:
            if self._buffer.is_quiet:
                self._stream.is_quiet()
            item = await self._live.receive()
            self._buffer.add(item, trio.current_time())
        if isinstance(item, AudioFrame):
            self.seconds += item.duration
        return item

    async def aclose(self) -> None:
        await trio.lowlevel.checkpoint()


def with_matching_words(transcript: Transcript) -> Transcript:
    """A user's actor that redacts or corrects `text` must not be undone by stale `words`."""
    words = transcript.words
    if not words or bare("".join(word.text for word in words)) == bare(transcript.text):
        return transcript
    first = words[0].start
    retimed = time_words(split_words(transcript.text), words, words[-1].end)
    return evolve(
        transcript,
        words=tuple(Word(w.text, max(w.start, first), max(w.end, first)) for w in retimed),
    )


async def stt(
    inbox: Inbox,
    live: trio.MemoryReceiveChannel[STTInput],
    out: trio.abc.SendChannel[Transcript],
    reports: Outbox[SupervisorInput],
) -> None:
    buffer = STTReplayBuffer()

    async def transcribe(stages: Stages, stream: Stream[STT], provider: STT) -> None:
        audio = _Audio(live, buffer, stream)

        def report_usage() -> None:
            reports.post(MetricsCollected(STTMetrics(provider.label, audio.seconds)))
            audio.seconds = 0.0

        async def take(transcript: Transcript) -> None:
            buffer.note(transcript)
            if transcript.is_final:
                stream.produced()
                report_usage()
            await out.send(transcript)

        try:
            await provider.transcribe(audio, CallbackChannel(take), stages.language)
        finally:
            # A vendor bills for audio that got no final, too.
            if audio.seconds:
                report_usage()

    async def wait_for_speech(*, has_vad: bool) -> None:
        with trio.move_on_after(float("inf") if has_vad else _REST_WITHOUT_VAD):
            async for item in live:
                buffer.add(item, trio.current_time())
                if isinstance(item, SpeechStarted):
                    return

    async def run(stages: Stages) -> None:
        buffer.has_vad = bool(stages.vad)
        stream = Stream("stt", stages.stt, reports)
        while stages.stt:
            await stream.keep_up(lambda provider: transcribe(stages, stream, provider))
            # Like a failed LLM, it gets its next chance with the user's next words.
            await wait_for_speech(has_vad=bool(stages.vad))
        async for _ in live:
            pass

    await follow_stages(inbox, lambda stages: (stages.stt, stages.language), run)
