"""Keeps the manual true to the code."""

import ast
import importlib
import re
import runpy
import tomllib
from pathlib import Path

import pytest

from trio_agent import events
from trio_agent.actors.messages.options import _RULES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("script", ["draw.py", "draw_edges.py"])
def test_the_diagrams_are_current(script):
    draw = runpy.run_path(str(ROOT / "docs" / script))
    page = draw["PAGE"].read_text()
    assert draw["redrawn"](page) == page, f"run: python docs/{script}"


def test_every_option_is_listed():
    listed = re.findall(r"^\| `([\w.]+)`", (ROOT / "docs" / "options.md").read_text(), re.M)
    assert sorted(listed) == sorted(_RULES)


def test_every_event_and_metric_is_listed():
    page = (ROOT / "docs" / "library.md").read_text()
    kinds = [getattr(getattr(events, name), "type", "close") for name in events.__all__]
    assert [kind for kind in kinds if f"`{kind}`" not in page] == []


def test_the_first_program_prints_its_conversation(capsys):
    exec(blocks(ROOT / "docs" / "library.md", "python")[0], {})
    assert capsys.readouterr().out.splitlines() == [
        "assistant: Hello, how can I help?",
        "user: A table for two?",
        "assistant: Of course.",
    ]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


@each_page
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
            assert heading in anchors, f"{target}#{heading}"


@each_page
def test_snippets_parse_and_import_real_names(page):
    for snippet in blocks(page, "toml"):
        tomllib.loads(snippet)
    for snippet in blocks(page, "python"):
        for node in ast.walk(ast.parse(snippet)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("trio_agent"):
                module = importlib.import_module(node.module)
                assert [name.name for name in node.names if not hasattr(module, name.name)] == []


async def test_the_readme_agent_passes_the_readme_test(autojump_clock):
    names = {"__name__": "readme"}
    for snippet in blocks(ROOT / "README.md", "python"):
        exec(snippet, names)
    await names["test_the_greeting_stops_for_the_caller"](autojump_clock)
