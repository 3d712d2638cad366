"""WebSockets for clients and servers. No other module imports trio-websocket.

Cancelling that library in the middle of a write corrupts the connection. So each socket has one
writer task, `send` only queues, and every other method is safe to cancel.
"""

import functools
import os
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeVar, cast
from urllib.parse import SplitResult, urlsplit

import trio
import trio_websocket
from attrs import frozen

from ..actors.core.channels import open_service_nursery
from ..actors.errors import TrioAgentError, leaves
from .proxy import PROXY_PORTS, open_tunnel, proxy_for
from .tls import socket_tls

T = TypeVar("T")

ABNORMAL = 1006
"""The close code of a connection that ended without saying why."""


class SocketError(TrioAgentError):
    """A WebSocket could not be opened or used. The message holds no header and no query."""


class SocketRefused(SocketError):
    """The server answered the handshake with an HTTP status. Header names are in lower case."""

    def __init__(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        super().__init__(f"the handshake was refused with HTTP {status}")
        self.status, self.headers, self.body = status, headers, body


class SocketClosed(SocketError):
    def __init__(self, code: int, reason: str = "") -> None:
        super().__init__(f"the connection closed with code {code} {reason}".rstrip())
        self.code, self.reason = code, reason


class SocketFull(SocketError):
    """The peer reads too slowly. The message was not queued, and the socket is still open."""


@frozen
class SocketLimits:
    max_message_size: int = 4 << 20
    """A larger incoming message closes the socket with code 1009."""
    receive_queue: int = 32
    """Incoming messages held unread. Beyond that the peer waits, and so do pings and pongs."""
    send_buffer: int = 4 << 20
    """Bytes that `send` may have queued."""
    open_timeout: float = 10.0
    close_timeout: float = 1.0


_DEFAULT_LIMITS = SocketLimits()


class _SocketTasks:
    """A socket's tasks. The library starts its reader here, as if this were a nursery."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self.nursery = nursery
        self.handshake = trio.CancelScope()
        self.failure: Exception | None = None
        self.ended = trio.Event()

    def start_soon(self, reader: Callable[[], Awaitable[None]]) -> None:
        self.nursery.start_soon(self._read, reader)

    async def _read(self, reader: Callable[[], Awaitable[None]]) -> None:
        try:
            await reader()
        except Exception as error:
            # Whatever the peer sends must fail this socket, not the task that owns it.
            self.failure = error
        self.ended.set()
        self.handshake.cancel()

    async def run_handshake(self, step: Callable[[], Awaitable[T]], deadline: float) -> T:
        # The library would wait for ever on a peer that hangs up during the handshake.
        self.handshake.deadline = deadline
        with self.handshake:
            return await step()
        if isinstance(self.failure, trio_websocket.ConnectionRejected):
            refusal = self.failure
            raise SocketRefused(refusal.status_code, _decode(refusal.headers), refusal.body or b"")
        raise SocketError(f"the handshake {'broke off' if self.ended.is_set() else 'timed out'}")


class WebSocket:
    """An open socket. `async for` gives its messages, and stops however it closes."""

    def __init__(
        self,
        connection: trio_websocket.WebSocketConnection,
        tasks: _SocketTasks,
        limits: SocketLimits,
    ) -> None:
        self._connection = connection
        self._tasks = tasks
        self._limits = limits
        self._queue: deque[str | bytes] = deque()
        self._buffered = 0
        self._wake = trio.Event()
        self._close_frame: tuple[int, str] | None = None
        self._written = trio.Event()
        self._pong: trio.Event | None = None
        tasks.nursery.start_soon(self._write)

    @property
    def closed(self) -> SocketClosed | None:
        """Why nothing more can be sent. Messages that came earlier can still be received."""
        if self._close_frame is not None:
            return SocketClosed(*self._close_frame)
        if (reason := self._connection.closed) is not None:
            return SocketClosed(int(reason.code), reason.reason or "")
        return SocketClosed(ABNORMAL) if self._tasks.ended.is_set() else None

    @property
    def buffered(self) -> int:
        """Bytes that are queued or being written."""
        return self._buffered

    def send(self, message: str | bytes) -> None:
        """Queue a message without waiting. Raises `SocketFull` or `SocketClosed`."""
        if (closed := self.closed) is not None:
            raise closed
        if self._buffered + _size(message) > self._limits.send_buffer:
            raise SocketFull(f"the peer has not taken the last {self._buffered} bytes")
        self._buffered += _size(message)
        self._queue.append(message)
        self._wake.set()

    async def receive(self) -> str | bytes:
        """Raises `SocketClosed`. Cancelling loses no message."""
        try:
            return await self._connection.get_message()
        except trio_websocket.ConnectionClosed:
            raise self.closed or SocketClosed(ABNORMAL) from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str | bytes:
        try:
            return await self.receive()
        except SocketClosed:
            raise StopAsyncIteration from None

    async def ping(self) -> None:
        """Wait for a pong, which a dead peer never sends: set a deadline around this."""
        if (closed := self.closed) is not None:
            raise closed
        if self._pong is None or self._pong.is_set():
            self._pong = trio.Event()
            self._tasks.nursery.start_soon(self._ping, self._pong)
        await self._pong.wait()

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        """Send what is queued, then close. It gives up after `SocketLimits.close_timeout`."""
        if self.closed is None:
            self._close_frame = (code, reason)
        self._wake.set()
        with trio.move_on_after(self._limits.close_timeout):
            await self._written.wait()

    async def _ping(self, pong: trio.Event) -> None:
        with suppress(Exception):
            await self._connection.ping()
            pong.set()

    async def _write(self) -> None:
        # A write fails only on a socket that is closing, and `receive` tells of that.
        with suppress(Exception):
            while self._queue or self.closed is None:
                if self._queue:
                    await self._connection.send_message(self._queue[0])
                    self._buffered -= _size(self._queue.popleft())
                else:
                    self._wake = trio.Event()
                    await self._wake.wait()
            if self._close_frame is not None:
                await self._connection.aclose(*self._close_frame)
        self._written.set()


class Upgrade:
    """A client's request for a WebSocket. Header names are in lower case."""

    def __init__(
        self, request: trio_websocket.WebSocketRequest, tasks: _SocketTasks, limits: SocketLimits
    ) -> None:
        self.target = request.path
        self.headers = _decode(request.headers)
        self.socket: WebSocket | None = None
        self._request, self._tasks, self._limits = request, tasks, limits

    async def accept(self) -> WebSocket:
        try:
            connection = await self._request.accept()
        except trio_websocket.ConnectionClosed:
            raise SocketClosed(ABNORMAL) from None
        self.socket = WebSocket(connection, self._tasks, self._limits)
        return self.socket

    async def reject(
        self, status: int, headers: Mapping[str, str] | None = None, body: bytes = b""
    ) -> None:
        timeout = self._limits.close_timeout
        with suppress(trio_websocket.ConnectionClosed), trio.move_on_after(timeout):
            await self._request.reject(status, extra_headers=_encode(headers), body=body)


@asynccontextmanager
async def connect(
    url: str, headers: Mapping[str, str] | None = None, *, limits: SocketLimits = _DEFAULT_LIMITS
) -> AsyncIterator[WebSocket]:
    """Open a `ws:` or `wss:` URL, or raise `SocketError`.

    Leaving the block normally flushes and closes. An error or a cancellation drops the connection
    at once, unless `aclose` was first called in a shielded scope.
    """
    parts = urlsplit(url)
    deadline = trio.current_time() + limits.open_timeout
    stream = await _dial(url, deadline)
    async with _shielded_tasks(stream) as tasks:
        handshake = functools.partial(
            trio_websocket.wrap_client_stream,
            cast(trio.Nursery, tasks),
            stream,
            parts.netloc.rpartition("@")[2],
            (parts.path or "/") + (f"?{parts.query}" if parts.query else ""),
            extra_headers=_encode(headers),
            **_library_limits(limits),
        )
        socket = WebSocket(await tasks.run_handshake(handshake, deadline), tasks, limits)
        yield socket
        await socket.aclose()


@asynccontextmanager
async def upgrade(
    stream: trio.abc.Stream, received: bytes = b"", *, limits: SocketLimits = _DEFAULT_LIMITS
) -> AsyncIterator[Upgrade]:
    """Read a client's handshake, or raise `SocketError`. The block ends as that of `connect` does.

    `received` is all that was already read from the stream, such as the request's head.
    """
    async with _shielded_tasks(stream) as tasks:
        handshake = functools.partial(
            trio_websocket.wrap_server_stream,
            cast(trio.Nursery, tasks),
            _PrefixedStream(stream, received),
            **_library_limits(limits),
        )
        deadline = trio.current_time() + limits.open_timeout
        request = Upgrade(await tasks.run_handshake(handshake, deadline), tasks, limits)
        yield request
        if request.socket is not None:
            await request.socket.aclose()


@asynccontextmanager
async def _shielded_tasks(stream: trio.abc.Stream) -> AsyncIterator[_SocketTasks]:
    """Shield a socket's tasks from cancellation until the block ends, then close the stream."""
    shield = trio.CancelScope(shield=True)

    async def run(task_status: trio.TaskStatus[_SocketTasks]) -> None:
        with shield:
            async with trio.open_nursery() as shielded:
                task_status.started(_SocketTasks(shielded))
                await trio.sleep_forever()

    try:
        async with open_service_nursery() as nursery:
            try:
                # A cancelled `start` would wait for ever on the shielded task.
                with trio.CancelScope(shield=True):
                    tasks = await nursery.start(run)
                yield cast(_SocketTasks, tasks)
            finally:
                shield.cancel()
    finally:
        await trio.aclose_forcefully(stream)


async def _dial(url: str, deadline: float) -> Any:
    parts = urlsplit(url)
    if parts.scheme not in ("ws", "wss") or not parts.hostname:
        raise SocketError("a WebSocket address starts with ws:// or wss:// and names a host")
    host, secure = parts.hostname, parts.scheme == "wss"
    port = parts.port or (443 if secure else 80)
    proxy = urlsplit(address) if (address := proxy_for(url)) else None
    failure = f"cannot reach {host}:{port}" + (f" through {proxy.hostname}" if proxy else "")
    try:
        with trio.move_on_at(deadline):
            return await _open_stream(host, port, secure, proxy)
    except (OSError, trio.BrokenResourceError) as error:
        cause = leaves(error.__cause__ or error)[0]
        said = os.strerror(cause.errno or 0) if isinstance(cause, ConnectionError) else cause
        raise SocketError(f"{failure}: {said}") from None
    raise SocketError(f"{failure}: timed out")


async def _open_stream(host: str, port: int, secure: bool, proxy: SplitResult | None) -> Any:
    if proxy is None:
        stream = await trio.open_tcp_stream(host, port)
    else:
        proxy_port = proxy.port or PROXY_PORTS[proxy.scheme]
        stream = await _open_stream(proxy.hostname or "", proxy_port, proxy.scheme == "https", None)
    try:
        if proxy is not None:
            await open_tunnel(stream, proxy, host, port)
        if not secure:
            return stream
        tls = await socket_tls()
        encrypted = trio.SSLStream(stream, tls, server_hostname=host, https_compatible=True)
        await encrypted.do_handshake()
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    return encrypted


class _PrefixedStream(trio.abc.Stream):
    """A stream that first gives back what was already read from it."""

    def __init__(self, stream: trio.abc.Stream, received: bytes) -> None:
        self._stream, self._received = stream, received

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        if not self._received:
            return await self._stream.receive_some(max_bytes)
        await trio.lowlevel.checkpoint()
        data = self._received[:max_bytes]
        self._received = self._received[len(data) :]
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


def _library_limits(limits: SocketLimits) -> dict[str, Any]:
    return {
        "message_queue_size": limits.receive_queue,
        "max_message_size": limits.max_message_size,
        "receive_buffer_size": 1 << 16,
    }


def _size(message: str | bytes) -> int:
    return len(message if isinstance(message, bytes) or message.isascii() else message.encode())


def _encode(headers: Mapping[str, str] | None) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in (headers or {}).items()]


def _decode(headers: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    return {name.decode("latin-1").lower(): value.decode("latin-1") for name, value in headers}
