import ssl
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest
import trio
import trustme

from trio_agent._net import websocket as ws
from trio_agent.actors.core.channels import open_service_nursery


@asynccontextmanager
async def listening(handler):
    async with open_service_nursery() as nursery:
        (listener,) = await nursery.start(partial(trio.serve_tcp, handler, 0, host="127.0.0.1"))
        yield f"ws://127.0.0.1:{listener.socket.getsockname()[1]}"


def accepting(talk, **limits):
    async def handle(stream):
        head = await stream.receive_some()
        with suppress(ws.SocketError):
            async with ws.upgrade(stream, head, limits=ws.SocketLimits(**limits)) as request:
                await talk(await request.accept(), request)

    return listening(handle)


async def idle(*_):
    await trio.sleep_forever()


async def echo(socket, request):
    async for message in socket:
        socket.send(message)


async def test_the_server_sees_the_request_and_says_why_it_closes():
    async def talk(socket, request):
        socket.send(f"{request.target} {request.headers['x-key']}")
        await socket.aclose(4001, "no")

    async with accepting(talk) as url, ws.connect(f"{url}/a?b=c", {"X-Key": "d"}) as socket:
        assert [message async for message in socket] == ["/a?b=c d"]
        with pytest.raises(ws.SocketClosed, match="4001 no"):
            socket.send("late")


@pytest.mark.parametrize("body", [b"", b"slow down"])
async def test_a_refusal_has_its_status_headers_and_body(body):
    async def handle(stream):
        async with ws.upgrade(stream) as request:
            await request.reject(429, {"Retry-After": "3"}, body)

    async with listening(handle) as url:
        with pytest.raises(ws.SocketRefused) as caught:
            async with ws.connect(url):
                pass
    refusal = caught.value
    assert (refusal.status, refusal.headers["retry-after"], refusal.body) == (429, "3", body)


@pytest.mark.parametrize("answer", [b"", b"not http\r\n\r\n"])
async def test_a_broken_handshake_does_not_wait_for_the_deadline(answer):
    async def handle(stream):
        await stream.receive_some()
        await stream.send_all(answer)

    async with listening(handle) as url:
        with pytest.raises(ws.SocketError, match="broke off"):
            async with ws.connect(url):
                pass


async def test_a_silent_server_misses_the_deadline():
    async with listening(idle) as url:
        with pytest.raises(ws.SocketError, match="timed out"):
            async with ws.connect(url, limits=ws.SocketLimits(open_timeout=0.05)):
                pass


async def test_cancelled_pings_and_reads_lose_nothing():
    sent = [bytes([n]) * 200_000 for n in range(15)]
    async with accepting(echo) as url, ws.connect(url) as socket:
        for message in sent:
            socket.send(message)
            for wait in (socket.ping, socket.receive):
                with trio.move_on_after(0):
                    await wait()
        assert [await socket.receive() for _ in sent] == sent
        await socket.ping()


async def test_a_shielded_close_flushes_during_cancellation():
    got, done = [], trio.Event()

    async def talk(socket, request):
        got.extend([message async for message in socket])
        got.append(socket.closed.code)
        done.set()

    async with accepting(talk) as url:
        with trio.CancelScope() as scope:
            async with ws.connect(url, limits=ws.SocketLimits(close_timeout=30)) as socket:
                scope.cancel()
                socket.send("bye")
                with trio.CancelScope(shield=True):
                    await socket.aclose(1001)
        await done.wait()
    assert got == ["bye", 1001]


async def test_a_peer_that_never_reads_overflows_the_buffer_and_cannot_hold_the_close():
    limits = ws.SocketLimits(send_buffer=1 << 20, close_timeout=0.05)
    async with accepting(idle, receive_queue=1) as url:
        async with ws.connect(url, limits=limits) as socket:
            with pytest.raises(ws.SocketFull):
                while True:
                    socket.send(bytes(100_000))
                    await trio.sleep(0.001)
            assert socket.closed is None
            assert socket.buffered <= limits.send_buffer
        assert socket.closed is not None


async def test_an_oversized_message_closes_the_socket():
    async with accepting(echo, max_message_size=10) as url, ws.connect(url) as socket:
        socket.send(bytes(11))
        with pytest.raises(ws.SocketClosed, match="1009"):
            await socket.receive()


async def test_tls_needs_a_trusted_certificate(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)

    async def handle(stream):
        with suppress(ws.SocketError):
            async with ws.upgrade(trio.SSLStream(stream, context, server_side=True)) as request:
                await echo(await request.accept(), request)

    async with listening(handle) as url:
        url = url.replace("ws:", "wss:")
        with pytest.raises(ws.SocketError, match="CERTIFICATE_VERIFY_FAILED"):
            async with ws.connect(url):
                pass
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        async with ws.connect(url) as socket:
            socket.send("hello")
            assert await socket.receive() == "hello"


async def test_a_closed_port_is_named_with_the_cause_and_without_the_query():
    async with listening(idle) as url:
        pass
    with pytest.raises(ws.SocketError, match=r"cannot reach 127.0.0.1:\d+: Connection refused$"):
        async with ws.connect(f"{url}/?token=secret"):
            pass
