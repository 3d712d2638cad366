"""Synthesis in contexts on one warm socket. A vendor supplies an address and a `TTSContext`."""

import copy
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import Self

import trio
from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from ...actors.core.channels import open_service_nursery
from ...actors.core.runtime import CallContext
from ...actors.errors import ConfigError, ProviderError
from ...actors.messages.audio import AudioFrame
from ...actors.messages.transcripts import Word
from ...actors.ports import TTS, SynthesisBegan, TTSChunk
from ...actors.text.timing import spread_words, time_words
from ...actors.text.words import has_words, split_words, word_ends
from .audio import PCMDecoder
from .catalog import warn_if_ending
from .connection import Connection, Message, MessageQueue, Outgoing, SocketProtocol, reading
from .provider import HostedProvider, Rule, primary
from .warm import WarmConnection, keep_warm

logger = logging.getLogger("trio_agent")

VOICE_RULES: Mapping[str, Rule] = {"voice": str, "voices": dict}

_MOST_RESUMES = 2
_JOIN_WITHIN = 0.5
"""Text that comes within this time of the last shares its context, and so its intonation.

Services let an idle context lapse, some after one second, so a later sentence gets a new one.
"""


class TTSContext(ABC):
    """The messages of one context: text that is spoken with one intonation."""

    def __init__(self, sample_rate: int) -> None:
        self.id = secrets.token_hex(8)
        self.audio = PCMDecoder(sample_rate)
        self.finishing = False
        """`finish` has been called."""

    @abstractmethod
    def say(self, text: str) -> Iterable[Outgoing]:
        """`text` is a sentence or a clause, with a space after it."""

    @abstractmethod
    def finish(self) -> Iterable[Outgoing]: ...

    def cancel(self) -> Iterable[Outgoing] | None:
        """None if the service cannot be told to stop. The socket is then replaced."""
        return None

    def follow_up(self) -> Iterable[Outgoing]:
        """What to send now that another message has been read."""
        return ()

    @abstractmethod
    def is_last(self, message: Message) -> bool:
        """With this message the service lets go of the context, finished or cancelled."""

    @abstractmethod
    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        """Word times count from the start of this context's audio."""


class ContextTTS(HostedProvider, TTS):
    """Keeps a socket warm for each call, and goes on from the next word if it drops."""

    protocol = SocketProtocol()
    default_voice = ""
    most_contexts = 1000
    """That the service may hold on one socket, cancelled ones included. Without ids, always 1."""
    waits_for_finish = False
    """The service may hold text back until its context is finished."""
    _warm: WarmConnection | None = None

    @abstractmethod
    def url(self, language: str | None) -> str: ...

    @abstractmethod
    def context(self, language: str | None) -> TTSContext: ...

    def configure(self) -> None:
        self.sample_rate: int = self.settings.pop("sample_rate", 24000)
        self.voice: str = self.settings.pop("voice", self.default_voice)
        voices = self.settings.pop("voices", {})
        if not all(isinstance(each, str) and each for pair in voices.items() for each in pair):
            raise ConfigError(f"{self.service.name}: voices must map languages to voice ids")
        self._voices: dict[str, str] = {tag.lower(): voice for tag, voice in voices.items()}

    def _warn_of_endings(self) -> None:
        super()._warn_of_endings()
        for voice in {self.voice, *self._voices.values()}:
            warn_if_ending(self.service.name.lower(), voice)

    def voice_for(self, language: str | None) -> str:
        exact = self._voices.get((language or "").lower())
        return exact or self._voices.get(primary(language) or "", self.voice)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        url = self.url(self.language)
        async with keep_warm(self.account, url, self.protocol, self.liveness) as warm:
            mine = copy.copy(self)
            mine._warm = warm
            yield mine

    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        language = language or self.language
        segment, output, resumes = _SegmentText(text), _SegmentAudio(chunks), 0
        while (first := await segment.next()) is not None:
            await chunks.send(SynthesisBegan())
            connection, context = await self._connect(language), self.context(language)
            # The first words must not wait for more text to join them.
            segment.join_within = (
                0 if self.waits_for_finish and not output.duration else _JOIN_WITHIN
            )
            try:
                async with self._speaking(connection, context, first, segment) as inbox:
                    await self._relay(inbox, connection, context, output)
                await output.estimate_words(" ".join(segment.said))
            except ProviderError as error:
                # The engine repeats a segment only while none of it has been heard.
                if not (error.retryable and output.duration) or resumes == _MOST_RESUMES:
                    raise
                resumes += 1
                logger.info("%s; going on from the next word", error)
                segment.put_back(output.unspoken(" ".join(segment.said)))
            output.end_context()

    async def _relay(
        self,
        inbox: MessageQueue,
        connection: Connection,
        context: TTSContext,
        output: "_SegmentAudio",
    ) -> None:
        last = False
        while not last:
            message = await inbox.receive()
            last = context.is_last(message)
            with reading(self.account):
                found = [chunk for chunk in context.read(message) if chunk is not None]
            connection.send_all(context.follow_up())
            await output.add(found, last=last)
        if not context.audio.duration:
            raise self.account.error("the text came back with no audio")

    async def _connect(self, language: str | None) -> Connection:
        connection = await self._opened(self._warm).get(self.url(language))
        if len(connection.unfinished) < (self.most_contexts if self.protocol.context else 1):
            return connection
        connection.retire()
        return await self._connect(language)

    @asynccontextmanager
    async def _speaking(
        self, connection: Connection, context: TTSContext, first: str, segment: "_SegmentText"
    ) -> AsyncIterator[MessageQueue]:
        """Send text while the block reads the answer, and cancel the context if it is cut short."""
        began = trio.current_time()
        with connection.listen(context.id, context.is_last) as inbox:
            segment.said = [first]
            connection.send_all(context.say(f"{first} "))
            try:
                async with open_service_nursery() as nursery:
                    nursery.start_soon(segment.continue_in, connection, context)
                    yield inbox
            finally:
                if context.id in connection.unfinished:
                    self._cancel(connection, context, began)

    def _cancel(self, connection: Connection, context: TTSContext, began: float) -> None:
        messages = context.cancel()
        connection.send_all(messages or ())
        if messages is None and connection.usable:
            self._opened(self._warm).replace(connection)
        # A service can answer pings and nothing else. A retry must not go there.
        elif connection.last_message <= began < trio.current_time() - self.liveness:
            connection.retire()


