"""What the room tests share. With TEST_LIVEKIT_URL they use that server, not the stand-in."""

import os
import secrets
import sys
from contextlib import asynccontextmanager

import httpx
import trio
from livekit import api
from livekit_caller import Caller
from livekit_server import KEY, SECRET, StandIn

from trio_agent import Agent, Graph, aio
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT
from trio_agent.server import Limits, Settings, open_server
from trio_agent.transports.livekit import LiveKitAccount

PATIENCE = 60
COUNTING = " ".join(f"w{number}" for number in range(60))
"""Half a minute of speech."""
GRAPH_FILE = f"""
vad = "energy"
stt = {{ use = "scripted", says = ["hello there"] }}
llm = "scripted"
tts = "scripted"
turn_model = false
overlap = false

[agent]
greeting = "{COUNTING}"
"""


def scripted_graph(replies=None, says=("hello there",), **more):
    """Its TTS takes half a second for each word."""
    replies = [{"on": on, "text": text} for on, text in (replies or {"*": "Hello."}).items()]
    stages = {
        "vad": "energy",
        "stt": ScriptedSTT(says=list(says)),
        "llm": ScriptedLLM(replies=replies),
        "tts": "scripted",
        "turn_model": False,
        "overlap": False,
    }
    return Graph(**stages | more)


def said(session):
    return [(item.role, item.text) for item in session.history if item.type == "message"]


def with_next_word(cut):
    """A transcript shows a word as it begins, and history keeps it only once it has been heard."""
    return cut, " ".join(COUNTING.split()[: len(cut.split()) + 1])


async def eventually(condition):
    with trio.fail_after(PATIENCE):
        while not (value := condition()):  # noqa: ASYNC110
            await trio.sleep(0.02)
    return value


async def ending(session):
    return await eventually(lambda: session.close_reason)


async def metric(server, name):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=PATIENCE) as client:
        lines = (await client.get(f"{server.url}/metrics")).text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(f"trio_agent_{name}"))


class Answering:
    """A handler that keeps its calls and their sessions."""

    def __init__(self, **agent):
        self.calls, self.sessions, self._agent = [], [], agent

    async def __call__(self, call):
        self.calls.append(call)
        async with call.open_session(Agent(**self._agent)) as session:
            self.sessions.append(session)
            await session.wait_closed()

    async def session(self):
        return (await eventually(lambda: self.sessions))[0]


class Project:
    """A server and its keys. `stand_in` is None on a real one."""

    def __init__(self, url, key, secret, stand_in=None):
        self.url, self.key, self.secret, self.stand_in = url, key, secret, stand_in
        self.room = f"test-{secrets.token_hex(4)}"
        self.callers = []

    def account(self, **more):
        return LiveKitAccount(url=self.url, api_key=self.key, api_secret=self.secret, **more)

    def environment(self):
        names = ("LIVEKIT_URL", "LIVEKIT_API_KEY", "LIVEKIT_API_SECRET")
        return os.environ | dict(zip(names, (self.url, self.key, self.secret), strict=True))

    def token(self, identity="ada", room=None, kind="standard", attributes=None, **dispatch):
        grants = api.VideoGrants(
            room_join=True, room=room or self.room, can_update_own_metadata=True
        )
        token = api.AccessToken(self.key, self.secret).with_identity(identity).with_grants(grants)
        token = token.with_kind(kind).with_attributes(attributes or {})
        if dispatch:
            agents = [api.RoomAgentDispatch(**dispatch)]
            token = token.with_room_config(api.RoomConfiguration(agents=agents))
        return token.to_jwt()

    async def call(self, identity="ada", *, listens=True, **claims):
        self.callers.append(caller := Caller())
        await aio.run(caller.join, self.url, self.token(identity, **claims), listens=listens)
        return caller

    @asynccontextmanager
    async def run_command(self, folder, *arguments):
        """`trio-agent serve --livekit`, in a process of its own."""
        (graph := folder / "graph.toml").write_text(GRAPH_FILE)
        command = [sys.executable, "-m", "trio_agent", "serve", graph, "--livekit", "--port", "0"]
        with (log := folder / "log").open("w") as output:
            options = {"stdout": output, "stderr": output, "env": self.environment()}
            process = await trio.lowlevel.open_process([*command, *arguments], **options)
        try:
            await eventually(lambda: "listening" in log.read_text() or process.poll() is not None)
            yield process, log
        finally:
            process.kill()

    @asynccontextmanager
    async def serve(self, handler=None, graph=None, *, limits=None, out=None, **account):
        """A worker with no load shedding, which a busy test machine would set off."""
        settings = Settings(
            token=None,
            limits=Limits(max_load=None, **limits or {}),
            livekit=self.account(**account),
            out=out,
        )
        async with open_server(handler, graph or scripted_graph(), port=0, settings=settings) as s:
            yield s


@asynccontextmanager
async def open_project(*, staged=False):
    if not staged and (url := os.environ.get("TEST_LIVEKIT_URL")):
        keys = os.environ["TEST_LIVEKIT_API_KEY"], os.environ["TEST_LIVEKIT_API_SECRET"]
        project = Project(url, *keys)
    else:
        await aio.run((server := StandIn()).open)
        project = Project(server.url, KEY, SECRET, server)
    try:
        yield project
    finally:
        with trio.move_on_after(20, shield=True):
            for caller in project.callers:
                await aio.run(caller.leave)
            if project.stand_in:
                await aio.run(project.stand_in.close)
