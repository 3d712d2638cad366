"""Requests, responses and sockets, apart from whichever library carries them."""

import json
from collections.abc import Callable, Mapping
from typing import Protocol, Self, runtime_checkable
from urllib.parse import parse_qsl

from attrs import field, frozen

from ..actors.errors import TrioAgentError

MAX_BODY = 1 << 16
BODY_TIMEOUT = 5.0


@frozen
class Request:
    method: str
    path: str
    """Below the prefix."""
    query: Mapping[str, str] = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """Names are in lower case."""
    peer: str | None = None
    """The client's IP address, unless it came through a Unix socket."""
    prefix: str = ""
    body: bytes = field(default=b"", repr=False)
    path_params: Mapping[str, str] = field(factory=dict)
    """What stood for each `{name}` in the route's path."""
    claims: Mapping[str, str] = field(factory=dict, repr=False)
    """What the route's `authorize` returned."""


def parse_query(query: bytes) -> dict[str, str]:
    return dict(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


@frozen
class Response:
    status: int
    body: bytes
    headers: Mapping[str, str]

    @classmethod
    def of(
        cls, status: int, body: bytes, kind: str, extra: Mapping[str, str] | None = None
    ) -> Self:
        headers = {
            "content-type": kind,
            "cache-control": "no-store",
            "x-content-type-options": "nosniff",
        }
        return cls(status, body, headers | dict(extra or {}))

    @classmethod
    def text(cls, status: int, message: str, extra: Mapping[str, str] | None = None) -> Self:
        body = f"{message}\n".encode(errors="replace")
        return cls.of(status, body, "text/plain; charset=utf-8", extra)

    @classmethod
    def json(cls, status: int, value: object) -> Self:
        return cls.of(status, json.dumps(value).encode(), "application/json")


class CallRefused(TrioAgentError):
    """Raise this in a handler to turn a call away. The caller is shown the message."""


class Refusal(Exception):
    """The server turns a request away. A route may raise this until it has accepted a socket."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.is_counted = False
        extra = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status)
        self.response = Response.text(status, f"{reason}: {message}", extra)


def check_body_size(size: int) -> None:
    if size > MAX_BODY:
        raise Refusal(413, "too_big", f"a request's body may have {MAX_BODY} bytes")


class Socket(Protocol):
    async def receive(self) -> str | bytes:
        """Raises `SocketClosed`."""

    def send(self, message: str | bytes) -> None:
        """Queue a message. Raises `SocketFull` or `SocketClosed`."""

    async def aclose(self, code: int = 1000, reason: str = "") -> None:
        """Send what is queued and close, within a bounded time."""


@runtime_checkable
class PushingSocket(Socket, Protocol):
    async def push_to(self, take: Callable[[str | bytes], None]) -> None:
        """A cheaper loop around `receive`. It ends by raising `SocketClosed`."""


class Handshake(Protocol):
    async def accept(self) -> Socket: ...

    async def reject(self, status: int, headers: Mapping[str, str], body: bytes) -> None: ...
