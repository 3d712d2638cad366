"""The routes, and the life of each call. Nothing here knows which library carries them."""

import logging
import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from .._net.websocket import SocketError
from ..actors.core.channels import open_service_nursery
from ..actors.core.runtime import Runtime, open_runtime
from ..actors.errors import ConfigError
from ..graph import Graph
from ._access import authorize
from ._admission import Admission
from ._call import Call, Handler, end_for
from ._line import GOING_AWAY, INTERNAL_ERROR, REFUSED, CallSocket
from ._load import measure
from ._logs import current_call_id, log, logger
from ._metrics import ServerMetrics
from ._pages import load_pages
from ._pcm import ClientRequest, WebSocketTransport
from ._settings import Settings
from ._transport import SocketTransport
from ._twilio import TwilioTransport
from ._wire import Handshake, Refusal, Request, Response

_CALL_PATHS = ("/ws", "/twilio")
_HANDLER_GRACE = 30.0
"""How long handlers get to finish, once a drain has run out and their calls were hung up."""


class Worker:
    def __init__(
        self, handler: Handler, graph: Graph, settings: Settings, runtime: Runtime
    ) -> None:
        self.settings = settings
        self.admission = admission = Admission(settings.limits)
        self._handler, self._graph, self.runtime = handler, graph, runtime
        self._pages = load_pages()
        self._lines: dict[CallSocket, trio.CancelScope] = {}
        self._out_of_time = False
        self._metrics = metrics = ServerMetrics()
        metrics.gauge("calls", "Live calls.", lambda: admission.calls)
        metrics.gauge("ready", "1 if a call would be let in.", lambda: self._ready().status == 200)
        metrics.gauge("load", "The event loop's busy share.", lambda: admission.load.busy)
        metrics.gauge("loop_lag_seconds", "How late timers fire.", lambda: admission.load.lag)

    def respond(self, request: Request) -> Response:
        """Answer a plain HTTP request."""
        if request.method not in ("GET", "HEAD"):
            return Response.text(405, "only GET and HEAD are served", {"allow": "GET, HEAD"})
        match request.path:
            case "/healthz":
                return Response.text(200, "ok")
            case "/readyz":
                return self._ready()
            case "/metrics":
                return self._metrics.render()
            case path if path in _CALL_PATHS:
                return self._explain(request)
        return self._pages.get(request.path) or Response.text(404, "not found")

    async def take_call(self, request: Request, handshake: Handshake) -> None:
        """Answer a request for a WebSocket, and return when its handler has finished."""
        try:
            claims, make_transport = self._vet(request)
            async with self.admission.admit():
                with suppress(SocketError):  # The client left during the handshake.
                    await self._hold(make_transport(CallSocket(await handshake.accept())), claims)
        except Refusal as refusal:
            self._metrics.refused.labels(refusal.reason).inc()
            log("call refused", reason=refusal.reason, peer=request.peer)
            answer = refusal.response
            await handshake.reject(answer.status, answer.headers, answer.body)

    async def drain(self, timeout: float | None = None) -> None:
        timeout = self.settings.limits.drain_timeout if timeout is None else timeout
        if not self.admission.draining:
            self.admission.draining = True
            log("draining", calls=self.admission.calls, timeout=timeout)
        with trio.move_on_after(timeout):
            await self.admission.wait_empty()
        self._out_of_time = True
        for line, scope in self._lines.items():
            _hang_up(line, scope)
        await self.admission.wait_empty()

    def _ready(self) -> Response:
        try:
            self.admission.check()
        except Refusal as refusal:
            return refusal.response
        return Response.text(200, "ready")

    def _explain(self, request: Request) -> Response:
        """Browsers hide why a handshake failed, so the page asks again without the upgrade."""
        try:
            self._vet(request)
            self.admission.check()
        except Refusal as refusal:
            return refusal.response
        return Response.text(426, "this route takes a WebSocket", {"upgrade": "websocket"})

    def _vet(
        self, request: Request
    ) -> tuple[Mapping[str, str], Callable[[CallSocket], SocketTransport]]:
        if request.path not in _CALL_PATHS:
            raise Refusal(404, "not_found", "calls are taken at /ws and /twilio")
        claims = authorize(request, self.settings)
        settings, observe = self.settings, self._metrics.observe
        if request.path == "/twilio":
            return claims, partial(TwilioTransport, settings=settings, observe=observe)
        wanted = ClientRequest.parse(request.query)
        return claims, lambda line: WebSocketTransport(line, wanted, settings, observe)

    async def _hold(self, transport: SocketTransport, claims: Mapping[str, str]) -> None:
        line, call_id = transport.line, f"call_{secrets.token_hex(8)}"
        current_call_id.set(call_id)
        self._metrics.started.labels(transport.kind).inc()
        self._lines[line] = scope = trio.CancelScope()
        if self._out_of_time:
            _hang_up(line, scope)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(transport.run)
                with scope:
                    await self._answer(call_id, transport, claims)
                if scope.cancelled_caught:
                    log("the handler was cancelled, as the drain ran out", logging.ERROR)
                line.end("refused", REFUSED, "the call was not answered")
        finally:
            del self._lines[line]
            reason = line.ending.reason if line.ending else "cancelled"
            duration = trio.current_time() - line.opened_at
            self._metrics.count_end(reason, duration)
            log("call ended", reason=reason, duration=round(duration, 3))

    async def _answer(
        self, call_id: str, transport: SocketTransport, claims: Mapping[str, str]
    ) -> None:
        if (params := await transport.parameters()) is None:
            return
        sid = {"call_sid": params["call_sid"][:64]} if transport.kind == "twilio" else {}
        log("call started", logging.INFO, transport=transport.kind, **sid)
        record = self.settings.out / call_id if self.settings.out else None
        call = Call(call_id, params, claims, transport, self._graph, self.runtime, record)
        try:
            async with open_service_nursery() as nursery:
                nursery.start_soon(self._expect_answer, transport)
                await self._handler(call)
        except Exception as error:
            if end_for(error, transport.line) == "refused":
                self._metrics.refused.labels("handler").inc()
            else:
                logger.exception("the handler failed", extra={"call_id": call_id})

    async def _expect_answer(self, transport: SocketTransport) -> None:
        await trio.sleep(self.settings.limits.answer_timeout)
        if transport.call is None:
            transport.line.end("no_answer", INTERNAL_ERROR, "the call was not answered in time")
        if not transport.answered:  # Otherwise models are loading, and the next call needs them.
            raise TimeoutError("the handler opened no session within answer_timeout")


