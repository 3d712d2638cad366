"""Serves plain HTTP and WebSockets on one Trio stream."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus

import h11
import trio
import wsproto
from attrs import evolve
from wsproto.events import AcceptConnection
from wsproto.utilities import RemoteProtocolError

from ..._net.websocket import ABNORMAL, SocketClosed, SocketError
from ...actors.core.channels import open_service_nursery
from .. import _routes
from .._http import BODY_TIMEOUT, Refusal, Request, Response, check_body_size, parse_query
from .._logs import logger
from .._settings import Limits
from .._worker import Worker
from .poller import Poller
from .trio_socket import TrioSocket

_MAX_HEAD = 16384
_HTTP_TIMEOUT = 5.0
_MAX_WAITING = 512


class Connections:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._waiting: dict[trio.CancelScope, None] = {}
        """Connections whose request has not come yet, oldest first."""
        self._poller = Poller(worker.runtime)

    async def serve(self, stream: trio.SocketStream) -> None:
        """Never raises: one connection's fault must not end the others."""
        try:
            with suppress(OSError, trio.BrokenResourceError, SocketError):
                await self._route(stream)
        except Exception:
            logger.exception("a connection failed")

    async def _route(self, stream: trio.SocketStream) -> None:
        peer = stream.socket.getpeername()[0]
        parser = h11.Connection(h11.SERVER, _MAX_HEAD)
        try:
            head = await self._read_head(stream, parser)
        except h11.RemoteProtocolError as error:
            answer = Response.text(error.error_status_hint, "malformed request")
            return await _reply(stream, parser, answer, with_body=True)
        if head is None:
            return None
        request = _to_request(head, peer)
        if request.headers.get("upgrade", "").lower() != "websocket":
            answer = await self._respond(stream, parser, request)
            return await _reply(stream, parser, answer, with_body=request.method != "HEAD")
        return await self._upgrade(stream, parser, head, request)

    async def _upgrade(
        self, stream: trio.SocketStream, parser: h11.Connection, head: h11.Request, request: Request
    ) -> None:
        try:
            handshake = _Handshake(stream, parser, head, self._worker.settings.limits, self._poller)
        except (RemoteProtocolError, h11.ProtocolError, UnicodeError):
            answer = Response.text(400, "bad_request: the WebSocket handshake is malformed")
            return await _reply(stream, parser, answer, with_body=True)
        try:
            async with open_service_nursery() as handshake.nursery:
                await _routes.open_socket(self._worker, request, handshake)
                if handshake.socket is not None:
                    await handshake.socket.linger()
        finally:
            if handshake.socket is not None:
                handshake.socket.release()

    async def _respond(
        self, stream: trio.SocketStream, parser: h11.Connection, request: Request
    ) -> Response:
        body = bytearray()
        try:
            check_body_size(int(request.headers.get("content-length", 0)))
            with self._wait_for_client(BODY_TIMEOUT):
                if parser.they_are_waiting_for_100_continue:
                    go_on = h11.InformationalResponse(status_code=100, headers=[])
                    await stream.send_all(parser.send(go_on))
                while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                    if isinstance(event, h11.Data):
                        body += event.data
                        check_body_size(len(body))
                    else:
                        parser.receive_data(await stream.receive_some())
        except h11.RemoteProtocolError as error:
            return Response.text(error.error_status_hint, "malformed request")
        except Refusal as refusal:
            return _routes.refuse(self._worker, request, refusal)
        if parser.their_state is h11.SEND_BODY:
            return Response.text(408, "the request's body did not come in time")
        return await _routes.respond(self._worker, evolve(request, body=bytes(body)))

    async def _read_head(
        self, stream: trio.SocketStream, parser: h11.Connection
    ) -> h11.Request | None:
        with self._wait_for_client(_HTTP_TIMEOUT):
            while (event := parser.next_event()) is h11.NEED_DATA:
                parser.receive_data(await stream.receive_some(_MAX_HEAD))
            return event if isinstance(event, h11.Request) else None

    @contextmanager
    def _wait_for_client(self, seconds: float) -> Iterator[trio.CancelScope]:
        if len(self._waiting) >= _MAX_WAITING:
            oldest = next(iter(self._waiting))
            del self._waiting[oldest]
            oldest.cancel()
        with trio.move_on_after(seconds) as scope:
            self._waiting[scope] = None
            try:
                yield scope
            finally:
                self._waiting.pop(scope, None)


class _Handshake:
    nursery: trio.Nursery

    def __init__(
        self,
        stream: trio.SocketStream,
        parser: h11.Connection,
        head: h11.Request,
        limits: Limits,
        poller: Poller,
    ) -> None:
        self.socket: TrioSocket | None = None
        self._stream, self._parser, self._limits, self._poller = stream, parser, limits, poller
        self._protocol = wsproto.WSConnection(wsproto.ConnectionType.SERVER)
        self._protocol.receive_data(h11.Connection(h11.CLIENT).send(head))
        parser.next_event()

    async def accept(self) -> TrioSocket:
        try:
            await self._stream.send_all(self._protocol.send(AcceptConnection()))
        except trio.BrokenResourceError:
            raise SocketClosed(ABNORMAL) from None
        # Trio's socket has no way to read or write without a checkpoint.
        plain = socket.socket(fileno=self._stream.socket.detach())
        plain.setblocking(False)
        self.socket = TrioSocket(plain, self._parser.trailing_data[0], self._limits, self._poller)
        self.nursery.start_soon(self.socket.write_backlog)
        return self.socket

    async def reject(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        await _reply(self._stream, self._parser, Response(status, body, headers), with_body=True)


def _to_request(head: h11.Request, peer: str) -> Request:
    path, _, query = head.target.partition(b"?")
    headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}
    return Request(head.method.decode(), path.decode("latin-1"), parse_query(query), headers, peer)


async def _reply(
    stream: trio.SocketStream, parser: h11.Connection, answer: Response, *, with_body: bool
) -> None:
    headers = {**answer.headers, "content-length": str(len(answer.body)), "connection": "close"}
    phrase = HTTPStatus(answer.status).phrase
    head = h11.Response(status_code=answer.status, headers=list(headers.items()), reason=phrase)
    with trio.move_on_after(_HTTP_TIMEOUT):
        await stream.send_all(parser.send(head) + (answer.body if with_body else b""))
        if parser.their_state is h11.SEND_BODY:
            # Closing with input unread resets the connection, and the client loses the answer.
            await stream.send_eof()
            async for _ in stream:
                pass
