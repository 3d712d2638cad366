"""The certificates that every HTTP client and every WebSocket trusts."""

import functools
import os
import ssl

from ..actors.core.clock import run_blocking
from ..actors.core.runtime import Runtime

_OVERRIDES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


async def shared_tls(runtime: Runtime) -> ssl.SSLContext:
    """For HTTP. Made once, in a thread: loading certificates would hold up every call's audio."""
    return await runtime.shared(_load_for_http, lambda: run_blocking(_load_for_http))


async def socket_tls() -> ssl.SSLContext:
    """For WebSockets, which are also opened outside a runtime."""
    return await run_blocking(lambda: _load_once(*map(os.environ.get, _OVERRIDES)))


def _load(file: str | None, folder: str | None) -> ssl.SSLContext:
    """The system's store holds a company's own authority, and certifi's serves a bare image."""
    import certifi

    context = ssl.create_default_context()
    if not (file or folder):
        context.load_verify_locations(certifi.where())
    return context


_load_once = functools.cache(_load)


def _load_for_http() -> ssl.SSLContext:
    import httpx

    context = _load(*map(os.environ.get, _OVERRIDES))
    # The first transport imports much of the HTTP stack, which is slow too.
    httpx.AsyncHTTPTransport(verify=context)
    return context
