"""A WebSocket that the Trio host has accepted. No message costs a task switch, either way."""

import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context

import trio
from wsproto.frame_protocol import FrameProtocol

from ..._net.websocket import ABNORMAL, SocketClosed, SocketFull
from .._settings import Limits
from .frames import FrameReader, Ping
from .poller import Poller

_READ_SIZE = 1 << 16
_CLOSE_TIMEOUT = 1.0


class TrioSocket:
    """A `PushingSocket`. `write_backlog` must run beside its use, and `release` ends it."""

    def __init__(self, sock: socket.socket, unread: bytes, limits: Limits, poller: Poller) -> None:
        self._sock, self._limits, self._poller = sock, limits, poller
        self._reader = FrameReader(limits.max_message_size)
        self._writer = FrameProtocol(client=False, extensions=[])
        self._messages = deque[str | bytes]()
        self._backlog = bytearray()
        self._backlog_changed = trio.Event()
        self._said_goodbye: SocketClosed | None = None
        self._closed: SocketClosed | None = None
        """Why nothing more will be read."""
        self._take_data(unread, self._messages.append)

    async def receive(self) -> str | bytes:
        await trio.lowlevel.checkpoint()
        while not self._messages:
            if self._closed is not None:
                raise self._closed
            await trio.lowlevel.wait_readable(self._sock)
            self._read_now(self._messages.append)
        return self._messages.popleft()

    async def push_to(self, take: Callable[[str | bytes], None]) -> None:
        failures: list[Exception] = []
        context = copy_context()  # So that what `take` logs on the poller's task names this call.

        def read_now() -> bool:
            try:
                context.run(self._read_now, take)
            except Exception as error:  # It belongs to this task, and not to the poller's.
                failures.append(error)
            return self._closed is None and not failures

        while self._messages:
            take(self._messages.popleft())
        if self._closed is None:
            await self._poller.read(self._sock, read_now)
        raise failures[0] if failures else self._closed or SocketClosed(ABNORMAL)

    def send(self, message: str | bytes) -> None:
        if (closed := self._said_goodbye or self._closed) is not None:
            raise SocketClosed(closed.code, closed.reason)
        if len(self._backlog) + len(message) > self._limits.send_buffer:
            raise SocketFull(f"the client has not taken the last {len(self._backlog)} bytes")
        self._write(self._writer.send_data(message))

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        self._say_goodbye(SocketClosed(code, reason))
        with trio.move_on_after(_CLOSE_TIMEOUT):
            while self._backlog:
                await self._backlog_changed.wait()

    async def linger(self) -> None:
        """Closing with input unread resets the connection, and the client loses our last words."""
        with trio.move_on_after(_CLOSE_TIMEOUT), suppress(OSError):
            await self.aclose()
            self._sock.shutdown(socket.SHUT_WR)
            while True:
                await trio.lowlevel.wait_readable(self._sock)
                with suppress(BlockingIOError):
                    if not self._sock.recv(_READ_SIZE):
                        break

    def release(self) -> None:
        trio.lowlevel.notify_closing(self._sock)
        self._sock.close()

    async def write_backlog(self) -> None:
        while True:
            if self._backlog:
                await trio.lowlevel.wait_writable(self._sock)
                del self._backlog[: self._write_now(self._backlog)]
                self._note_backlog()
            else:
                await self._backlog_changed.wait()

    def _read_now(self, take: Callable[[str | bytes], None]) -> None:
        if self._closed is not None:
            return
        try:
            data = self._sock.recv(_READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if data:
            self._take_data(data, take)
        else:
            self._closed = SocketClosed(ABNORMAL)

    def _take_data(self, data: bytes, take: Callable[[str | bytes], None]) -> None:
        try:
            for message in self._reader.read(data):
                if not isinstance(message, Ping):
                    take(message)
                elif len(self._backlog) < self._limits.send_buffer and not self._said_goodbye:
                    self._write(self._writer.pong(message.payload))
        except SocketClosed as closed:
            self._closed = closed
            self._say_goodbye(closed)

    def _say_goodbye(self, why: SocketClosed) -> None:
        if self._said_goodbye is None:
            self._said_goodbye = why
            self._write(self._writer.close(why.code, why.reason or None))

    def _write(self, data: bytes | bytearray) -> None:
        if self._backlog:
            self._backlog += data
        elif (sent := self._write_now(data)) < len(data):
            self._backlog += data[sent:]
            self._note_backlog()

    def _write_now(self, data: bytes | bytearray) -> int:
        try:
            return self._sock.send(data)
        except BlockingIOError:
            return 0
        except OSError:
            return len(data)  # The client has gone, and the reader will say so.

    def _note_backlog(self) -> None:
        self._backlog_changed.set()
        self._backlog_changed = trio.Event()
