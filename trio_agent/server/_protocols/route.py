"""A row of the route table."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeAlias

from attrs import frozen

from .. import _access
from .._http import Handshake, Request, Response
from .._settings import Settings
from .._worker import Worker

Responder: TypeAlias = Callable[[Worker, Request], Awaitable[Response]]


@frozen
class Route:
    path: str
    """`{name}` stands for one segment and `{name*}` for the rest, in `Request.path_params`."""
    methods: Mapping[str, Responder]
    """GET also serves HEAD."""
    socket: Callable[[Worker, Request, Handshake], Awaitable[None]] | None = None
    """Takes a request for a WebSocket. The socket closes when this returns."""
    authorize: Callable[[Request, Settings], Mapping[str, str]] | None = _access.authorize
    """Returns the caller's claims, or raises `Refusal`. None lets anyone in."""
