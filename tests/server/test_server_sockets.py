"""The Trio host's own WebSocket, against frames that wsproto's client writes."""

import random
import socket
from contextlib import AsyncExitStack

import pytest
import trio
from server_kit import dial, eventually, scripted_graph, serving
from wsproto.frame_protocol import FrameProtocol

from trio_agent._net.websocket import SocketClosed, SocketFull
from trio_agent.actors.core.runtime import open_runtime
from trio_agent.server import Limits
from trio_agent.server._hosts.frames import FrameReader, Ping
from trio_agent.server._hosts.poller import Poller
from trio_agent.server._hosts.trio_socket import TrioSocket


def client():
    return FrameProtocol(client=True, extensions=[])


@pytest.mark.parametrize("seed", range(20))
def test_messages_come_whole_however_they_are_fragmented_and_split(seed):
    rng, writer, wire, sent = random.Random(seed), client(), b"", []
    for _ in range(12):
        size = rng.choice([0, 1, 3, 125, 126, 640, 65535, 65536])
        message = rng.choice([rng.randbytes(size), "é" * (size // 2)])
        if cut := rng.choice([0, 0, rng.randint(0, len(message))]):
            wire += writer.send_data(message[:cut], fin=False) + writer.ping(b"hi")
            sent.append(Ping(b"hi"))
        wire += writer.send_data(message[cut:])
        sent.append(message)
    reader, got, wire = FrameReader(1 << 17), [], bytes(wire)
    while wire:
        size = rng.choice([1, 2, 7, 700, 70000])
        got, wire = [*got, *reader.read(wire[:size])], wire[size:]
    assert got == sent


@pytest.mark.parametrize(
    ("write", "code"),
    [
        (lambda c: c.close(4000, "bye"), 4000),
        (lambda c: c.send_data(bytes(2000))[:8], 1009),
        (lambda c: c.send_data(bytes(600), fin=False) + c.send_data(bytes(600)), 1009),
        (lambda c: b"\x82\x01x", 1002),
        (lambda c: b"\xc2\x80\0\0\0\0", 1002),
        (lambda c: c.send_data(b"a", fin=False) + client().send_data(b"b"), 1002),
        (lambda c: b"\x81\x81\0\0\0\0\xff", 1007),
        (lambda c: c.ping(b"") * 1001, 1008),
    ],
    ids=["close", "big", "big in parts", "no mask", "reserved", "mixed", "not UTF-8", "pings"],
)
def test_a_close_or_a_fault_gives_its_code(write, code):
    with pytest.raises(SocketClosed) as caught:
        list(FrameReader(1024).read(bytes(write(client()))))
    assert caught.value.code == code


async def test_a_client_that_stops_reading_fills_a_bounded_backlog_and_loses_nothing(nursery):
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    async with open_runtime() as runtime:
        served = TrioSocket(ours, b"", Limits(send_buffer=50_000), Poller(runtime))
        nursery.start_soon(served.write_backlog)
        sent, got, reader = [], [], client()
        with pytest.raises(SocketFull):
            for number in range(10_000):
                served.send(f"{number:1000}")
                sent.append(f"{number:1000}")
        with trio.socket.from_stdlib_socket(theirs) as peer, trio.fail_after(30):
            while len("".join(got)) < 1000 * len(sent):
                reader.receive_bytes(await peer.recv(4096))
                got += [frame.payload for frame in reader.received_frames()]
    nursery.cancel_scope.cancel()
    ours.close()
    assert "".join(got) == "".join(sent)


async def test_calls_are_heard_as_a_worker_goes_into_polling_and_out_again():
    async with serving(graph=scripted_graph()) as server, dial(server) as first:
        async with AsyncExitStack() as stack:
            others = [await stack.enter_async_context(dial(server)) for _ in range(9)]
            for each in [first, *others]:
                each.send(type="text", text="Hello?")
            for each in [first, *others]:
                await each.until("playback_started")
            await first.socket.ping()
        await eventually(lambda: server.calls == 1)
        first.send(type="dtmf", digit="1")
        await first.until("dtmf_received")
