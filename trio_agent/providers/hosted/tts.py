"""Synthesis in contexts on one warm socket. A vendor supplies an address and a `Context`."""

import copy
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import ClassVar, Self

import trio
from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from ...actors.channels import open_service_nursery
from ...actors.errors import ConfigError, TrioAgentError
from ...actors.messages.audio import AudioFrame
from ...actors.messages.transcripts import Word
from ...actors.ports import TTS, SynthesisBegan, TTSChunk
from ...actors.runtime import CallContext
from ...actors.text.words import has_words
from .audio import PCMDecoder
from .connection import Connection, Dialect, Message, Outgoing, reading
from .provider import HostedProvider, Rule, primary
from .warm import WarmConnection, keep_warm

VOICE_RULES: Mapping[str, Rule] = {"voice": str, "voices": dict}

_LINGER = 0.5
"""Text that comes within this time of the last shares its context, and so its intonation.

Services let an idle context lapse, some after one second, so a later sentence gets a new one.
"""


class Context(ABC):
    """The messages of one stretch of speech."""

    def __init__(self, sample_rate: int) -> None:
        self.id = secrets.token_hex(8)
        self.audio = PCMDecoder(sample_rate)
        self.finishing = False

    @abstractmethod
    def say(self, text: str) -> Iterable[Outgoing]: ...

    @abstractmethod
    def finish(self) -> Iterable[Outgoing]: ...

    @abstractmethod
    def cancel(self) -> Iterable[Outgoing]: ...

    @abstractmethod
    def read(self, message: Message) -> Iterator[AudioFrame | Word | None]:
        """Word times count from the start of this context's audio."""


class ContextTTS(HostedProvider, TTS):
    _dialect: ClassVar[Dialect]
    _default_voice: ClassVar[str]
    _most_contexts: ClassVar[int] = 1000
    """That the service may hold on one socket, cancelled ones included."""
    _warm: WarmConnection | None = None

    @abstractmethod
    def _url(self, language: str | None) -> str: ...

    @abstractmethod
    def _context(self, language: str | None) -> Context: ...

    def _configure(self) -> None:
        self._sample_rate: int = self._settings.pop("sample_rate", 24000)
        self.voice: str = self._settings.pop("voice", self._default_voice)
        voices = self._settings.pop("voices", {})
        if not all(isinstance(each, str) and each for pair in voices.items() for each in pair):
            raise ConfigError(f"{self._service.name}: voices must map languages to voice ids")
        self._voices: dict[str, str] = {tag.lower(): voice for tag, voice in voices.items()}

    def _voice_for(self, language: str | None) -> str:
        exact = self._voices.get((language or "").lower())
        return exact or self._voices.get(primary(language) or "", self.voice)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        url = self._url(self.language)
        async with keep_warm(self._account, url, self._dialect, self._liveness) as warm:
            mine = copy.copy(self)
            mine._warm = warm
            yield mine

    async def synthesize(
        self, text: ReceiveChannel[str], chunks: SendChannel[TTSChunk], language: str | None
    ) -> None:
        language = language or self.language
        script, offset = _Script(text), 0.0
        while (first := await script.next()) is not None:
            await chunks.send(SynthesisBegan())
            connection, context = await self._connect(language), self._context(language)
            with connection.listen(context.id) as inbox:
                async with self._speaking(connection, context, first, script):
                    last = False
                    while not last:
                        message = await inbox.receive()
                        last = self._dialect.is_last(message)
                        for chunk in self._read(context, message, offset):
                            await chunks.send(chunk)
            if not context.audio.duration:
                raise self._account.error("the text came back with no audio")
            offset += context.audio.duration

    async def _connect(self, language: str | None) -> Connection:
        if self._warm is None:
            raise TrioAgentError(f"use the provider that {type(self).__name__}.open() yields")
        connection = await self._warm.get(self._url(language))
        if len(connection.unfinished) < self._most_contexts:
            return connection
        connection.retire()
        return await self._connect(language)

    @asynccontextmanager
    async def _speaking(
        self, connection: Connection, context: Context, first: str, script: "_Script"
    ) -> AsyncIterator[None]:
        """Send text while the block reads the answer, and cancel the context if it is cut short."""
        began = trio.current_time()
        _send(connection, context.say(f"{first} "))
        try:
            async with open_service_nursery() as nursery:
                nursery.start_soon(script.continue_in, connection, context)
                yield
        finally:
            if context.id in connection.unfinished:
                _send(connection, context.cancel())
                # A service can answer pings and nothing else. A retry must not go there again.
                if connection.last_message <= began < trio.current_time() - self._liveness:
                    connection.retire()

    def _read(self, context: Context, message: Message, offset: float) -> list[AudioFrame | Word]:
        with reading(self._account):
            return [
                evolve(chunk, start=chunk.start + offset, end=chunk.end + offset)
                if isinstance(chunk, Word)
                else evolve(chunk, start=chunk.start + offset)
                for chunk in context.read(message)
                if chunk is not None
            ]


class _Script:
    """A segment's text, handed to one context after another."""

    def __init__(self, text: ReceiveChannel[str]) -> None:
        self._text = text
        self._late: str | None = None

    async def next(self) -> str | None:
        late, self._late = self._late, None
        if late is not None:
            return late
        async for piece in self._text:
            if has_words(piece):
                return piece.strip()
        return None

    async def continue_in(self, connection: Connection, context: Context) -> None:
        with trio.move_on_after(_LINGER) as linger:
            while (piece := await self.next()) is not None:
                # A busy process can wake long after the deadline.
                if trio.current_time() > linger.deadline or context.id not in connection.unfinished:
                    self._late = piece
                    break
                _send(connection, context.say(f"{piece} "))
                linger.relative_deadline = _LINGER
        if context.id in connection.unfinished:
            context.finishing = True
            _send(connection, context.finish())


def _send(connection: Connection, messages: Iterable[Outgoing]) -> None:
    for message in messages:
        connection.send(message)
