import json
import subprocess
import sys
from pathlib import Path

SERVER = Path(__file__).with_name("kitchen_mcp_server.py")

GRAPH = f"""
[llm]
use = "scripted"
replies = [
  {{on = "price", calls = [{{name = "price", arguments = '{{"dish": "soup"}}'}}]}},
  {{on = "4 euros", text = "Soup is four euros."}},
  {{on = "break it", calls = [{{name = "crash"}}]}},
  {{on = "MCP server kitchen failed*", text = "The kitchen is away."}},
  {{on = "two", calls = [{{name = "price", arguments = '{{"dish": "soup", "count": 2}}'}}]}},
  {{on = "8 euros", text = "Two are eight."}},
]

[[mcp]]
name = "kitchen"
command = '{sys.executable}'
args = ['{SERVER}']
connect_timeout = 120

[[mcp]]
command = "no-such-mcp-server"
"""


def test_a_call_outlives_a_server_that_dies_and_one_that_never_starts(tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH)
    result = subprocess.run(
        [sys.executable, "-m", "trio_agent", "run", tmp_path / "graph.toml", "--text", "--json"],
        input="price\nbreak it\ntwo\n",
        capture_output=True,
        text=True,
    )
    events = [json.loads(line) for line in result.stdout.splitlines()]
    answers = [each["text"] for each in events[-1]["history"] if each.get("role") == "assistant"]
    assert answers == ["Soup is four euros.", "The kitchen is away.", "Two are eight."]
    (error,) = (each["message"] for each in events if each["type"] == "error")
    assert "MCP server no-such-mcp-server is not available" in error
