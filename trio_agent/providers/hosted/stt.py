"""Streaming recognition over one socket. A vendor supplies an address, commands and a reader."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import trio
from attrs import evolve, frozen
from trio.abc import ReceiveChannel, SendChannel

from ...actors.core.channels import open_service_nursery
from ...actors.errors import ConfigError, ProviderError
from ...actors.messages.audio import LISTENING_RATE, AudioFrame, Flush, InputEnabled, SpeechEnded
from ...actors.messages.transcripts import Transcript, Word
from ...actors.ports import STT, STTInput
from .account import Account
from .audio import StreamClock, to_pcm
from .connection import Connection, Message, Outgoing, SocketProtocol, open_connection, reading
from .provider import HostedProvider, primary
from .transcript_filter import TranscriptFilter

_BYTES_PER_SECOND = 2 * LISTENING_RATE
_AUDIBLE = 300
"""The peak of a frame that is more than line noise."""
_SOUND_OWED_AN_ANSWER = 0.5
_SPEECH_OWED_AN_ANSWER = 3.0
"""Longer, because a service that reports only words may rightly ignore what a VAD heard."""


@frozen
class STTCommands:
    """How to drive a vendor's stream."""

    close: Outgoing
    flush: Outgoing | None
    """None if there is no such command: the stream is then closed, and a new one opened."""
    shortest_chunk: float = 0.0
    silence: tuple[float, float] | None = None
    """After this long with no audio, send that much silence."""
    longest_chunk: float = 0.5
    audio: Callable[[bytes], Outgoing] = bytes
    """The message for a chunk of 16-bit PCM at 16 kHz. By default it is sent as it is."""
    shortest_flush: float = 0.0
    """Silence is added so that a flush has at least this much audio since the last."""
    flush_after_speech: bool = False
    """Flush whenever the session's VAD says that speech has ended."""
    answers_any_sound: bool = False
    """The service sends results for sound without words too, so its silence is soon a fault."""


class TranscriptReader(ABC):
    """Maps one connection's messages to transcripts, with times in seconds of its audio."""

    finished = False
    """The service has answered `STTCommands.close`."""

    @abstractmethod
    def read(self, message: Message) -> Iterator[Transcript]: ...

    def wants_flush(self, speaking: bool) -> bool:
        """For a service that holds words back until it is asked."""
        return False

    def flushed(self, position: float) -> None:  # noqa: B027
        """A flush was sent after this many seconds of audio."""


def spanning(transcript: Transcript, words: Sequence[Word]) -> Transcript:
    """The transcript with these words, and their times for its own."""
    if not words:
        return transcript
    return evolve(transcript, words=tuple(words), start=words[0].start, end=words[-1].end)


def mean_confidence(words: Iterable[Message]) -> float | None:
    scores = [word["confidence"] for word in words if word.get("confidence") is not None]
    return sum(scores) / len(scores) if scores else None


class StreamingSTT(HostedProvider, STT):
    """Keeps the service's times on the session's clock, and fails when its stream stalls."""

    protocol = SocketProtocol()
    commands: STTCommands
    _for_other_languages: str | None = None

    @abstractmethod
    def url(self, language: str | None) -> str: ...

    @abstractmethod
    def reader(self) -> TranscriptReader: ...

    def begin(self, connection: Connection, language: str | None) -> None:
        """Send what must come before the audio on each connection."""

    def english_only(self, instead: str) -> None:
        self._for_other_languages = instead
        if complaint := self._cannot_hear(self.language):
            raise ConfigError(complaint)

    def _cannot_hear(self, language: str | None) -> str | None:
        if self._for_other_languages is None or primary(language) in (None, "en"):
            return None
        return f"{self.model} knows only English, not {language!r}; use {self._for_other_languages}"

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        language = language or self.language
        if complaint := self._cannot_hear(language):
            raise self.account.error(complaint, retryable=False)
        url, transcript_filter = self.url(language), TranscriptFilter(language)
        while True:
            async with open_connection(
                self.account, url, self.protocol, self.liveness
            ) as connection:
                self.begin(connection, language)
                stream = _Transcription(
                    connection, self.account, self.commands, self.reader(), transcript_filter
                )
                await stream.run(audio, transcripts, self.liveness)
            if stream.audio_ended:
                return


class _AudioSender:
    """Sends audio in pieces that the service accepts, and notes when each was heard."""

    def __init__(self, connection: Connection, commands: STTCommands) -> None:
        self.clock = StreamClock()
        self._connection = connection
        self._shortest = 2 * math.ceil(commands.shortest_chunk * LISTENING_RATE)
        self._longest = 2 * round(commands.longest_chunk * LISTENING_RATE)
        self._commands = commands
        self._held, self._flushed_at = b"", 0.0
        self._last_audio = trio.current_time()

    def add(self, frame: AudioFrame) -> None:
        self.clock.add(frame)
        self._send(to_pcm(frame))

    def send_command(self, command: Outgoing) -> None:
        """A flush or a close, after all the audio that is held."""
        missing = self._flushed_at + self._commands.shortest_flush - self.clock.sent
        if self._commands.shortest_flush and missing > 0:
            self._pad(2 * math.ceil(missing * LISTENING_RATE))
        if self._held:
            self._pad(self._shortest - len(self._held))
        self._connection.send(command)
        self._flushed_at = self.clock.sent

    async def fill_gaps(self, after: float, duration: float) -> None:
        while True:
            last = self._last_audio
            await trio.sleep_until(last + after)
            if self._last_audio == last:
                self._pad(2 * round(duration * LISTENING_RATE))

    def _pad(self, size: int) -> None:
        self.clock.add_silence(size / _BYTES_PER_SECOND)
        self._send(bytes(size))

    def _send(self, pcm: bytes) -> None:
        self._last_audio = trio.current_time()
        pcm = self._held + pcm
        # An empty message can end the stream.
        while len(pcm) >= max(1, self._shortest):
            self._connection.send(self._commands.audio(pcm[: self._longest]))
            pcm = pcm[self._longest :]
        self._held = pcm


