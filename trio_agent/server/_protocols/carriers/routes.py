"""The carriers' rows of the route table."""

from ..route import Route
from ..socket_transport import explain_socket
from . import twilio, twilio_access

CARRIER_ROUTES = [
    Route("/twilio", {"GET": explain_socket}, twilio.take_call, twilio_access.authorize),
]
