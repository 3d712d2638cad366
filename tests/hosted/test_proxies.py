"""HTTP and WebSockets take the same proxies, and trust the same certificates."""

import base64
import ssl
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio
import trustme
from openai_driving import generate, opened, text_of
from openai_http_server import open_http_server

from trio_agent import ConfigError, ProviderError
from trio_agent._net import websocket as ws
from trio_agent._net.proxy import proxy_for
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.providers.openai import OpenAILLM

HOST = "vendor.invalid"
"""Only the test's proxy, which sends everything to the test's server, can reach it."""


@pytest.fixture
def tls(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


@asynccontextmanager
async def listening(handle):
    async def serve(stream):
        with suppress(trio.BrokenResourceError, ws.SocketError):
            await handle(stream)

    async with open_service_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, serve, 0, host="127.0.0.1"))
        yield listener.socket.getsockname()[1]


async def pipe(source, sink, scope):
    with suppress(trio.BrokenResourceError):
        async for data in source:
            await sink.send_all(data)
    scope.cancel()


async def proxy(port, client):
    """Speaks HTTP or SOCKS 5, and wants the login me:p@ss."""
    hello = await client.receive_some()
    if hello.startswith(b"CONNECT"):
        allowed = base64.b64encode(b"me:p@ss") in hello and HOST.encode() in hello
        await client.send_all(b"HTTP/1.1 %d X\r\n\r\n" % (200 if allowed else 407))
    else:
        await client.send_all(b"\x05\x02")
        allowed = await client.receive_some() == b"\x01\x02me\x04p@ss"
        await client.send_all(b"\x01\x00" if allowed else b"\x01\x01")
        if allowed := allowed and HOST.encode() in await client.receive_some():
            await client.send_all(b"\x05\x00\x00\x01" + bytes(6))
    if allowed:
        async with (
            await trio.open_tcp_stream("127.0.0.1", port) as server,
            trio.open_nursery() as n,
        ):
            n.start_soon(pipe, client, server, n.cancel_scope)
            n.start_soon(pipe, server, client, n.cancel_scope)


@pytest.mark.parametrize(("variable", "scheme"), [("HTTPS_PROXY", "http"), ("ALL_PROXY", "socks5")])
async def test_both_go_through_a_proxy(tls, monkeypatch, variable, scheme):
    async def greet(stream):
        async with ws.upgrade(trio.SSLStream(stream, tls, server_side=True)) as request:
            (await request.accept()).send("hello")

    async with listening(greet) as port, listening(partial(proxy, port)) as at:
        monkeypatch.setenv(variable, f"{scheme}://me:p%40ss@127.0.0.1:{at}")
        async with ws.connect(f"wss://{HOST}") as socket:
            assert await socket.receive() == "hello"
        monkeypatch.setenv(variable, f"{scheme}://me:hush@127.0.0.1:{at}")
        with pytest.raises(ws.SocketError, match=r"through 127.0.0.1: the proxy refused") as caught:
            async with ws.connect(f"wss://{HOST}"):
                pass
        assert "hush" not in str(caught.value)
    async with open_http_server(tls=tls) as server:
        port = int(server.url.rpartition(":")[2].removesuffix("/v1"))
        async with listening(partial(proxy, port)) as at:
            monkeypatch.setenv(variable, f"{scheme}://me:p%40ss@127.0.0.1:{at}")
            async with opened(OpenAILLM(base_url=f"https://{HOST}")) as llm:
                assert text_of(await generate(llm)) == "Hello there. "
            monkeypatch.setenv(variable, f"{scheme}://me:hush@127.0.0.1:{at}")
            async with opened(OpenAILLM(base_url=f"https://{HOST}")) as llm:
                with pytest.raises(ProviderError, match="through the proxy"):
                    await generate(llm)


def test_this_machine_and_no_proxy_are_direct(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", ".corp.invalid")
    hosts = ["127.0.0.1:1", "127.8.0.1", "localhost", "[::1]:2", "llm.corp.invalid", HOST]
    assert [proxy_for(f"ws://{host}") for host in hosts] == [
        *[None] * 5,
        "http://proxy.invalid:3128",
    ]
    assert proxy_for(f"https://{HOST}") is None


def test_a_proxy_that_cannot_be_used_is_named_and_not_quoted(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hush@proxy.invalid")
    with pytest.raises(ConfigError, match=r"^ALL_PROXY must be an http, https or socks5 address$"):
        proxy_for(f"wss://{HOST}")
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.invalid")
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"trio-agent\[socks\]"):
        proxy_for(f"wss://{HOST}")