class _StallDetector:
    """A stream can answer pings and nothing else. It is noticed as audio goes up, with no timer."""

    def __init__(self, connection: Connection, commands: STTCommands) -> None:
        self.owed_since = math.inf
        self._connection, self._any_sound = connection, commands.answers_any_sound
        self._last_message, self._unanswered = connection.last_message, 0.0

    def add(self, frame: AudioFrame, speaking: bool) -> None:
        self._note_answers()
        if self._any_sound:
            counts, enough = int(np.max(frame.samples, initial=0)) > _AUDIBLE, _SOUND_OWED_AN_ANSWER
        else:
            counts, enough = speaking, _SPEECH_OWED_AN_ANSWER
        self._unanswered += frame.duration if counts else 0.0
        if self._unanswered >= enough:
            self.owed_since = min(self.owed_since, trio.current_time())

    def has_stalled(self, timeout: float) -> bool:
        self._note_answers()
        return self.owed_since + timeout <= trio.current_time()

    def _note_answers(self) -> None:
        if self._last_message != self._connection.last_message:
            self._last_message = self._connection.last_message
            self._unanswered, self.owed_since = 0.0, math.inf


class _Transcription:
    """One connection's audio going up and transcripts coming down."""

    def __init__(
        self,
        connection: Connection,
        account: Account,
        commands: STTCommands,
        reader: TranscriptReader,
        transcript_filter: TranscriptFilter,
    ) -> None:
        self.audio_ended = False
        self._connection, self._account, self._commands = connection, account, commands
        self._reader, self._filter = reader, transcript_filter
        self._sender = _AudioSender(connection, commands)
        self._stall = _StallDetector(connection, commands)
        self._closing = trio.CancelScope()

    async def run(
        self, audio: ReceiveChannel[STTInput], transcripts: SendChannel[Transcript], timeout: float
    ) -> None:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._feed, audio, timeout)
            while (message := await self._next(timeout)) is not None:
                with reading(self._account):
                    heard = [self._retime(each) for each in self._reader.read(message)]
                self._flush_if_wanted()
                for each in heard:
                    if (passed := self._filter.filter(each)) is not None:
                        await transcripts.send(passed)
        self._check_stall(timeout)
        if (leftover := self._filter.settle()) is not None:
            await transcripts.send(leftover)

    async def _next(self, timeout: float) -> Message | None:
        """None once a stream that was asked to close has done so, or has gone quiet."""
        asked = self._closing.deadline < math.inf
        if asked and self._reader.finished:
            return None
        self._closing = trio.CancelScope()
        self._closing.deadline = trio.current_time() + timeout if asked else math.inf
        try:
            with self._closing:
                return await self._connection.receive()
        except ProviderError:
            if self._closing.deadline == math.inf or not self._connection.closed_normally:
                raise
        return None

    async def _feed(self, audio: ReceiveChannel[STTInput], timeout: float) -> None:
        async with open_service_nursery() as nursery:
            if self._commands.silence is not None:
                nursery.start_soon(self._sender.fill_gaps, *self._commands.silence)
            self.audio_ended = await self._forward(audio, timeout)
        self._sender.send_command(self._commands.close)
        if self._commands.close == self._commands.flush:
            self._reader.flushed(self._sender.clock.sent)
        self._closing.deadline = trio.current_time() + timeout

    async def _forward(self, audio: ReceiveChannel[STTInput], timeout: float) -> bool:
        unflushed = False
        async for item in audio:
            if isinstance(item, AudioFrame):
                self._sender.add(item)
                self._stall.add(item, self._filter.speaking)
                self._check_stall(timeout)
                unflushed = True
            elif not isinstance(item, Flush | InputEnabled):
                self._filter.hear(item)
                if (
                    isinstance(item, SpeechEnded)
                    and self._commands.flush_after_speech
                    and unflushed
                ):
                    self._flush()
                    unflushed = False
                self._flush_if_wanted()
            elif unflushed and item != InputEnabled(True):
                self._filter.end_sound()
                if self._commands.flush is None:
                    return False
                self._flush()
                unflushed = False
        return True

    def _check_stall(self, timeout: float) -> None:
        if self._stall.has_stalled(timeout):
            raise self._account.error(f"speech was sent, and no result came for {timeout:g} s")

    def _flush_if_wanted(self) -> None:
        if self._reader.wants_flush(self._filter.speaking):
            self._flush()

    def _flush(self) -> None:
        if self._commands.flush is not None and self._closing.deadline == math.inf:
            self._sender.send_command(self._commands.flush)
            self._reader.flushed(self._sender.clock.sent)

    def _retime(self, heard: Transcript) -> Transcript:
        def span(start: float, end: float) -> tuple[float, float]:
            return min(clock.start(start), clock.end(end)), clock.end(end)

        clock = self._sender.clock
        heard = evolve(heard, text=heard.text.strip())
        if heard.end is None:
            return heard
        start, end = span(heard.end if heard.start is None else heard.start, heard.end)
        words = tuple(Word(word.text, *span(word.start, word.end)) for word in heard.words)
        return evolve(heard, start=start, end=end, words=words)