def _hang_up(line: CallSocket, handler_scope: trio.CancelScope) -> None:
    line.end("server_shutdown", GOING_AWAY, "the server is shutting down")
    handler_scope.deadline = min(handler_scope.deadline, trio.current_time() + _HANDLER_GRACE)


@asynccontextmanager
async def open_worker(
    handler: Handler | None, graph: Graph | None, settings: Settings
) -> AsyncIterator[Worker]:
    """Load the graph's models, and measure the load for as long as the block lasts."""
    if handler is not None and not callable(handler):
        kind = type(handler).__name__
        raise ConfigError(f"the handler must be an async function, not {kind}; a graph is graph=")
    _make_folder(settings)
    async with open_runtime() as runtime:
        # A handler that was given no graph may bring its own, and never need the default models.
        needed, graph = graph is not None or handler is None, graph or Graph()
        if needed:
            await graph.prepare(runtime)
        if handler is None:
            graph.make_agent()  # A broken agent should stop the server, not fail each call.
        worker = Worker(handler or Call.answer, graph, settings, runtime)
        admission = worker.admission
        runtime.start_soon(partial(measure, admission.load, lambda: admission.calls))
        yield worker


def _make_folder(settings: Settings) -> None:
    try:
        if settings.out is not None:
            settings.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot record calls in {settings.out}: {error.strerror}") from None
