"""Examples and their tests may use only what users are promised."""

import ast
import importlib
import re
from pathlib import Path

import pytest

from trio_agent import Graph

HERE = Path(__file__).parent


def private_names(source):
    tree = ast.parse(source)
    plain = [each for each in ast.walk(tree) if isinstance(each, ast.ClassDef) and not each.bases]
    own = {
        node
        for each in plain
        for node in ast.walk(each)
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and re.match("_(?!_.*__$)", node.attr):
            # A class with no base has only its own attributes.
            if node not in own:
                yield node.attr
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names if is_internal(each.name))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("trio_agent"):
            module = importlib.import_module(node.module)
            public = () if is_internal(node.module) else getattr(module, "__all__", ())
            yield from (each.name for each in node.names if each.name not in public)


def is_internal(module):
    return "._" in module or module.startswith("trio_agent.actors")


@pytest.mark.parametrize("path", sorted(HERE.rglob("*.py")), ids=lambda path: path.name)
def test_no_private_name_is_used(path):
    assert list(private_names(path.read_text("utf-8"))) == []


@pytest.mark.parametrize(
    "source",
    [
        "session._desk",
        "class Mine(Agent):\n  def f(self): self._runner",
        "import trio_agent._role",
        "from trio_agent import _role",
        "from trio_agent.session import Plan",
        "from trio_agent.actors.errors import ToolError",
    ],
)
def test_the_check_can_fail(source):
    assert list(private_names(source))


@pytest.mark.parametrize("path", sorted(HERE.glob("*/graph.toml")), ids=lambda p: p.parent.name)
def test_each_applications_graph_can_hear_and_speak(path):
    providers = Graph.load(path).providers
    assert providers["stt"] and providers["tts"]
