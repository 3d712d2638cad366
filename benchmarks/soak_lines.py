"""A caller's line on each transport. Each can `say`, `stall` and `vanish`, and `has_heard`."""

import math
import sys
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import trio

from trio_agent import aio
from trio_agent._net import websocket
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.testing.carrier import Phone, open_carrier
from trio_agent.testing.carrier._tones import RATE, encode

sys.path += [str(Path(__file__).parents[1] / "tests" / each) for each in ("livekit", "server")]
import livekit_caller
import livekit_kit
import webrtc_kit

open_project = livekit_kit.open_project


def tones(text: str, rate: int) -> np.ndarray:
    samples = encode(text).samples
    times = np.arange(len(samples) * rate // RATE) * RATE / rate
    return np.interp(times, np.arange(len(samples)), samples).astype("<i2")


class SocketLine:
    """A phone behind a TCP relay. A stall holds the bytes back both ways, and loses none."""

    is_lossless = True
    phone: Phone

    def __init__(self, port: int) -> None:
        self.longest_gap = 0.0
        self._port, self._resumes_at = port, 0.0
        self._relaying = trio.CancelScope()

    async def say(self, text: str) -> None:
        await self.phone.say(text)

    def has_heard(self) -> bool:
        return bool(self.phone.audio.samples.any())

    async def stall(self, seconds: float) -> None:
        self._resumes_at = trio.current_time() + seconds
        await trio.sleep(seconds)

    async def vanish(self, *, silently: bool) -> None:
        """Either the connection breaks, or it stays open and nothing more crosses it."""
        if silently:
            self._resumes_at = math.inf
        else:
            self._relaying.cancel()

    async def relay(self, near: trio.SocketStream) -> None:
        with self._relaying:
            async with (
                await trio.open_tcp_stream("127.0.0.1", self._port) as far,
                trio.open_nursery() as nursery,
            ):
                nursery.start_soon(self._copy, near, far, True)
                nursery.start_soon(self._copy, far, near, False)

    async def _copy(self, source, sink, is_inbound: bool) -> None:
        last = trio.current_time()
        with suppress(trio.BrokenResourceError):
            async for data in source:
                if self._resumes_at > trio.current_time():
                    await trio.sleep_until(self._resumes_at)
                await sink.send_all(data)
                if is_inbound:
                    self.longest_gap = max(self.longest_gap, trio.current_time() - last)
                    last = trio.current_time()
        self._relaying.cancel()


async def _call_by_websocket(url: str, phone: Phone) -> None:
    heard = bytearray()

    async def listen() -> None:
        with suppress(websocket.SocketError):
            while True:
                if isinstance(message := await socket.receive(), bytes):
                    heard.extend(message)

    target = f"{url.replace('http', 'ws')}/ws?sample_rate={RATE}&from={phone.number}"
    with suppress(websocket.SocketError):
        async with websocket.connect(target) as socket, open_service_nursery() as nursery:
            nursery.start_soon(listen)
            due = trio.current_time()
            while phone.status == "in-progress" and socket.closed is None:
                played, heard[:320] = np.frombuffer(heard[:320], "<i2"), b""
                with suppress(websocket.SocketClosed):
                    socket.send(phone._exchange(played).tobytes())
                await trio.sleep_until(due := due + 0.02)
    phone.hang_up()


@asynccontextmanager
async def _open_socket_line(kind: str, url: str, number: str):
    line = SocketLine(int(url.rpartition(":")[2]))
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    relay = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    async with listener, open_service_nursery() as nursery, open_carrier() as carrier:
        await nursery.start(trio.serve_listeners, line.relay, [listener])
        if kind == "websocket":
            line.phone = Phone(number, "", "in-progress")
            nursery.start_soon(_call_by_websocket, relay, line.phone)
        else:
            line.phone = carrier.call(relay, kind=kind, number=number)
        yield line
        line.phone.hang_up()
        await trio.sleep(0.5)


class WebRTCLine:
    """A stall loses every packet."""

    is_lossless, longest_gap = False, 0.0

    def __init__(self, caller: webrtc_kit.Caller) -> None:
        self._caller = caller

    async def say(self, text: str) -> None:
        self._caller.microphone.say(samples := tones(text, 48000))
        await trio.sleep(len(samples) / 48000)

    def has_heard(self) -> bool:
        return bool(self._caller.loud_at)

    async def stall(self, seconds: float) -> None:
        self._caller.relay.loss = 1.0
        await trio.sleep(seconds)
        self._caller.relay.loss = 0.0

    async def vanish(self, *, silently: bool) -> None:
        await self._caller.vanish()


@asynccontextmanager
async def _open_webrtc_line(url: str, number: str):
    server = SimpleNamespace(url=url)
    async with webrtc_kit.webrtc_call(server, loss=0.0, requestData={"from": number}) as caller:
        yield WebRTCLine(caller)


class RoomLine:
    """A stall loses every packet of the stand-in's, so it must have one room at a time."""

    is_lossless, longest_gap = False, 0.0

    def __init__(self, caller: livekit_caller.Caller, stand_in, number: str) -> None:
        self._caller, self._stand_in, self._number = caller, stand_in, number

    async def say(self, text: str) -> None:
        # The silence after it stands for a microphone that stays open.
        samples = tones(text, livekit_caller.RATE)
        await aio.run(self._caller.say, np.pad(samples, (0, livekit_caller.RATE // 2)))
        await trio.sleep(len(samples) / livekit_caller.RATE)

    def has_heard(self) -> bool:
        return bool(self._caller.sounds)

    async def stall(self, seconds: float) -> None:
        self._stand_in.loss = 1.0
        try:
            await trio.sleep(seconds)
        finally:
            self._stand_in.loss = 0.0

    async def vanish(self, *, silently: bool) -> None:
        await aio.run(self._stand_in.drop, self._number, self._number, "DISCONNECT")


@asynccontextmanager
async def _open_room_line(project: livekit_kit.Project, number: str):
    caller = livekit_caller.Caller()
    try:
        await aio.run(caller.join, project.url, project.token(number, room=number))
        with trio.fail_after(livekit_kit.PATIENCE):
            await aio.run(caller.publication.wait_for_subscription)
        await livekit_kit.eventually(lambda: caller.state == "listening")
        yield RoomLine(caller, project.stand_in, number)
    finally:
        with trio.move_on_after(20, shield=True):
            await aio.run(caller.leave)


def openers(url: str, project: livekit_kit.Project) -> dict:
    """For each transport, what takes a caller's number and opens a line."""
    sockets = ("websocket", "twilio", "telnyx", "plivo")
    return {kind: partial(_open_socket_line, kind, url) for kind in sockets} | {
        "webrtc": partial(_open_webrtc_line, url),
        "livekit": partial(_open_room_line, project),
    }
