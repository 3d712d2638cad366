"""The manual's programs, run as they are printed, but with scripted providers on a free port."""

import re
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio
from attrs import evolve
from livekit_kit import eventually, said, scripted_graph

from trio_agent import Graph, aio
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.server import Limits, open_server

pytestmark = pytest.mark.realtime


def program(page, phrase):
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    [code] = [
        each for each in re.findall(r"^```python\n(.*?)^```", text, re.S | re.M) if phrase in each
    ]
    exec(code, names := {"__name__": "manual"})
    return names


@asynccontextmanager
async def running(names):
    """Yields the program's server, and the calls that it has taken."""
    calls = []

    async def serve(handler, graph, *, settings, port=None):
        async def handle(call):
            calls.append(call)
            await handler(call)

        assert isinstance(graph, Graph)
        settings = evolve(settings, token=None, limits=Limits(max_load=None))
        async with open_server(handle, scripted_graph(), port=0, settings=settings) as server:
            names["server"] = server
            await trio.sleep_forever()

    names["serve"] = serve
    async with trio.open_nursery() as nursery:
        nursery.start_soon(names["main"])
        yield await eventually(lambda: names.get("server")), calls
        nursery.cancel_scope.cancel()


async def test_the_migrated_livekit_agent_answers_the_same_frontend(project, monkeypatch):
    for name, value in project.environment().items():
        monkeypatch.setenv(name, value)
    async with running(program("migrating.md", "from_environment")) as (_, calls):
        caller = await project.call(agent_name="bookings", metadata="Luigi's")
        await eventually(lambda: caller.sounds and caller.said())
        assert caller.said() == [("assistant", "Hello, how can I help?")]
        assert calls[0].session.current_agent.instructions == "You take bookings for Luigi's."


async def test_the_manuals_handler_takes_clicks_and_remote_calls(project):
    async def offer_location():
        caller.me.register_rpc_method("getLocation", lambda call: "Leeds")

    async def handle(call):
        calls.append(call)
        await program("livekit.md", "register_rpc_method")["handle"](call)

    replies = [
        {"on": "I chose soup.", "calls": [{"name": "locate"}]},
        {"on": "*", "text": "Found."},
    ]
    calls, graph = [], scripted_graph(llm=ScriptedLLM(replies=replies))
    async with project.serve(handle, graph) as server:
        caller = await project.call()
        await aio.run(offer_location)
        await eventually(lambda: caller.state == "listening")
        await aio.run(caller.me.publish_data, "soup", topic="clicked")
        await eventually(caller.said)
        hush = {"destination_identity": caller.agent.identity, "method": "hush", "payload": ""}
        assert await aio.run(caller.me.perform_rpc, **hush) == "done"
        await aio.run(caller.leave)
        await eventually(lambda: server.calls == 0)
    session = calls[0].session
    assert said(session) == [("user", "I chose soup."), ("assistant", "Found.")]
    assert [item.output for item in session.history if hasattr(item, "output")] == ["Leeds"]


def test_the_migrated_pipecat_bot_is_the_example_that_pipecats_client_is_tested_with():
    root = Path(__file__).parents[2]
    code = (root / "examples" / "from_pipecat" / "bot.py").read_text().split("\n", 2)[2]
    assert f"```python\n{code}```" in (root / "docs" / "migrating.md").read_text()
