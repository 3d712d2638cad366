"""Serves plain HTTP and WebSockets on one Trio stream."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus

import h11
import trio
from attrs import evolve

from ..._net import websocket as _websocket
from .. import _routes
from .._http import BODY_TIMEOUT, Refusal, Request, Response, check_body_size, parse_query
from .._logs import logger
from .._worker import Worker
from .batching import BatchedStream

_MAX_HEAD = 16384
_HTTP_TIMEOUT = 5.0
_MAX_WAITING = 512
_BATCH_FROM = 0.75
"""Batching makes input up to 40 ms late, so it is only a relief for a worker near its limit."""


class Connections:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._waiting: dict[trio.CancelScope, None] = {}
        """Connections whose request has not come yet, oldest first."""
        limits = worker.settings.limits
        self._limits = _websocket.SocketLimits(
            max_message_size=limits.max_message_size, send_buffer=limits.send_buffer
        )

    async def serve(self, stream: trio.SocketStream) -> None:
        """Never raises: one connection's fault must not end the others."""
        try:
            with suppress(OSError, trio.BrokenResourceError, _websocket.SocketError):
                await self._route(stream)
        except Exception:
            logger.exception("a connection failed")

    async def _route(self, stream: trio.SocketStream) -> None:
        peer = stream.socket.getpeername()[0]
        parser, received = h11.Connection(h11.SERVER, _MAX_HEAD), bytearray()
        try:
            head = await self._read_head(stream, parser, received.extend)
        except h11.RemoteProtocolError as error:
            answer = Response.text(error.error_status_hint, "malformed request")
            return await _reply(stream, parser, answer, with_body=True)
        if head is None:
            return None
        request = _to_request(head, peer)
        if request.headers.get("upgrade", "").lower() != "websocket":
            answer = await self._respond(stream, parser, request)
            return await _reply(stream, parser, answer, with_body=request.method != "HEAD")
        batched = BatchedStream(stream, self._worker.runtime.ticker, self._is_busy)
        async with _websocket.upgrade(batched, bytes(received), limits=self._limits) as handshake:
            return await _routes.open_socket(self._worker, request, handshake)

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

    def _is_busy(self) -> bool:
        return self._worker.admission.load.busy > _BATCH_FROM

    async def _read_head(
        self, stream: trio.SocketStream, parser: h11.Connection, keep: Callable[[bytes], None]
    ) -> h11.Request | None:
        with self._wait_for_client(_HTTP_TIMEOUT):
            while (event := parser.next_event()) is h11.NEED_DATA:
                data = await stream.receive_some(_MAX_HEAD)
                keep(data)
                parser.receive_data(data)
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
