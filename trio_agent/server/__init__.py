"""Serve calls from browsers, WebSocket clients and Twilio."""

from ._access import sign_token
from ._asgi import ASGIApp
from ._call import Call, Handler
from ._listener import Server, open_server, serve
from ._logs import JSONFormatter
from ._settings import Limits, Settings, TwilioAccount
from ._wire import CallRefused

__all__ = [
    "ASGIApp",
    "Call",
    "CallRefused",
    "Handler",
    "JSONFormatter",
    "Limits",
    "Server",
    "Settings",
    "TwilioAccount",
    "open_server",
    "serve",
    "sign_token",
]
