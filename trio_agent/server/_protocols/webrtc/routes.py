"""The requests that set a WebRTC call up, as Pipecat's clients make them."""

import base64
import json
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import trio

from ....actors.errors import ConfigError, TrioAgentError
from ... import _access
from ..._http import Refusal, Request, Response
from ..._settings import Settings
from ..._worker import Worker
from ..messages import BadMessage, parse_object
from ..route import Route
from .ice import parse_ice_server

if TYPE_CHECKING:
    from .transport import WebRTCTransport

_MAX_START_BODY = 4096


def import_libraries() -> None:
    """They take a while and much memory, so a server that gets no offer does without them."""
    try:
        import_module(".transport", __package__)
    except ImportError as error:
        missing = f"WebRTC needs {error.name}: pip install 'trio-agent[webrtc]'"
        raise ConfigError(missing) from None
    import_module(".opus", __package__).library()


async def describe(worker: Worker, request: Request) -> Response:
    """Whether a call would be let in, and the ICE servers for it."""
    _access.authorize(request, worker.settings)
    await _need_libraries(worker)
    worker.admission.check()
    return Response.json(200, _ice_config(worker.settings))


async def start(worker: Worker, request: Request) -> Response:
    """The offer that follows may reach another worker, so the session's id holds its data."""
    await _need_libraries(worker)
    worker.admission.check()
    data = json.dumps(_params(_json_body(request).get("body")) if request.body else {}).encode()
    if len(data) > _MAX_START_BODY:
        raise Refusal(413, "too_big", f"'body' may have {_MAX_START_BODY} bytes")
    session_id = base64.urlsafe_b64encode(data).decode().rstrip("=")
    return Response.json(200, {"sessionId": session_id, "iceConfig": _ice_config(worker.settings)})


async def take_offer(worker: Worker, request: Request) -> Response:
    transport, claims = await _identify(worker, request)
    from . import sdp
    from .pump import Pump
    from .transport import WebRTCTransport

    body = _json_body(request)
    if body.get("type") != "offer" or not isinstance(body.get("sdp"), str):
        raise sdp.bad_offer("the body needs 'sdp', and 'type' must be \"offer\"")
    offer, candidates = sdp.read_offer(body["sdp"])
    if transport is None:
        params = _call_params(request, body)
        transport = WebRTCTransport(worker.settings, await Pump.of(worker.runtime), params)
        await worker.start_call(transport, claims)
    answer = await transport.negotiate(
        offer,
        candidates,
        restart=body.get("restart_pc") is True,
        is_local=_access.is_loopback(request.peer or "localhost"),
    )
    return Response.json(200, {"sdp": answer, "type": "answer", "pc_id": transport.pc_id})


async def take_candidates(worker: Worker, request: Request) -> Response:
    transport, _ = await _identify(worker, request)
    from . import sdp

    listed = _json_body(request).get("candidates")
    if transport is None or not isinstance(listed, list):
        raise sdp.bad_offer("the body needs 'pc_id' and 'candidates'")
    await transport.add_candidates(list(filter(None, map(sdp.read_candidate, listed))))
    return Response.json(200, {"status": "success"})


async def hang_up(worker: Worker, request: Request) -> Response:
    transport, _ = await _identify(worker, request)
    if transport is None:
        raise Refusal(400, "bad_request", "the body needs 'pc_id'")
    transport.life.end("hang_up" if transport.answered else "no_connection")
    return Response.json(200, {"status": "success"})


async def _identify(
    worker: Worker, request: Request
) -> tuple["WebRTCTransport | None", Mapping[str, str]]:
    """The live call that a request names, or else the claims of a new caller.

    A call's `pc_id` is proof enough, since its token may have expired by the time it reconnects.
    """
    try:
        pc_id = _json_body(request).get("pc_id")
    except Refusal:
        pc_id = None
    if isinstance(pc_id, str) and pc_id.isascii():
        for call in worker.calls.values():
            if call.kind == "webrtc" and _access.same_secret(pc_id, cast(Any, call).pc_id):
                return cast("WebRTCTransport", call), {}
    claims = _access.authorize(request, worker.settings)
    await _need_libraries(worker)
    if pc_id:
        # Pipecat's client reconnects by itself. It must not get a new call when its own has ended.
        raise Refusal(404, "not_found", "this server has no call with that pc_id")
    return None, claims


async def _need_libraries(worker: Worker) -> None:
    try:
        await worker.runtime.shared(__name__, lambda: trio.to_thread.run_sync(import_libraries))
    except TrioAgentError as error:
        raise Refusal(501, "no_webrtc", str(error)) from None


def _ice_config(settings: Settings) -> dict[str, object]:
    return {"iceServers": [parse_ice_server(url) for url in settings.ice_servers]}


def _json_body(request: Request) -> dict[str, Any]:
    try:
        return parse_object(request.body)
    except BadMessage:
        raise Refusal(400, "bad_request", "the body must be a JSON object") from None


def _call_params(request: Request, body: Mapping[str, Any]) -> dict[str, str]:
    params = {name: value for name, value in request.query.items() if name != "token"}
    if session_id := request.path_params.get("session"):
        try:
            params |= _params(parse_object(base64.urlsafe_b64decode(session_id + "==")))
        except (ValueError, BadMessage):
            raise Refusal(404, "not_found", "that session did not come from /start") from None
    return params | _params(body.get("requestData", body.get("request_data")))


def _params(data: object) -> dict[str, str]:
    """`Call.params` holds strings, so other values stay JSON."""
    fields = data if isinstance(data, dict) else {} if data is None else {"data": data}
    return {
        name: each if isinstance(each, str) else json.dumps(each) for name, each in fields.items()
    }


def _check_origin(request: Request, settings: Settings) -> Mapping[str, str]:
    _access.check_origin(request, settings)
    return {}


_OFFER = {"GET": describe, "POST": take_offer, "PATCH": take_candidates, "DELETE": hang_up}
WEBRTC_ROUTES = [
    # These two ask for a token themselves, unless the request belongs to a live call.
    Route("/api/offer", _OFFER, authorize=_check_origin),
    Route("/sessions/{session}/api/offer", _OFFER, authorize=_check_origin),
    Route("/start", {"POST": start}),
]
