"""An ASGI WebSocket, used from Trio while its own half runs on the host's asyncio loop."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeAlias

import trio

from ..._net.websocket import ABNORMAL, SocketClosed, SocketFull
from .._settings import Limits
from .._transport import TOO_BIG

Message: TypeAlias = MutableMapping[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

_UNREAD = 32
_CLOSE_TIMEOUT = 1.0


class ASGISocket:
    """Both a `Handshake` and a `Socket`. Only `carry` and what it calls run on asyncio."""

    def __init__(self, scope: Message, limits: Limits, token: trio.lowlevel.TrioToken) -> None:
        self._limits, self._token = limits, token
        self._can_explain = "websocket.http.response" in (scope.get("extensions") or {})
        self._loop = asyncio.get_running_loop()
        self._outbox = asyncio.Queue[Message | None]()
        self._room = asyncio.Semaphore(_UNREAD)
        self._sender, self._inbox = trio.open_memory_channel[Message](_UNREAD)
        self._written = trio.Event()
        self._closing = False
        # Each count has one writer, so the two threads need no lock.
        self._bytes_queued = self._bytes_written = self._messages_read = 0

    async def accept(self) -> Self:
        await trio.lowlevel.checkpoint()
        self._post({"type": "websocket.accept"})
        return self

    async def reject(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        if not self._can_explain:
            return await self.aclose()
        kind = "websocket.http.response"
        self._post({"type": f"{kind}.start", "status": status, "headers": encode(headers)})
        return await self._finish({"type": f"{kind}.body", "body": body})

    async def receive(self) -> str | bytes:
        try:
            message = await self._inbox.receive()
        except trio.EndOfChannel:
            raise SocketClosed(ABNORMAL) from None
        self._messages_read += 1
        if self._messages_read % (_UNREAD // 2) == 0:
            self._on_asyncio(self._make_room)
        if message["type"] == "websocket.disconnect":
            raise SocketClosed(message.get("code", ABNORMAL))
        data = _payload(message)
        if len(data.encode() if isinstance(data, str) else data) > self._limits.max_message_size:
            await self.aclose(TOO_BIG, "message_too_big")
            raise SocketClosed(TOO_BIG)
        return data

    def send(self, message: str | bytes) -> None:
        if self._closing:
            raise SocketClosed(1000)
        if self._bytes_queued - self._bytes_written + len(message) > self._limits.send_buffer:
            raise SocketFull("the client has stopped reading")
        self._bytes_queued += len(message)
        key = "text" if isinstance(message, str) else "bytes"
        self._post({"type": "websocket.send", key: message})

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        await self._finish({"type": "websocket.close", "code": code, "reason": reason})

    async def _finish(self, last: Message) -> None:
        if not self._closing:
            self._closing = True
            self._post(last)
            self._post(None)
        with trio.move_on_after(_CLOSE_TIMEOUT):
            await self._written.wait()
        self.release()

    def release(self) -> None:
        """Let `carry` return, even if the client is not reading."""
        self._on_asyncio(lambda: self._writer.cancel())

    def _post(self, message: Message | None) -> None:
        self._on_asyncio(lambda: self._outbox.put_nowait(message))

    def _on_asyncio(self, action: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The host's loop has closed.
            self._loop.call_soon_threadsafe(action)

    def _on_trio(self, action: Callable[[], object]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(action)

    def _make_room(self) -> None:
        for _ in range(_UNREAD // 2):
            self._room.release()

    async def carry(self, receive: Receive, send: Send, start: Callable[[], object]) -> None:
        """Call `start` on Trio, and move messages both ways until the socket is done with."""
        reader = asyncio.create_task(self._read(receive))
        self._writer = asyncio.create_task(self._write(send))
        self._on_trio(start)
        try:
            await asyncio.wait([self._writer])
        finally:
            reader.cancel()
            self._writer.cancel()
            self._on_trio(self._written.set)
            self._on_trio(self._sender.close)

    async def _read(self, receive: Receive) -> None:
        kind = ""
        while kind != "websocket.disconnect":
            message = await receive()
            if (kind := message["type"]) != "websocket.connect":
                await self._room.acquire()
                self._on_trio(partial(self._sender.send_nowait, message))

    async def _write(self, send: Send) -> None:
        # Servers differ in what they raise once the client has gone.
        with suppress(Exception):
            while (message := await self._outbox.get()) is not None:
                await send(message)
                self._bytes_written += len(_payload(message))


def _payload(message: Message) -> str | bytes:
    text: str | None = message.get("text")
    return text if text is not None else message.get("bytes") or b""


def encode(headers: Mapping[str, str]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers.items()]
