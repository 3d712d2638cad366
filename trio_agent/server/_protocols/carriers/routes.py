"""The carriers' rows of the route table."""

from ..._http import Handshake, Refusal, Request, Response, parse_query
from ..._worker import Worker
from ..route import Route
from ..socket_transport import explain_socket
from . import plivo, relay, telnyx, twilio_access
from .twilio import TwilioTransport, live_calls


async def _take_status(worker: Worker, request: Request) -> Response:
    if call := (await live_calls(worker)).get(request.path_params["key"]):
        form = parse_query(request.body)
        call.take_status(form.get("CallSid", ""), form.get("CallStatus", ""))
    elif url := relay.other_worker(worker, request):
        return await relay.relay_post(worker, request, url)
    return Response.of(200, b"<Response />", "text/xml")


async def _take_stream(worker: Worker, request: Request, handshake: Handshake) -> None:
    """A stream of a call that has its slot already, so it is let in when full or draining."""
    call = (await live_calls(worker)).get(request.path_params["key"])
    if call is not None and call.expects_socket:
        await call.accept(handshake)
    elif call is None and (url := relay.other_worker(worker, request)):
        await relay.relay_socket(worker, request, handshake, url)
    else:
        raise Refusal(404, "not_found", "no call is waiting for this stream")


_EXPLAIN, _SIGNED = {"GET": explain_socket}, twilio_access.require_signature

CARRIER_ROUTES = [
    Route("/twilio", _EXPLAIN, TwilioTransport.take_call, twilio_access.authorize),
    Route("/twilio/stream/{worker}/{key}", {}, _take_stream, _SIGNED),
    Route("/twilio/status/{worker}/{key}", {"POST": _take_status}, None, _SIGNED),
    Route("/telnyx", _EXPLAIN, telnyx.TelnyxTransport.take_call, telnyx.authorize),
    Route("/plivo", _EXPLAIN, plivo.PlivoTransport.take_call, plivo.authorize),
]
