"""Serve calls from browsers, apps, LiveKit rooms and phone carriers."""

from ..transports.livekit import LiveKitAccount
from ._access import sign_token
from ._call import Call, Handler
from ._hosts.asgi import ASGIApp
from ._hosts.listener import Server, open_server, serve
from ._http import CallRefused
from ._logs import JSONFormatter
from ._protocols.carriers.accounts import PlivoAccount, TelnyxAccount, TwilioAccount
from ._settings import Limits, Settings

__all__ = [
    "ASGIApp",
    "Call",
    "CallRefused",
    "Handler",
    "JSONFormatter",
    "Limits",
    "LiveKitAccount",
    "PlivoAccount",
    "Server",
    "Settings",
    "TelnyxAccount",
    "TwilioAccount",
    "open_server",
    "serve",
    "sign_token",
]
