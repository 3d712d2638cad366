"""A real model that chooses to call a tool, behind llama-server with the model's own template."""

import shutil

import pytest
from gguf_models import GRANITE, cached_gguf
from llama_server import running_llama_server

from trio_agent import Agent, function_tool
from trio_agent.cli import main
from trio_agent.testing import open_chat

pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH"),
]


@pytest.fixture(scope="module")
def url(request, tmp_path_factory):
    model = cached_gguf(request.config.cache.mkdir("gguf"), GRANITE)
    with running_llama_server(model, tmp_path_factory.mktemp("llama")) as address:
        yield address


async def test_it_calls_an_agents_tool_and_tells_the_result(url):
    asked = []

    @function_tool
    async def get_weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "It is snowing."

    llm = {"use": "openai/granite", "base_url": url, "temperature": 0}
    options = {"timeouts.llm_first_token": 120, "timeouts.stream_idle": 60}
    agent = Agent("Answer in one short sentence.", tools=[get_weather], options=options)
    async with open_chat(agent, llm=llm) as chat:
        turn = await chat.send("What is the weather in Oslo?")
    assert asked == ["Oslo"] and "snow" in turn.reply


def test_check_passes_on_the_local_speech_stack(url, tmp_path, capsys):
    graph = tmp_path / "graph.toml"
    graph.write_text(f'[llm]\nuse = "openai/granite"\nbase_url = "{url}"\ntemperature = 0\n')
    status = main(["check", str(graph), "--timeout", "200"])
    out = capsys.readouterr().out
    assert status == 0, out
    assert "book a table" in out and "used its result" in out and "All 6 passed" in out
