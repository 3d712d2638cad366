"""What the stand-ins for hosted services share: a listener, faults to order, and a toy language.

A word is a buzz whose amplitude names it, so a server really recognises what it is sent, and a
word that is sent twice, in part or not at all shows in the transcript.
"""

import json
from contextlib import asynccontextmanager, suppress
from functools import partial
from urllib.parse import parse_qs, urlsplit

import numpy as np
import trio

from trio_agent._net import websocket as ws
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.transcripts import Word

KEY = "the-right-key"
RATE = 16000
WORD, GAP = 0.28, 0.02
VOCABULARY = "book a table for two no wait make it three people yeah hello".split()  # noqa: SIM905
COUGH = "<cough>"


def level(word):
    return 3000 + 100 * [*VOCABULARY, COUGH].index(word)


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.int16)


def spoken(text):
    buzzes = [np.resize(np.int16([1, -1]), round(WORD * RATE)) * level(w) for w in text.split()]
    return np.concatenate([part for buzz in buzzes for part in (buzz, silence(GAP))])


def speech(text):
    return AudioFrame(spoken(text), RATE)


class Ear:
    def __init__(self):
        self.words = []
        self._count = self._level = self._since = self._last_sound = 0

    @property
    def time(self):
        return self._count / RATE

    @property
    def quiet(self):
        return 0 if self._level else (self._count - self._last_sound) / RATE

    def push(self, pcm):
        levels = np.abs(np.frombuffer(pcm, "<i2"))
        for index in np.flatnonzero(np.diff(levels, prepend=self._level)):
            self._end_word(self._count + int(index), int(levels[index]))
        self._count += len(levels)

    def flush(self):
        self._end_word(self._count, 0)

    def take(self):
        words, self.words = self.words, []
        return words

    def _end_word(self, at, following):
        if self._level:
            self._last_sound = at
            names = [word for word in VOCABULARY if level(word) == self._level]
            if names and at - self._since >= RATE // 100:
                self.words.append(Word(names[0], self._since / RATE, at / RATE))
        self._level, self._since = following, at


class Line(trio.abc.Stream):
    """The server's end of a connection, which a test can cut or leave half open."""

    def __init__(self, stream):
        self.stream, self.dead, self.scope = stream, False, trio.CancelScope()

    async def receive_some(self, max_bytes=None):
        data = await self.stream.receive_some(max_bytes)
        if self.dead:
            await trio.sleep_forever()
        return data

    async def send_all(self, data):
        if not self.dead:
            await self.stream.send_all(data)

    async def wait_send_all_might_not_block(self):
        await self.stream.wait_send_all_might_not_block()

    async def aclose(self):
        await self.stream.aclose()


class Broke(Exception):
    """The client broke one of the vendor's rules."""


def rule(holds, what):
    if not holds:
        raise Broke(what)


class Peer:
    """One client's connection. Subclasses speak a vendor's protocol."""

    path = ""
    credentials = ("authorization", f"Bearer {KEY}")
    refuses_after_handshake = False
    idle_limit = float("inf")
    idling_is_allowed = False
    noise = ('{"type": "Novelty"}', "not json", b"\xff", "[]")
    """Clients must ignore what they do not know."""

    def __init__(self, server, socket, request, nursery):
        self.server, self.socket, self.nursery = server, socket, nursery
        self.headers, self.target = request.headers, urlsplit(request.target).path
        self.lists = parse_qs(urlsplit(request.target).query)
        self.query = {name: values[0] for name, values in self.lists.items()}

    @classmethod
    def allows(cls, headers):
        return cls.credentials in headers.items()

    def send(self, **message):
        if self.server.stalled:
            return
        self.server.sent.append(message)
        with suppress(ws.SocketClosed):
            for noise in self.noise:
                self.socket.send(noise)
            self.socket.send(json.dumps(message | {"novelty": 1}))

    async def run(self):
        self.begin()
        while True:
            with trio.move_on_after(self.idle_limit) as idle:
                message = await self.socket.receive()
            if idle.cancelled_caught:
                rule(self.idling_is_allowed, "the connection was left idle")
                return
            if isinstance(message, bytes):
                self.audio(message)
                continue
            command = json.loads(message) if message.startswith("{") else message
            self.server.received.append(command)
            if self.command(command) == "close":
                return

    def begin(self):
        pass

    def audio(self, pcm):
        raise Broke("a binary message")


class Server:
    def __init__(self, kind):
        self.kind = kind
        self.url = None
        self.refusals = []
        """A status and headers for each of the next handshakes."""
        self.stalled = False
        """It answers pings, and nothing else."""
        self.attempts = []
        self.peers, self.lines = [], []
        self.sent, self.received, self.broken_rules = [], [], []

    def drop(self):
        for line in self.lines:
            line.scope.cancel()

    def go_half_open(self):
        for line in self.lines:
            line.dead = True

    async def handle(self, stream):
        line = Line(stream)
        self.lines.append(line)
        with line.scope, suppress(ws.SocketError):
            async with ws.upgrade(line) as request:
                await self._answer(request, line)

    async def _answer(self, request, line):
        self.attempts.append(trio.current_time())
        allowed = self.kind.allows(request.headers)
        if self.refusals:
            return await request.reject(*self.refusals.pop(0))
        if not allowed and not self.kind.refuses_after_handshake:
            said = {"err_msg": f"bad credentials: {request.headers.get('authorization')}"}
            return await request.reject(401, body=json.dumps(said).encode())
        socket = await request.accept()
        try:
            async with open_service_nursery() as nursery:
                peer = self.kind(self, socket, request, nursery)
                self.peers.append(peer)
                rule(peer.target.endswith(peer.path), f"no such path: {peer.target}")
                await (peer.run() if allowed else peer.refuse())
        except Broke as broke:
            if not line.dead:
                self.broken_rules.append(str(broke))
            await socket.aclose(1008)


@asynccontextmanager
async def serving(kind, server_class=Server, scheme="ws"):
    server = server_class(kind)
    async with open_service_nursery() as nursery:
        listen = partial(trio.serve_tcp, server.handle, 0, host="127.0.0.1")
        (listener,) = await nursery.start(listen)
        server.url = f"{scheme}://127.0.0.1:{listener.socket.getsockname()[1]}"
        try:
            yield server
        finally:
            assert not server.broken_rules, server.broken_rules
