"""The life of each call, from its slot to its handler's end. Nothing here knows a protocol."""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import trio

from ..actors.core.channels import open_service_nursery
from ..actors.core.runtime import Runtime, open_runtime
from ..actors.errors import ConfigError
from ..graph import Graph
from ._admission import Admission
from ._allocator import limit_arenas
from ._call import Call, Handler, end_for
from ._http import Refusal
from ._load import measure
from ._logs import current_call_id, log, logger
from ._metrics import ServerMetrics
from ._settings import Settings
from ._transport import GOING_AWAY, INTERNAL_ERROR, REFUSED, CallLife, ServedTransport

_FINISHING = 100
"""How many more handlers than `max_calls` may still be at work after their calls have ended."""
_HANDLER_GRACE = 30.0
"""How long handlers get to finish, once a drain has run out and their calls were hung up."""


class Worker:
    def __init__(
        self,
        handler: Handler,
        graph: Graph,
        settings: Settings,
        runtime: Runtime,
        nursery: trio.Nursery,
    ) -> None:
        self.handler, self.graph, self.settings, self.runtime = handler, graph, settings, runtime
        self.nursery = nursery
        """Outlasts every request, and the drain. A task that raises here ends the server."""
        self.admission = admission = Admission(settings.limits)
        self.calls: dict[str, ServedTransport] = {}
        """By id, until each one's handler has returned."""
        self._handler_scopes: dict[CallLife, trio.CancelScope] = {}
        self.url = settings.worker_url
        """Where other workers reach this one, if that is known."""
        self._drain_waits_for = 0
        self._call_finished = trio.Event()
        self.metrics = metrics = ServerMetrics()
        metrics.gauge("calls", "Live calls.", lambda: admission.calls)
        metrics.gauge("ready", "1 if a call would be let in.", self._is_ready)
        metrics.gauge("load", "The event loop's busy share.", lambda: admission.load.busy)
        metrics.gauge("loop_lag_seconds", "How late timers fire.", lambda: admission.load.lag)

    async def start_call(
        self,
        transport: ServedTransport,
        claims: Mapping[str, str] | None = None,
        handler: Handler | None = None,
    ) -> None:
        """Take a slot or raise `Refusal`, and return while the call goes on in its own task.

        The handler, which defaults to the server's, runs once `transport.parameters` has returned.
        """
        try:
            finishing = len(self.calls) - self.admission.calls
            if finishing >= self.settings.limits.max_calls + _FINISHING:
                raise Refusal(503, "full", "too many handlers have not returned after their calls")
            await self.admission.take_slot()
        except Refusal as refusal:
            self.count_refusal(refusal, transport=transport.kind)
            raise
        self.calls[transport.id], transport.observe = transport, self.metrics.observe
        self._handler_scopes[transport.life] = trio.CancelScope()
        self.metrics.started.labels(transport.kind).inc()
        self.nursery.start_soon(self._hold, transport, claims or {}, handler or self.handler)

    async def wait_finished(self, transport: ServedTransport) -> None:
        """Wait until the call has ended, its slot is free and its handler has returned."""
        while transport.id in self.calls:
            await self._call_finished.wait()

    def count_refusal(self, refusal: Refusal, **fields: str | None) -> None:
        if not refusal.is_counted:
            refusal.is_counted = True
            self.metrics.refused.labels(refusal.reason).inc()
            log("call refused", logging.INFO, reason=refusal.reason, **fields)

    @contextmanager
    def delay_drain(self) -> Iterator[None]:
        """A drain waits for this block as for a call, up to its timeout. It takes no slot."""
        self._drain_waits_for += 1
        try:
            yield
        finally:
            self._drain_waits_for -= 1
            self._wake_drain()

    async def drain(self, timeout: float | None = None) -> None:
        timeout = self.settings.limits.drain_timeout if timeout is None else timeout
        if not self.admission.draining:
            self.admission.draining = True
            log("draining", calls=len(self.calls), timeout=timeout)
        with trio.move_on_after(timeout):
            while self.calls or self._drain_waits_for:
                await self._call_finished.wait()
        for life, scope in self._handler_scopes.items():
            _hang_up(life, scope)
        while self.calls:
            await self._call_finished.wait()

    def _wake_drain(self) -> None:
        self._call_finished.set()
        self._call_finished = trio.Event()

    def _is_ready(self) -> bool:
        try:
            self.admission.check()
        except Refusal:
            return False
        return True

    async def _hold(
        self, transport: ServedTransport, claims: Mapping[str, str], handler: Handler
    ) -> None:
        life = transport.life
        current_call_id.set(transport.id)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._hold_slot, life)
                nursery.start_soon(self._carry, transport)
                with self._handler_scopes[life] as scope:
                    await self._answer(transport, claims, handler)
                if scope.cancelled_caught:
                    log("the handler was cancelled, as the drain ran out", logging.ERROR)
                if transport.call is not None:
                    transport.end_as_session_did()
                life.end("refused", REFUSED, "the call was not answered")
        finally:
            del self.calls[transport.id], self._handler_scopes[life]
            self._wake_drain()
            reason = life.ending.reason if life.ending else "cancelled"
            duration = trio.current_time() - life.opened_at
            self.metrics.count_end(reason, duration)
            log("call ended", reason=reason, duration=round(duration, 3))

    async def _hold_slot(self, life: CallLife) -> None:
        try:
            await life.ended.wait()
        finally:
            self.admission.free_slot()

    async def _carry(self, transport: ServedTransport) -> None:
        try:
            await transport.run()
        except Exception as error:
            end_for(error, transport.life)
            logger.exception("the transport failed", extra={"call_id": transport.id})

    async def _answer(
        self, transport: ServedTransport, claims: Mapping[str, str], handler: Handler
    ) -> None:
        try:
            if (params := await transport.parameters()) is None:
                return
            log("call started", logging.INFO, transport=transport.kind, **transport.log_fields())
            record = self.settings.out / transport.id if self.settings.out else None
            call = Call(transport.id, params, claims, transport, self.graph, self.runtime, record)
            async with open_service_nursery() as nursery:
                nursery.start_soon(self._expect_answer, transport)
                await handler(call)
        except Exception as error:
            if end_for(error, transport.life) == "refused":
                self.metrics.refused.labels("handler").inc()
            else:
                logger.exception("the handler failed", extra={"call_id": transport.id})

    async def _expect_answer(self, transport: ServedTransport) -> None:
        await trio.sleep(self.settings.limits.answer_timeout)
        if transport.call is None:
            transport.life.end("no_answer", INTERNAL_ERROR, "the call was not answered in time")
        if not transport.answered:  # Otherwise models are loading, and the next call needs them.
            raise TimeoutError("the handler opened no session within answer_timeout")


def _hang_up(life: CallLife, handler_scope: trio.CancelScope) -> None:
    life.end("server_shutdown", GOING_AWAY, "the server is shutting down")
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
    if settings.livekit is not None:
        limit_arenas()
    async with open_runtime() as runtime, open_service_nursery() as nursery:
        # A handler that was given no graph may bring its own, and never need the default models.
        needed, graph = graph is not None or handler is None, graph or Graph()
        if needed:
            await graph.prepare(runtime)
        if handler is None:
            graph.make_agent()  # A broken agent should stop the server, not fail each call.
        worker = Worker(handler or Call.answer, graph, settings, runtime, nursery)
        admission = worker.admission
        runtime.start_soon(partial(measure, admission.load, lambda: admission.calls))
        yield worker


def _make_folder(settings: Settings) -> None:
    try:
        if settings.out is not None:
            settings.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"cannot record calls in {settings.out}: {error.strerror}") from None
