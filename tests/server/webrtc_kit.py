"""A WebRTC caller on aiortc, and a network that loses packets."""

import asyncio
import json
import random
import re
import time
from contextlib import asynccontextmanager
from fractions import Fraction
from itertools import product

import aiortc
import av
import httpx
import numpy as np
import trio
from server_kit import eventually

from trio_agent import aio
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.server._protocols.webrtc.opus import Encoder


class Microphone(aiortc.MediaStreamTrack):
    """It encodes for itself, since a browser sends FEC and aiortc does not."""

    kind = "audio"

    def __init__(self):
        super().__init__()
        self._encoder = Encoder(48000)
        self.waiting, self._sent, self._began = [], 0, None

    def say(self, samples):
        """At 48 kHz."""
        padded = np.pad(samples, (0, -len(samples) % 960))
        self.waiting += list(padded.reshape(-1, 960))

    async def recv(self):
        self._began = self._began or time.monotonic()
        await asyncio.sleep(self._began + self._sent / 48000 - time.monotonic())
        samples = self.waiting.pop(0) if self.waiting else np.zeros(960, np.int16)
        packet = av.Packet(self._encoder.encode(samples))
        packet.pts, packet.time_base = self._sent, Fraction(1, 48000)
        self._sent += 960
        return packet


class Caller:
    """Methods with an underscore run on asyncio."""

    def __init__(self, label="trio-agent", ice_servers=(), **configuration):
        self.messages, self.loud_at = [], []
        self.microphone, self._label = Microphone(), label
        self._configuration = aiortc.RTCConfiguration(list(ice_servers), **configuration)

    async def offer(self):
        return {"type": "offer", "sdp": await aio.run(self._offer)}

    async def accept(self, answer):
        description = aiortc.RTCSessionDescription(answer["sdp"], answer["type"])
        await aio.run(self.connection.setRemoteDescription, description)

    async def send(self, **message):
        await eventually(lambda: self.channel.readyState == "open")
        await aio.run(self._send, json.dumps(message))

    async def until(self, kind, count=1):
        await eventually(lambda: len(self.of(kind)) >= count)
        return self.of(kind)[count - 1]

    def of(self, kind):
        return [each for each in self.messages if each["type"] == kind]

    async def aclose(self):
        with trio.CancelScope(shield=True):
            await aio.run(self.connection.close)

    async def vanish(self):
        """Go without a word, as a phone does in a tunnel."""

        async def drop(*_):
            pass

        for protocol in self.connection.sctp.transport.transport._connection._protocols:
            protocol.send_data = drop
        await self.aclose()

    async def _offer(self):
        self.connection = aiortc.RTCPeerConnection(self._configuration)
        self.connection.addTrack(self.microphone)
        self.channel = self.connection.createDataChannel(self._label)
        self.channel.on("message", lambda text: self.messages.append(json.loads(text)))
        self.connection.on("track", self._listen)
        await self.connection.setLocalDescription()
        return self.connection.localDescription.sdp

    async def _send(self, text):
        self.channel.send(text)

    async def _listen(self, track):
        try:
            while True:
                if np.abs((await track.recv()).to_ndarray()).max() > 500:
                    self.loud_at.append(time.monotonic())
        except aiortc.mediastreams.MediaStreamError:
            pass


async def post(server, body, path="/api/offer", method="POST", **options):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client:
        key = "content" if isinstance(body, bytes) else "json"
        return await client.request(method, server.url + path, **{key: body}, **options)


@asynccontextmanager
async def webrtc_call(server, caller=None, path="/api/offer", loss=None, **more):
    """With `loss`, that share of the packets is dropped each way."""
    caller = caller or Caller()
    try:
        async with open_service_nursery() as nursery:
            response = await post(server, await caller.offer() | more, path)
            assert response.status_code == 200, response.text
            caller.answer = answer = response.json()
            if loss is not None:
                caller.relay = relay = LossyRelay(loss)
                answer = answer | {"sdp": await nursery.start(relay.run, answer["sdp"])}
            await caller.accept(answer)
            yield caller
    finally:
        await caller.aclose()


class LossyRelay:
    """Takes the place of the server's loopback candidate, and leaves the client no other."""

    def __init__(self, loss=0.0):
        self.loss, self.dropped = loss, 0
        # Audio has its own draws, so that the same packets of it are lost in every run.
        self._draws = {kind: random.Random(n) for n, kind in enumerate(product([0, 1], repeat=2))}

    async def run(self, answer, task_status):
        found = re.search(r"a=candidate:.* 127\.0\.0\.1 (\d+) .*\n", answer)
        server, client = ("127.0.0.1", int(found[1])), None
        with trio.socket.socket(type=trio.socket.SOCK_DGRAM) as socket:
            await socket.bind(("127.0.0.1", 0))
            ours = found[0].replace(f" {found[1]} ", f" {socket.getsockname()[1]} ")
            task_status.started(re.sub(r"(a=candidate:.*\n)+", lambda _: ours, answer))
            while True:
                data, sender = await socket.recvfrom(2048)
                client = client if sender == server else sender
                is_audio = 127 < data[0] < 192 and not aiortc.rtp.is_rtcp(data)
                if self._draws[sender == server, is_audio].random() < self.loss:
                    self.dropped += 1
                else:
                    await socket.sendto(data, client if sender == server else server)
