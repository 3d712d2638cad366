"""Typed lines as the caller."""

import codecs
import io
import os
import sys
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Self

import trio

from trio_agent.actors.core.clock import real_time, run_blocking
from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.caller import CallerInput, EndOfInput, TypedText
from trio_agent.actors.ports import Transport

_LONGEST_LINE = 100_000


class TextLines(Transport):
    """Each line is a turn, and the call ends once the last is answered. Blank lines are skipped.

    `lines` is an iterable that does not block, or an async one; without it, standard input is
    read. Each line waits for the answer to the one before, except at a terminal, where typing
    interrupts the agent.
    """

    def __init__(self, lines: Iterable[str] | AsyncIterable[str] | None = None) -> None:
        self._waits = True
        self._count = 0
        self._ended = self._too_long = False
        if lines is None:
            lines, self._waits = _standard_input()
        elif isinstance(lines, str):
            lines = lines.splitlines()
        self._lines = aiter(lines) if isinstance(lines, AsyncIterable) else iter(lines)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._ended = False  # A later call on the same lines must learn of their end too.
        yield self

    async def receive(self) -> CallerInput:
        if self._ended:
            await trio.sleep_forever()
        if self._too_long:
            raise ConfigError(
                f"line {self._count} is longer than the limit of {_LONGEST_LINE:,} characters"
            )
        while (line := await self._next_line()) is not None:
            self._count += 1
            if len(line) > _LONGEST_LINE:
                # The error ends the call, so first let the line before it be answered.
                self._too_long = True
                return TypedText("", when_idle=True)
            if text := line.removeprefix("\ufeff").strip():
                return TypedText(text, when_idle=self._waits)
        self._ended = True
        return EndOfInput()

    async def _next_line(self) -> str | None:
        await trio.lowlevel.checkpoint()
        if isinstance(self._lines, AsyncIterable):
            return await anext(self._lines, None)
        return next(self._lines, None)


def _standard_input() -> tuple[Iterable[str] | AsyncIterable[str], bool]:
    """Its lines, and whether each should wait for an answer."""
    if sys.stdin is None:
        return (), True
    try:
        descriptor = sys.stdin.fileno()
    except io.UnsupportedOperation:
        return sys.stdin, True
    at_terminal = os.isatty(descriptor)
    encoding = (os.device_encoding(descriptor) if sys.platform == "win32" else None) or "utf-8"
    return _LineReader(descriptor, encoding), not at_terminal


class _LineReader:
    """Reads a descriptor directly: a thread blocked in `sys.stdin` would hold its lock at exit."""

    def __init__(self, descriptor: int, encoding: str) -> None:
        self._descriptor = descriptor
        self._encoding = encoding
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._lines: deque[str] = deque()
        self._partial = ""
        self._ended = False

    def __aiter__(self) -> "_LineReader":
        return self

    async def __anext__(self) -> str:
        while not self._lines:
            if self._ended:
                raise StopAsyncIteration
            self._take(await self._read())
        return self._lines.popleft()

    def _take(self, data: bytes) -> None:
        if self._decoder is None:
            # Windows PowerShell saves text as UTF-16.
            is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            decoder = codecs.getincrementaldecoder("utf-16" if is_wide else self._encoding)
            self._decoder = io.IncrementalNewlineDecoder(decoder("replace"), translate=True)
        text = self._partial + self._decoder.decode(data, final=not data)
        *lines, self._partial = text.split("\n")
        self._lines.extend(lines)
        if not data or len(self._partial) > _LONGEST_LINE:
            self._lines.append(self._partial)
            self._ended = True

    async def _read(self) -> bytes:
        if sys.platform != "win32":
            # A file cannot be waited for, and need not be.
            with real_time(), suppress(OSError):
                await trio.lowlevel.wait_readable(self._descriptor)
        try:
            return await run_blocking(lambda: os.read(self._descriptor, 65536))
        except OSError as error:
            raise ConfigError(f"standard input cannot be read: {error.strerror}") from None