class _SegmentAudio:
    """Lays contexts end to end. A word is passed on once most of its audio has been."""

    def __init__(self, chunks: SendChannel[TTSChunk]) -> None:
        self.duration = 0.0
        self._chunks = chunks
        self._offset = 0.0
        self._words: list[Word] = []
        self._passed = 0

    async def add(self, found: Iterable[AudioFrame | Word], *, last: bool) -> None:
        offset = self._offset
        for chunk in found:
            if isinstance(chunk, Word):
                self._words.append(chunk)
            else:
                await self._chunks.send(evolve(chunk, start=self.duration))
                self.duration += chunk.duration
        for word in self._words[self._passed :]:
            if not (last or self._was_spoken(word)):
                break
            await self._chunks.send(Word(word.text, word.start + offset, word.end + offset))
            self._passed += 1

    async def estimate_words(self, text: str) -> None:
        """For a finished context whose service gave no times."""
        if not self._words:
            await self.add(spread_words(text, 0.0, self.duration - self._offset), last=True)

    def unspoken(self, text: str) -> str:
        """What is left of a context's text, by the service's word times and then by estimate."""
        timed, known = time_words(split_words(text), self._words, None), len(self._words)
        spoken = sum(map(self._was_spoken, timed[:known]))
        # Where the time is a guess, a word said twice is better than one left out.
        spoken += sum(self._offset + word.end <= self.duration for word in timed[known:])
        return text[[0, *word_ends(text)][spoken] :]

    def end_context(self) -> None:
        self._offset, self._words, self._passed = self.duration, [], 0

    def _was_spoken(self, word: Word) -> bool:
        return self._offset + (word.start + word.end) / 2 <= self.duration


class _SegmentText:
    """A segment's text, handed to one context after another."""

    def __init__(self, text: ReceiveChannel[str]) -> None:
        self.said: list[str] = []
        """In the present context."""
        self.join_within = _JOIN_WITHIN
        self._text = text
        self._returned = ""

    def put_back(self, text: str) -> None:
        self._returned = f"{text} {self._returned}"

    async def next(self) -> str | None:
        piece: str | None
        piece, self._returned = self._returned, ""
        while piece is not None and not has_words(piece):
            piece = await anext(self._text, None)
        return piece and piece.strip()

    async def continue_in(self, connection: Connection, context: TTSContext) -> None:
        with trio.move_on_after(self.join_within) as window:
            while (piece := await self.next()) is not None:
                # A busy process can wake long after the deadline.
                if trio.current_time() > window.deadline or context.id not in connection.unfinished:
                    self.put_back(piece)
                    break
                self.said.append(piece)
                connection.send_all(context.say(f"{piece} "))
                window.relative_deadline = self.join_within
        if context.id in connection.unfinished:
            context.finishing = True
            connection.send_all(context.finish())
