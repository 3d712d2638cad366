"""`serve --reload`, in a process of its own."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import trio
from server_kit import dial

pytestmark = pytest.mark.servers

GRAPH = 'stt = false\ntts = false\nllm = "agent.py:Model"\n'
AGENT = """
from parts import words
from trio_agent import LLM

class Model(LLM):
    async def generate(self, request, chunks):
        await chunks.send(words.REPLY)
"""


async def reply(client):
    client.send(type="text", text="Hello?")
    await client.until("conversation_item_added")
    return (await client.until("conversation_item_added"))["item"]["text"]


async def test_new_calls_get_new_code_and_a_mistake_is_survived(tmp_path):
    (tmp_path / "parts").mkdir()
    graph, words = tmp_path / "graph.toml", tmp_path / "parts" / "words.py"
    graph.write_text(GRAPH)
    (tmp_path / "agent.py").write_text(AGENT)
    words.write_text('REPLY = "One."')
    command = [sys.executable, "-m", "trio_agent", "serve", graph, "--port", "0", "--reload"]
    process = await trio.lowlevel.open_process(
        [*command, "--max-load", "0"], stderr=subprocess.PIPE
    )
    unread = bytearray()

    async def logged(word):
        with trio.fail_after(60):
            while True:
                while b"\n" not in unread:
                    unread.extend(await process.stderr.receive_some() or pytest.fail("it exited"))
                line, _, unread[:] = unread.partition(b"\n")
                if word in (entry := json.loads(line))["message"]:
                    return entry

    async def new_call():
        async with dial(server) as client:
            return await reply(client)

    try:
        server = SimpleNamespace(url=(await logged("listening"))["url"])
        await logged("watching")
        async with dial(server) as old:
            assert await reply(old) == "One."
            words.write_text('REPLY = "Two."')
            assert (await logged("reloaded"))["message"] == "reloaded"
            assert (await new_call(), await reply(old)) == ("Two.", "One.")
        words.write_text('REPLY = ("Six."')
        assert "words.py, line 1: SyntaxError" in (await logged("not reloaded"))["message"]
        assert await new_call() == "Two."
        words.write_text('REPLY = "Ten."')
        await logged("reloaded")
        graph.write_text(GRAPH + "vda = 1")
        assert "vda" in (await logged("not reloaded"))["message"]
        assert await new_call() == "Ten."
    finally:
        process.kill()
        await process.wait()
        await process.stderr.aclose()
