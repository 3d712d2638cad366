"""The server's routes as an ASGI application, for FastAPI or Starlette."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import trio
from attrs import evolve, frozen

from ... import aio
from ...actors.core.channels import open_service_nursery
from ...actors.errors import describe
from ...agent import Agent
from ...graph import Graph
from ...phones import DialResult
from .. import _routes
from .._call import Handler
from .._http import BODY_TIMEOUT, Refusal, Request, Response, check_body_size, parse_query
from .._logs import logger
from .._settings import Settings
from .._worker import Worker
from .asgi_socket import ASGISocket, Message, Receive, Send, encode
from .listener import Server

T = TypeVar("T")


@frozen
class _Engine:
    """A running worker, and the way into its thread."""

    worker: Worker
    nursery: trio.Nursery
    token: trio.lowlevel.TrioToken
    thread: threading.Thread

    async def run(self, work: Callable[[], Awaitable[T]]) -> T:
        """From asyncio, await a Trio function. Cancelling one cancels the other."""
        result, scope = Future[T](), trio.CancelScope()
        result.set_running_or_notify_cancel()

        async def report() -> None:
            try:
                with scope:
                    result.set_result(await work())
            except Exception as error:
                result.set_exception(error)
            finally:
                if not result.done():
                    result.set_exception(trio.RunFinishedError("the voice routes have stopped"))

        self.token.run_sync_soon(self.start_soon, report)
        try:
            return await asyncio.wrap_future(result)
        except asyncio.CancelledError:
            with suppress(trio.RunFinishedError):
                self.token.run_sync_soon(scope.cancel)
            raise

    def start_soon(self, work: Callable[[], Awaitable[object]]) -> None:
        with suppress(RuntimeError):  # The nursery has just closed.
            self.nursery.start_soon(work)


class ASGIApp:
    """Mount this in an asyncio application: `app.mount("/voice", ASGIApp(handler, graph))`.

    Calls run on Trio, in a thread of their own, and `aio.run` comes back to the application's
    loop. A mounted application gets no lifespan events, so give `lifespan` to the outer one.
    Without that, the first request loads the models, and nothing drains.
    """

    def __init__(
        self,
        handler: Handler | None = None,
        graph: Graph | None = None,
        *,
        settings: Settings | None = None,
    ) -> None:
        self._handler, self._graph, self._settings = handler, graph, settings or Settings()
        self._engine: Future[_Engine] | None = None

    @asynccontextmanager
    async def lifespan(self, app: object = None) -> AsyncIterator[None]:
        """Load the models on the way in. On the way out, hang up and wait for handlers.

        In between, SIGTERM drains before the ASGI server sees it, as that would drop every call.
        """
        engine = await self._start()
        try:
            with _drain_on_sigterm(self.drain):
                yield
        finally:
            await self.drain(0)
            engine.token.run_sync_soon(engine.nursery.cancel_scope.cancel)
            await asyncio.to_thread(engine.thread.join)
            self._engine = None

    async def drain(self, timeout: float | None = None) -> None:
        """Like `Server.drain`, but awaited from asyncio."""
        if self._engine is not None:
            engine = await self._start()
            await engine.run(partial(engine.worker.drain, timeout))

    async def dial(self, to: str, agent: Agent | None = None, **more: Any) -> DialResult:
        """Like `Server.dial`, but awaited from asyncio."""
        engine = await self._start()
        server = Server(engine.worker, "", 0)
        return await engine.run(partial(server.dial, to, agent, **more))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._follow_lifespan(receive, send)
        engine, request = await self._start(), _to_request(scope)
        if scope["type"] == "websocket":
            socket = ASGISocket(scope, self._settings.limits, engine.token)
            call = partial(_take_call, engine.worker, request, socket)
            return await socket.carry(receive, send, partial(engine.start_soon, call))
        answer = await _respond(engine, request, receive)
        headers = encode({**answer.headers, "content-length": str(len(answer.body))})
        await send({"type": "http.response.start", "status": answer.status, "headers": headers})
        return await send({"type": "http.response.body", "body": answer.body})

    async def _follow_lifespan(self, receive: Receive, send: Send) -> None:
        stage = "startup"
        await receive()
        try:
            async with self.lifespan():
                await send({"type": "lifespan.startup.complete"})
                stage = "shutdown"
                await receive()
        except Exception as error:
            await send({"type": f"lifespan.{stage}.failed", "message": describe(error)})
        else:
            await send({"type": "lifespan.shutdown.complete"})

    async def _start(self) -> _Engine:
        if self._engine is None or (self._engine.done() and self._engine.exception()):
            self._engine = Future()
            self._engine.set_running_or_notify_cancel()
            main = partial(trio.run, self._main, self._engine, asyncio.get_running_loop())
            threading.Thread(target=main, name="trio_agent.server", daemon=True).start()
        return await asyncio.wrap_future(self._engine)

    async def _main(self, started: Future[_Engine], host: asyncio.AbstractEventLoop) -> None:
        aio._adopt(host)
        try:
            async with (
                _routes.open_routed_worker(self._handler, self._graph, self._settings) as worker,
                open_service_nursery() as nursery,
            ):
                token = trio.lowlevel.current_trio_token()
                started.set_result(_Engine(worker, nursery, token, threading.current_thread()))
                await trio.sleep_forever()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)


async def _respond(engine: _Engine, request: Request, receive: Receive) -> Response:
    if not request.path:  # The page's links are relative, so it needs the slash.
        return Response.text(307, "moved", {"location": quote(request.prefix) + "/"})
    body, more = b"", True
    try:
        async with asyncio.timeout(BODY_TIMEOUT):
            while more:
                message = await receive()
                if message["type"] == "http.disconnect":
                    return Response.text(400, "malformed request")
                body, more = body + message.get("body", b""), message.get("more_body", False)
                check_body_size(len(body))
    except TimeoutError:
        return Response.text(408, "the request's body did not come in time")
    except Refusal as refusal:
        return _routes.refuse(engine.worker, request, refusal)
    return await engine.run(partial(_routes.respond, engine.worker, evolve(request, body=body)))


async def _take_call(worker: Worker, request: Request, socket: ASGISocket) -> None:
    try:
        await _routes.open_socket(worker, request, socket)
    except Exception:
        logger.exception("a connection failed")
    finally:
        socket.release()


def _to_request(scope: Message) -> Request:
    prefix, client = scope.get("root_path", ""), scope.get("client")
    return Request(
        scope.get("method", "GET"),
        scope["path"].removeprefix(prefix),
        parse_query(scope.get("query_string", b"")),
        {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]},
        client[0] if client else None,
        prefix,
    )


@contextmanager
def _drain_on_sigterm(drain: Callable[[], Awaitable[None]]) -> Iterator[None]:
    previous = signal.getsignal(signal.SIGTERM)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    loop = asyncio.get_running_loop()

    async def drain_then_stop() -> None:
        try:
            await drain()
        finally:
            previous(signal.SIGTERM, None)

    def on_signal(*_: object) -> None:
        signal.signal(signal.SIGTERM, previous)  # A second one does not wait.
        asyncio.run_coroutine_threadsafe(drain_then_stop(), loop)

    signal.signal(signal.SIGTERM, on_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
