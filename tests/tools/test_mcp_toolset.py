import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from trio_agent.actors.errors import ConfigError, ProviderError, ToolError
from trio_agent.tools import ToolFlag
from trio_agent.tools.mcp import MCPToolset

SERVER = str(Path(__file__).with_name("kitchen_mcp_server.py"))
KEY = {"Authorization": "Bearer right-key"}
PATIENT = {"connect_timeout": 120}


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        descriptor = listener.fileno()
        server = subprocess.Popen([sys.executable, SERVER, str(descriptor)], pass_fds=[descriptor])
    yield address
    server.kill()
    server.wait()


async def call(tools, name, **arguments):
    (tool,) = (each for each in tools if each.name == name)
    return await tool.bind(json.dumps(arguments), None)()


async def refusal(toolset, kind=ProviderError):
    with pytest.raises(kind) as caught:
        async with toolset.open():
            pass
    return str(caught.value)


async def test_a_stdio_server_answers_restarts_after_a_crash_and_is_stopped(
    monkeypatch, autojump_clock
):
    monkeypatch.setenv("UNRELATED_SECRET", "hidden")
    toolset = MCPToolset(command=sys.executable, args=[SERVER], env={"OVEN": "hot"}, **PATIENT)
    async with toolset.open() as tools:
        assert await call(tools, "price", dish="soup", count=2) == "8 euros"
        first, *variables = (await call(tools, "kitchen_process")).split()
        assert variables == ["hot", "None"]
        with pytest.raises(ToolError, match="outcome is unknown: the program exited"):
            await call(tools, "crash")
        second = (await call(tools, "kitchen_process")).split()[0]
        assert second != first
    with pytest.raises(ProcessLookupError):
        os.kill(int(second), 0)


async def test_an_http_server_describes_its_tools_and_reports_their_errors(url):
    async with MCPToolset(url=url, headers=KEY, **PATIENT).open() as tools:
        schema = tools[0].schema
        assert (schema.name, schema.description) == ("price", "What a dish costs.")
        assert schema.parameters["required"] == ["dish"]
        with pytest.raises(ToolError, match="We have no cake"):
            await call(tools, "price", dish="cake")
        with pytest.raises(ToolError, match="price: dish: Field required"):
            await call(tools, "price")
        with pytest.raises(ToolError, match="count"):
            await call(tools, "price", dish="soup", count="many")
        assert await call(tools, "price", dish="soup") == "4 euros"
        assert await call(tools, "photo") == "[image left out]"
        assert 20_000 < len(await call(tools, "menu")) < 20_100


async def test_tools_can_be_chosen_renamed_and_flagged(url):
    settings = {"url": url, "headers": KEY, **PATIENT}
    toolset = MCPToolset(
        allowed_tools=["price"], prefix="k_", timeout=3, flags=ToolFlag.IGNORE_ON_ENTER, **settings
    )
    async with toolset.open() as tools:
        assert [(t.name, t.timeout, t.ignore_on_enter) for t in tools] == [("k_price", 3, True)]
        assert await call(tools, "k_price", dish="soup") == "4 euros"
    mistyped = MCPToolset(allowed_tools=["prize"], **settings)
    assert "Did you mean 'price'?" in await refusal(mistyped, ConfigError)


async def test_a_refused_key_is_named_but_not_shown(url):
    headers = {"Authorization": "Bearer wrong-key"}
    toolset = MCPToolset(url=f"{url}?key=query-secret", headers=headers, **PATIENT)
    message = await refusal(toolset) + repr(toolset)
    assert "HTTP 401" in message
    assert "wrong-key" not in message
    assert "query-secret" not in message


async def test_a_port_where_nothing_listens():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        message = await refusal(MCPToolset(url=f"http://{host}/mcp"))
    assert message.startswith(f"MCP server {host} is not available: ConnectError")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"command": "no-such-mcp-server --flag"}, "No such file or directory: no-such-mcp-server"),
        ({"command": sys.executable, "args": ["-c", "pass"]}, "the program exited"),
        (
            {
                "command": sys.executable,
                "args": ["-c", "import sys; sys.stdin.read()"],
                "connect_timeout": 0.2,
            },
            "no answer within 0.2 s",
        ),
    ],
)
async def test_a_server_that_cannot_start(settings, reason):
    message = await refusal(MCPToolset(name="kitchen", **settings))
    assert message == f"MCP server kitchen is not available: {reason}"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either a 'command' or a 'url'"),
        ({"command": "a", "url": "http://127.0.0.1/"}, "either a 'command' or a 'url'"),
        ({"url": "127.0.0.1:80"}, "must start with http"),
        ({"command": "a", "headers": KEY}, "'headers' with 'url'"),
        ({"command": "a", "args": "b c"}, "'args' must be a list"),
        ({"command": "a", "timeout": 0}, "'timeout' must be a number above 0"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        MCPToolset(**settings)
