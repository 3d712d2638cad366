"""The server on its own port."""

import signal
import socket
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import trio

from ...actors.core.channels import open_service_nursery
from ...actors.errors import ConfigError
from ...agent import Agent
from ...graph import Graph
from ...phones import DialResult
from .._access import check_address
from .._call import Handler
from .._logs import log
from .._protocols.carriers.dial import dial
from .._routes import open_routed_worker
from .._settings import Settings
from .._worker import Worker
from .connections import Connections


class Server:
    """Make one with `open_server`."""

    def __init__(self, worker: Worker, host: str, port: int) -> None:
        self.port = port
        self.url = _url(host, port)
        self._worker = worker

    @property
    def calls(self) -> int:
        """How many calls are live, or still in their handlers."""
        return len(self._worker.calls)

    async def drain(self, timeout: float | None = None) -> None:
        """Refuse new calls, and wait for the live ones and their handlers to finish.

        After `timeout`, or the limits' `drain_timeout`, calls are hung up. Their handlers then
        get 30 seconds more.
        """
        await self._worker.drain(timeout)

    async def _use_graph(self, graph: Graph) -> None:
        """For new calls, once it has proved to work."""
        await graph.prepare(self._worker.runtime)
        graph.make_agent()
        self._worker.graph = graph
        log("reloaded")

    async def dial(
        self,
        to: str,
        agent: Agent | None = None,
        *,
        handler: Handler | None = None,
        from_number: str | None = None,
        params: Mapping[str, str] | None = None,
        userdata: Any = None,
        ring_timeout: float = 30.0,
        via: str | None = None,
    ) -> DialResult:
        """Ring a number, and return once the call is over. Cancelling this hangs up.

        Whoever answers gets `agent`, or else `handler`, or else the server's own handler. `params`
        and `userdata` reach it on the `Call`, and are never sent to the carrier.
        """
        return await dial(
            self._worker,
            to,
            agent,
            handler=handler,
            from_number=from_number,
            params=params,
            userdata=userdata,
            ring_timeout=ring_timeout,
            via=via,
        )


@asynccontextmanager
async def open_server(
    handler: Handler | None = None,
    graph: Graph | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    settings: Settings | None = None,
) -> AsyncIterator[Server]:
    """Serve calls for as long as the block lasts. Port 0 picks a free one.

    With no handler, every call gets the graph's agent. Leaving the block hangs up live calls and
    waits for their handlers; an error or a cancellation cancels the handlers too.
    """
    settings = settings or Settings()
    check_address(host, settings)
    async with AsyncExitStack() as stack:
        # Bound first, so that a busy port is found before the models load.
        listeners = [await stack.enter_async_context(each) for each in await _bind(host, port)]
        worker = await stack.enter_async_context(open_routed_worker(handler, graph, settings))
        nursery = await stack.enter_async_context(open_service_nursery())
        await nursery.start(trio.serve_listeners, Connections(worker).serve, listeners)
        server = Server(worker, host, listeners[0].socket.getsockname()[1])
        worker.url = worker.url or await _own_url(listeners[0], server.port)
        log("listening", url=server.url)
        yield server
        await server.drain(0)
    log("stopped")


async def serve(
    handler: Handler | None = None,
    graph: Graph | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8080,
    settings: Settings | None = None,
    task_status: trio.TaskStatus[Server] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Serve until told to stop. SIGTERM drains; Ctrl-C, or a second SIGTERM, hangs up."""
    async with open_server(handler, graph, host=host, port=port, settings=settings) as server:
        if threading.current_thread() is not threading.main_thread():
            task_status.started(server)
            await trio.sleep_forever()
        await _obey_signals(server, lambda: task_status.started(server))


async def _obey_signals(server: Server, started: Callable[[], None]) -> None:
    async def drain() -> None:
        await server.drain()
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        started()
        async with trio.open_nursery() as nursery:
            if await anext(signals) == signal.SIGTERM:
                nursery.start_soon(drain)
                await anext(signals)
            nursery.cancel_scope.cancel()


async def _own_url(listener: trio.SocketListener, port: int) -> str | None:
    host = listener.socket.getsockname()[0]
    if host in ("0.0.0.0", "::"):
        try:
            host = await trio.to_thread.run_sync(socket.gethostbyname, socket.gethostname())
        except OSError:
            return None
    return _url(host, port)


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def _bind(host: str, port: int) -> list[trio.SocketListener]:
    if not 0 <= port <= 65535:
        raise ConfigError(f"the port must be from 0 to 65535, not {port}")
    try:
        return await trio.open_tcp_listeners(port, host=host or None)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"cannot listen on {host}:{port}: {cause}") from None
