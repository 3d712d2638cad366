"""HTTP clients that use the same certificates and proxies as the WebSockets."""

from typing import Any

import httpx

from ..actors.core.runtime import Runtime
from .proxy import proxy_for
from .tls import shared_tls


async def new_http_client(runtime: Runtime, url: str, **settings: Any) -> httpx.AsyncClient:
    """A client for the host of `url`, to use in `async with`. `settings` are httpx's."""
    tls, address, proxy = await shared_tls(runtime), proxy_for(url), None
    if address is not None:
        proxy = httpx.Proxy(address, ssl_context=tls if address.startswith("https:") else None)
    return httpx.AsyncClient(verify=tls, proxy=proxy, trust_env=False, **settings)
