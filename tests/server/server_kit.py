"""Clients for the server's tests: over loopback, and in memory for the mock clock."""

import json
import math
from contextlib import asynccontextmanager

import httpx
import numpy as np
import pytest
import trio

from trio_agent import Graph
from trio_agent._net import websocket as _websocket
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT
from trio_agent.server import Limits, Settings, open_server
from trio_agent.server._http import Request
from trio_agent.server._routes import open_socket
from trio_agent.server._worker import open_worker

COUNTING = "one two three four five six seven eight nine ten"


def scripted_graph(reply="Hello.", says=("hello there",), **more):
    """Its TTS takes half a second for each word."""
    stages = {
        "vad": "energy",
        "stt": ScriptedSTT(says=list(says)),
        "llm": ScriptedLLM(replies=[{"on": "*", "text": reply}]),
        "tts": "scripted",
        "turn_model": False,
        "overlap": False,
    }
    return Graph(**stages | more)


def steady(limits=None, **settings):
    """Settings without load shedding, which a busy test machine would set off."""
    return Settings(limits=Limits(**{"max_load": None, **(limits or {})}), **settings)


def tone(seconds, rate=16000):
    return (8000 * np.sin(np.arange(round(seconds * rate)) * 2 * np.pi * 220 / rate)).astype("<i2")


def texts(history):
    return [item.text for item in history if item.type == "message"]


class Client:
    def __init__(self, socket):
        self.socket, self.events, self.audio = socket, [], bytearray()

    def send(self, **control):
        self.socket.send(json.dumps(control))

    async def read(self):
        message = await self.socket.receive()
        if isinstance(message, bytes):
            self.audio += message
            return {}
        self.events.append(json.loads(message))
        return self.events[-1]

    async def until(self, kind, key="type", **fields):
        with trio.fail_after(300 if isinstance(self.socket, MemorySocket) else 30):
            while True:
                event = await self.read()
                if event.get(key) == kind and fields.items() <= event.items():
                    return event

    async def closed(self):
        with pytest.raises(_websocket.SocketClosed) as caught:
            await self.until("nothing")
        return caught.value

    def of(self, kind, key="type"):
        return [event for event in self.events if event[key] == kind]


@asynccontextmanager
async def serving(handler=None, graph=None, **settings):
    graph = graph or scripted_graph()
    async with open_server(handler, graph, port=0, settings=steady(**settings)) as server:
        yield server


@asynccontextmanager
async def dial(server, target="/ws", headers=None):
    async with _websocket.connect(server.url.replace("http", "ws") + target, headers) as socket:
        yield Client(socket)


async def refusal(server, target="/ws", headers=None):
    with pytest.raises(_websocket.SocketRefused) as caught:
        async with dial(server, target, headers):
            pass
    return caught.value.status, caught.value.body.decode()


async def get(server, path, **options):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=30) as client:
        return await client.get(server.url + path, **options)


async def eventually(condition):
    with trio.fail_after(30):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.01)


class MemorySocket:
    """One end of a connection that takes no time."""

    def __init__(self, sender, inbox):
        self._sender, self._inbox = sender, inbox

    @classmethod
    def pair(cls):
        (a, a_in), (b, b_in) = (trio.open_memory_channel(math.inf) for _ in range(2))
        return cls(a, b_in), cls(b, a_in)

    async def accept(self):
        return self

    async def receive(self):
        message = await self._inbox.receive()
        if isinstance(message, Exception):
            raise message
        return message

    def send(self, message):
        self._sender.send_nowait(message)

    async def aclose(self, code=1000, reason=""):
        self.send(_websocket.SocketClosed(code, reason))


@asynccontextmanager
async def memory_call(graph=None, handler=None, path="/ws", query=None, **settings):
    ours, theirs = MemorySocket.pair()
    request = Request("GET", path, query or {}, {"host": "localhost"})
    async with (
        open_worker(handler, graph or scripted_graph(), steady(**settings)) as worker,
        open_service_nursery() as nursery,
    ):
        nursery.start_soon(open_socket, worker, request, theirs)
        client = Client(ours)
        client.worker, client.nursery = worker, nursery
        yield client
