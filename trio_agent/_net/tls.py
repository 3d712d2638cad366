"""The TLS context that all the HTTP clients of a runtime share."""

import ssl

import httpx

from ..actors.core.clock import run_blocking
from ..actors.core.runtime import Runtime


async def shared_tls(runtime: Runtime) -> ssl.SSLContext:
    """Made once, in a thread: loading the certificates would hold up every call's audio."""
    return await runtime.shared(_load_tls, lambda: run_blocking(_load_tls))


def _load_tls() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    # The first transport imports much of the HTTP stack, which is slow too.
    httpx.AsyncHTTPTransport(verify=context)
    return context
