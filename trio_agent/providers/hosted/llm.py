"""An LLM that streams server-sent events. A vendor supplies a request and a `ReplyReader`."""

import json
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, suppress
from enum import Enum
from typing import Any

import httpx
import trio
from attrs import evolve
from trio.abc import SendChannel

from ...actors.errors import ContextOverflowError, ProviderError
from ...actors.messages.chat import (
    ChatMessage,
    FunctionCall,
    LLMChunk,
    LLMRequest,
    ProviderData,
    Usage,
)
from ...actors.ports import LLM
from .account import Account
from .connection import Message, reading
from .errors import ServiceError
from .history import answer_in
from .http import LONGEST_MESSAGE, HTTPProvider, ResponseBody

logger = logging.getLogger("trio_agent")

_LINE_END = re.compile(rb"[\r\n]")
_LAST_BYTES = 0.1
"""Seconds to wait for the end of a finished stream, so that its connection can be kept."""
_USAGE_WAIT = 0.01


class FinishReason(Enum):
    COMPLETE = "complete"
    TOKEN_LIMIT = "the answer reached its token limit"
    BLOCKED = "a content filter stopped the answer"
    CONTEXT_FULL = "the answer outgrew the model's context window"
    FAILED = "the server gave up on the answer"


class ReplyReader(ABC):
    """Reads one reply's events. Text is passed on at once, and the rest is kept for the end."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.finish_reason: FinishReason | None = None
        self.finish_detail = ""
        """The vendor's own word for it."""
        self.began = False
        self.closed = False
        """No more events will come."""
        self.usage: Usage | None = None

    @abstractmethod
    def read(self, event: Message) -> Iterable[str]:
        """The event's text. "" is a sign of life, such as reasoning or a part of a call."""

    @abstractmethod
    def rest(self) -> Iterable[str | FunctionCall | ProviderData]:
        """What was held back until the end."""


class StreamingLLM(HTTPProvider, LLM):
    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def payload(self, request: LLMRequest) -> Message: ...

    @abstractmethod
    def reader(self) -> ReplyReader: ...

    def amend(self, payload: Message, refusal: str) -> Message | None:
        """After a 400, a payload without what this model refused, to try once in its place."""
        return None

    @property
    def limits_tokens(self) -> bool:
        """The user chose a limit, so a reply that reaches it is as they wanted."""
        names = self.settings.keys() | self.extra.keys()
        return bool(names & {"max_tokens", "max_completion_tokens"})

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        if self.language and (language := request.language or self.language) != "auto":
            rule = ChatMessage("system", answer_in(language))
            request = evolve(request, items=(rule, *request.items))
        payload, reader = self.payload(request), self.reader()
        try:
            try:
                has_text = await self._stream(payload, reader, chunks)
            except ServiceError as error:
                amended = error.status == 400 and self.amend(payload, str(error))
                if not amended or amended == payload or reader.began:
                    raise
                logger.info("%s; asking again without that", error)
                has_text = await self._stream(amended, reader, chunks)
            for chunk in self._finish(request, reader, has_text):
                await chunks.send(chunk)
        except BaseException:
            # A reply that failed or was cancelled is billed too.
            if reader.usage is not None:
                with trio.move_on_after(_USAGE_WAIT, shield=True):
                    await chunks.send(reader.usage)
            raise
        if reader.usage is not None:
            await chunks.send(reader.usage)

    async def _stream(
        self, payload: Message, reader: ReplyReader, chunks: SendChannel[LLMChunk]
    ) -> bool:
        """Returns whether there was any text."""
        has_text = False
        async with self.client.post(self.path(), json=payload) as body:
            if body.kind.startswith("text/html"):
                raise self.account.error("a web page came back; check base_url", retryable=False)
            async with aclosing(_event_data(body, self.account)) as events:
                async for data in events:
                    for text in self._read(data, reader):
                        has_text = has_text or bool(text.strip())
                        await chunks.send(text)
                    if reader.closed:
                        break
            with trio.move_on_after(_LAST_BYTES), suppress(httpx.HTTPError):
                await body.read()
        return has_text

    def _read(self, data: bytes, reader: ReplyReader) -> list[str]:
        if data == b"[DONE]":
            reader.closed = True
            reader.finish_reason = reader.finish_reason or FinishReason.COMPLETE
            return []
        reader.began = True
        with reading(self.account):
            event = json.loads(data)
            return list(reader.read(event)) if isinstance(event, dict) else []

    def _finish(self, request: LLMRequest, reader: ReplyReader, has_text: bool) -> list[LLMChunk]:
        """The chunks that were held back, unless the caller would be left with nothing."""
        with reading(self.account):
            rest = list(_with_unique_ids(reader.rest(), request))
        has_text = has_text or any(isinstance(each, str) and each.strip() for each in rest)
        has_calls = any(isinstance(each, FunctionCall) for each in rest)
        reason = reader.finish_reason
        if reason is FinishReason.TOKEN_LIMIT and self.limits_tokens and has_text and not has_calls:
            reason = FinishReason.COMPLETE
        if reason is not FinishReason.COMPLETE:
            raise self._unfinished(reason, reader.finish_detail)
        if not (has_text or has_calls):
            raise self.account.error("the answer had no text and no tool call")
        return rest

    def _unfinished(self, reason: FinishReason | None, detail: str) -> ProviderError:
        if reason is None:
            return self.account.error("the answer broke off before its end")
        # The same request would be blocked or cut short again, but another model may answer it.
        retryable = reason is FinishReason.FAILED
        error = self.account.error(f"{reason.value} ({detail})", retryable=retryable)
        return ContextOverflowError(str(error)) if reason is FinishReason.CONTEXT_FULL else error


async def _event_data(body: ResponseBody, account: Account) -> AsyncGenerator[bytes]:
    """Each event's data. A server that does not stream gives one."""
    if body.kind.startswith("application/json"):
        yield await body.read()
        return
    line, size, more = b"", 0, True
    while more:
        piece = await anext(aiter(body), None)
        more, size = piece is not None, size + len(piece or b"")
        # As bytes, because text would also split at the Unicode line ends that JSON may hold.
        *lines, line = _LINE_END.split(line + (b"\n" if piece is None else piece))
        if len(line) > LONGEST_MESSAGE or size > 32 * LONGEST_MESSAGE:
            raise account.error("the answer is far too long")
        for each in lines:
            name, _, value = each.partition(b":")
            if name == b"data" and value.strip():
                yield value.strip()
            elif name == b"error" and value.strip():
                yield b'{"error": %b}' % value


def _with_unique_ids(chunks: Iterable[Any], request: LLMRequest) -> Iterator[LLMChunk]:
    """Servers that count from zero in every answer would mix up the history's results."""
    taken = {"", *(item.call_id for item in request.items if isinstance(item, FunctionCall))}
    for chunk in chunks:
        if isinstance(chunk, FunctionCall):
            chunk = evolve(chunk, call_id=chunk.id) if chunk.call_id in taken else chunk
            taken.add(chunk.call_id)
        yield chunk
