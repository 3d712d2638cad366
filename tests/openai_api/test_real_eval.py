"""`trio-agent eval` with a real model behind llama-server, as the agent and the judge."""

from test_real_tool_calls import pytestmark, url  # noqa: F401

from trio_agent.cli import main

AGENT = '''
from trio_agent import Agent, function_tool

class Forecaster(Agent):
    instructions = "Answer in one short sentence."

    @function_tool
    async def get_weather(self, city: str) -> str:
        """Get the weather in a city."""
'''
EVAL = """
agent = "forecast.py:Forecaster"
llm = {{ use = "openai/granite", base_url = "{url}", temperature = 0, max_tokens = 90 }}
runs = 1
options.timeouts = {{ llm_first_token = 120, stream_idle = 60 }}
fakes.get_weather = "It is snowing."

[[caller]]
name = "weather"
goal = "Learn the weather in Oslo."
says = ["What is the weather in Oslo? [hang up]"]
expect.calls = [{{ name = "get_weather", arguments = {{ city = "Oslo" }} }}]
expect.criteria = ["The assistant says that it is snowing."]
"""


def test_a_real_models_calls_are_checked_and_judged(url, tmp_path, capsys):  # noqa: F811
    (tmp_path / "forecast.py").write_text(AGENT)
    (tmp_path / "e.toml").write_text(EVAL.format(url=url))
    assert main(["eval", str(tmp_path / "e.toml"), "--out", str(tmp_path)]) == 0
    assert "1 of 1 calls passed" in capsys.readouterr().out
