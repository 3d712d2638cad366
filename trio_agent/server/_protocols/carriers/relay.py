"""Passes a carrier's request on to the worker that has its call.

A balancer gives each request to any worker. So every address that we give a carrier names the
call's own worker, and the carrier's signature shows that the address is ours.
"""

import base64
from contextlib import suppress

import httpx
import trio

from ...._net import websocket
from ...._net.tls import shared_tls
from ..._http import Handshake, Refusal, Request, Response, Socket
from ..._worker import Worker
from .base import public_place

RELAYED_FOR = "x-trio-agent-relayed-for"
"""The host and prefix that the carrier signed. A request that has this is not relayed again."""
_TIMEOUT = 5.0
_NO_ADDRESS = "-"


def worker_name(worker: Worker) -> str:
    """This worker's address, as one segment of a path."""
    return base64.urlsafe_b64encode((worker.url or "").encode()).decode().rstrip("=") or _NO_ADDRESS


def other_worker(worker: Worker, request: Request) -> str | None:
    """The request's URL at the worker that it names, unless that is this one."""
    name = request.path_params["worker"]
    if name in (worker_name(worker), _NO_ADDRESS) or RELAYED_FOR in request.headers:
        return None
    try:
        return base64.urlsafe_b64decode(name + "==").decode().rstrip("/") + request.path
    except ValueError:
        return None


def _headers(worker: Worker, request: Request) -> dict[str, str]:
    kept = {k: v for k, v in request.headers.items() if k.startswith(("x-twilio-", "content-type"))}
    return kept | {RELAYED_FOR: "".join(public_place(request, worker.settings))}


def _unreachable() -> Refusal:
    return Refusal(502, "worker_unreachable", "the worker that has this call cannot be reached")


async def relay_post(worker: Worker, request: Request, url: str) -> Response:
    tls = await shared_tls(worker.runtime)
    try:
        async with httpx.AsyncClient(verify=tls, trust_env=False, timeout=_TIMEOUT) as client:
            answer = await client.post(url, content=request.body, headers=_headers(worker, request))
    except httpx.HTTPError:
        raise _unreachable() from None
    return Response.of(answer.status_code, answer.content, answer.headers.get("content-type", ""))


async def relay_socket(worker: Worker, request: Request, handshake: Handshake, url: str) -> None:
    accepted = False
    try:
        with worker.delay_drain():
            target, headers = url.replace("http", "ws", 1), _headers(worker, request)
            async with websocket.connect(target, headers) as inner:
                outer, accepted = await handshake.accept(), True
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(_pump, outer, inner, nursery.cancel_scope)
                    nursery.start_soon(_pump, inner, outer, nursery.cancel_scope)
    except websocket.SocketRefused as refusal:
        raise Refusal(refusal.status, "not_found", "the call's worker refused it") from None
    except websocket.SocketError:
        if not accepted:
            raise _unreachable() from None


async def _pump(source: Socket, sink: Socket, both: trio.CancelScope) -> None:
    with suppress(websocket.SocketError):
        while True:
            sink.send(await source.receive())
    await sink.aclose()
    both.cancel()
