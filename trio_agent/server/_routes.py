"""What the server offers. Both hosts serve this one table."""

import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from attrs import evolve

from ..graph import Graph
from . import _access
from ._call import Handler
from ._http import Handshake, Refusal, Request, Response
from ._logs import logger
from ._protocols import livekit, operations, pages, websocket
from ._protocols.carriers.routes import CARRIER_ROUTES
from ._protocols.route import Route
from ._protocols.webrtc.routes import WEBRTC_ROUTES, import_libraries
from ._settings import Settings
from ._worker import Worker, open_worker

ROUTES = [
    Route("/", {"GET": pages.respond}, authorize=None),
    Route("/static/{file}", {"GET": pages.respond}, authorize=None),
    Route("/healthz", {"GET": operations.health}, authorize=None),
    Route("/readyz", {"GET": operations.readiness}, authorize=None),
    Route("/metrics", {"GET": operations.metrics}, authorize=None),
    Route("/ws", {"GET": websocket.explain}, websocket.take_call),
    *WEBRTC_ROUTES,
    *CARRIER_ROUTES,
]

SERVICES: list[Callable[..., Awaitable[None]]] = [livekit.take_jobs]
"""Sources of calls that need no request. Each is run as `nursery.start(service, worker)`."""


@asynccontextmanager
async def open_routed_worker(
    handler: Handler | None, graph: Graph | None, settings: Settings
) -> AsyncIterator[Worker]:
    """A worker with its services running."""
    pages.load_pages()
    if settings.ice_servers or settings.public_ip:
        import_libraries()
    async with open_worker(handler, graph, settings) as worker:
        for service in SERVICES:
            await worker.nursery.start(service, worker)
        yield worker


async def respond(worker: Worker, request: Request) -> Response:
    """Answer a plain HTTP request, whose body has been read."""
    route, request = _find(request)
    if route is None:
        return Response.text(404, "not found")
    allowed = ", ".join(route.methods).replace("GET", "GET, HEAD")
    responder = route.methods.get("GET" if request.method == "HEAD" else request.method)
    try:
        if responder is not None:
            answer = await responder(worker, _authorized(route, request, worker.settings))
        elif request.method == "OPTIONS" and "origin" in request.headers:
            _access.check_origin(request, worker.settings)
            answer = _preflight(request, allowed)
        else:
            answer = Response.text(405, f"this route takes {allowed}", {"allow": allowed})
    except Refusal as refusal:
        return refuse(worker, request, refusal)
    except Exception:
        logger.exception("a request failed")
        answer = Response.text(500, "error: something went wrong on the server")
    return _for_origin(answer, request, worker.settings) if route.authorize else answer


async def open_socket(worker: Worker, request: Request, handshake: Handshake) -> None:
    """Answer a request for a WebSocket, and return when the socket is done with."""
    route, request = _find(request)
    try:
        if route is None or route.socket is None:
            paths = ", ".join(each.path for each in ROUTES if each.socket)
            raise Refusal(404, "not_found", f"WebSockets are taken at {paths}")
        await route.socket(worker, _authorized(route, request, worker.settings), handshake)
    except Refusal as refusal:
        worker.count_refusal(refusal, peer=request.peer)
        answer = refusal.response
        await handshake.reject(answer.status, answer.headers, answer.body)


def refuse(worker: Worker, request: Request, refusal: Refusal) -> Response:
    if request.method == "POST":  # Other methods only ask, or belong to a call that was let in.
        worker.count_refusal(refusal, peer=request.peer)
    return _for_origin(refusal.response, request, worker.settings)


def _find(request: Request) -> tuple[Route | None, Request]:
    for route in ROUTES:
        pattern = re.sub(r"\{(\w+)}", r"(?P<\1>[^/]+)", route.path)
        if found := re.fullmatch(re.sub(r"\{(\w+)\*}", r"(?P<\1>.+)", pattern), request.path):
            return route, evolve(request, path_params=found.groupdict())
    return None, request


def _authorized(route: Route, request: Request, settings: Settings) -> Request:
    return evolve(request, claims=route.authorize(request, settings) if route.authorize else {})


def _preflight(request: Request, methods: str) -> Response:
    asked = request.headers.get("access-control-request-headers", "")
    allow = {"access-control-allow-methods": methods, "access-control-allow-headers": asked}
    return Response.text(200, "ok", allow)


def _for_origin(answer: Response, request: Request, settings: Settings) -> Response:
    """Let the pages of a site that `origins` names read the answer."""
    origin = request.headers.get("origin", "")
    if origin.lower() not in settings.origins:
        return answer
    return evolve(answer, headers={**answer.headers, "access-control-allow-origin": origin})
