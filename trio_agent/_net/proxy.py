"""Which proxy serves an address, by the usual variables, and tunnels through it for WebSockets."""

import base64
import importlib.util
import ipaddress
import urllib.request
from urllib.parse import SplitResult, unquote, urlsplit

import h11
import trio

from ..actors.errors import ConfigError

PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


def is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def proxy_for(url: str) -> str | None:
    """From HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY. This machine is reached directly."""
    parts = urlsplit(url)
    if is_this_machine(parts.hostname or ""):
        return None
    proxies = urllib.request.getproxies()
    name = next((n for n in (parts.scheme.replace("ws", "http"), "all") if proxies.get(n)), None)
    if name is None or urllib.request.proxy_bypass(parts.netloc):
        return None
    proxy = proxies[name].strip()
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    _check(proxy, f"{name.upper()}_PROXY")
    return proxy


def _check(proxy: str, variable: str) -> None:
    # The value is never quoted, because it may hold a password.
    try:
        parts = urlsplit(proxy)
        valid = parts.scheme in PROXY_PORTS and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"{variable} must be an http, https or socks5 address")
    if parts.scheme.startswith("socks") and importlib.util.find_spec("socksio") is None:
        raise ConfigError(f"{variable} names a SOCKS proxy: pip install 'trio-agent[socks]'")


async def open_tunnel(stream: trio.abc.Stream, proxy: SplitResult, host: str, port: int) -> None:
    """Have the proxy at the other end of `stream` join it to the host, or raise `OSError`."""
    login = proxy.username and [unquote(x or "").encode() for x in (proxy.username, proxy.password)]
    tunnel = _socks_tunnel if proxy.scheme.startswith("socks") else _http_tunnel
    await tunnel(stream, host, port, login or None)


async def _http_tunnel(
    stream: trio.abc.Stream, host: str, port: int, login: list[bytes] | None
) -> None:
    target = (f"[{host}]:{port}" if ":" in host else f"{host}:{port}").encode("idna")
    headers = [(b"Host", target)]
    if login:
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(b":".join(login))))
    http = h11.Connection(h11.CLIENT)
    await stream.send_all(http.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    try:
        while not isinstance(event := http.next_event(), h11.Response):
            http.receive_data(bytes(await stream.receive_some()))
    except h11.ProtocolError:
        raise OSError("the proxy did not answer in HTTP") from None
    if event.status_code // 100 != 2:
        raise OSError(f"the proxy refused with HTTP {event.status_code}")


async def _socks_tunnel(
    stream: trio.abc.Stream, host: str, port: int, login: list[bytes] | None
) -> None:
    from socksio import SOCKSError, socks5

    socks, methods = socks5.SOCKS5Connection(), socks5.SOCKS5AuthMethod

    async def ask(request: socks5.SOCKS5RequestType, field: str, wanted: object) -> None:
        try:
            socks.send(request)
            await stream.send_all(socks.data_to_send())
            answer = getattr(socks.receive_data(bytes(await stream.receive_some())), field, None)
        except SOCKSError:
            raise OSError("the proxy did not answer in SOCKS 5") from None
        if answer != wanted:
            raise OSError(f"the proxy refused ({getattr(answer, 'name', 'the login')})")

    method = methods.USERNAME_PASSWORD if login else methods.NO_AUTH_REQUIRED
    await ask(socks5.SOCKS5AuthMethodsRequest([method]), "method", method)
    if login:
        await ask(socks5.SOCKS5UsernamePasswordRequest(*login), "success", True)  # type: ignore[arg-type]
    connect = socks5.SOCKS5CommandRequest.from_address(socks5.SOCKS5Command.CONNECT, (host, port))
    await ask(connect, "reply_code", socks5.SOCKS5ReplyCode.SUCCEEDED)
