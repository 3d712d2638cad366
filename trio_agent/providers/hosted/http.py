"""A call's warm HTTP client, with every fault as a `ProviderError`."""

import copy
import ssl
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, Self, cast
from urllib.parse import urlsplit

import httpx
import trio

from ..._net.http import new_http_client
from ..._net.tls import shared_tls
from ...actors.core.channels import open_service_nursery
from ...actors.core.clock import real_time
from ...actors.core.runtime import CallContext, Runtime
from ...actors.errors import ConfigError
from .account import Account
from .provider import HostedProvider

LONGEST_MESSAGE = 1 << 20
_KEEP_IDLE = 120.0
_FAULTS = (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError)


class ResponseBody:
    """A response's bytes, as they arrive."""

    def __init__(self, account: Account, kind: str, pieces: AsyncIterator[bytes]) -> None:
        self.kind = kind
        self._account, self._pieces = account, pieces

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._pieces

    async def read(self) -> bytes:
        data = bytearray()
        async for piece in self:
            data += piece
            if len(data) > LONGEST_MESSAGE:
                raise self._account.error("the answer is far too long")
        return bytes(data)


class HTTPClient:
    def __init__(self, http: httpx.AsyncClient, account: Account) -> None:
        self._http, self._account = http, account
        self._lost_connection = trio.Event()

    @asynccontextmanager
    async def post(self, path: str, **content: Any) -> AsyncIterator[ResponseBody]:
        """Leaving before the end closes the connection, which is what stops the server's work."""
        account = self._account
        url = account.endpoint(path)
        try:
            with real_time():
                async with (
                    self._http.stream("POST", url, headers=account.headers(), **content) as reply,
                    aclosing(cast(AsyncGenerator[bytes], reply.aiter_bytes())) as pieces,
                ):
                    body = ResponseBody(account, reply.headers.get("content-type", ""), pieces)
                    if not reply.is_success:
                        raise account.status_error(
                            reply.status_code, await body.read(), reply.headers
                        )
                    yield body
        except _FAULTS as error:
            raise account.error(_explain(error, urlsplit(url).netloc)) from None
        except trio.Cancelled:
            self._lost_connection.set()
            raise

    async def keep_warm(self, path: str) -> None:
        """Shake hands ahead of need: at the start, and after a barge-in has cost a connection."""
        url = self._account.endpoint(path)
        while True:
            self._lost_connection = trio.Event()
            # The next real request reports whatever is wrong.
            with suppress(*_FAULTS, ConfigError), trio.move_on_after(10):
                await self._http.head(url, headers=self._account.headers())
            await self._lost_connection.wait()


def _explain(error: Exception, host: str) -> str:
    cause = str(error) or type(error).__name__
    if isinstance(error, httpx.ProxyError):
        return f"cannot reach {host} through the proxy ({cause})"
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        return f"cannot reach {host} ({cause}). Is the server up, and base_url right?"
    return f"lost the connection to {host} ({cause})"


class HTTPProvider(HostedProvider):
    """Each call has its own `client`, whose connection is opened before it is needed."""

    warm_path = "models"
    """Where to send the HEAD request that opens a connection. Any answer will do."""
    _client: HTTPClient | None = None

    @property
    def client(self) -> HTTPClient:
        return self._opened(self._client)

    async def prepare(self, runtime: Runtime) -> None:
        await super().prepare(runtime)
        await shared_tls(runtime)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        http = await new_http_client(
            call.runtime,
            self.account.http_url(""),
            timeout=httpx.Timeout(None, connect=self.liveness),
            limits=httpx.Limits(max_connections=16, keepalive_expiry=_KEEP_IDLE),
        )
        opened = copy.copy(self)
        opened._client = HTTPClient(http, self.account)
        async with http, open_service_nursery() as nursery:
            if self.account.http_url("").startswith("https:"):
                nursery.start_soon(opened._client.keep_warm, self.warm_path)
            yield opened
