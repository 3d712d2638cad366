"""`trio-agent graph`: check a graph, and draw its actors and channels."""

import argparse
import json
from collections.abc import Iterator, Sequence

from .._config.settings import blame
from ..actors.ports import Provider, RealtimeModel
from ..agent import FROM_SESSION, Agent
from ..graph import STAGES, Graph
from ..graph._drawing import mermaid, text_rows
from ..tools import FunctionTool, Toolset, tools_of
from ..tools.toolset import as_tool
from .common import add_graph_arguments, load_graph
from .terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graph_arguments(parser)
    parser.add_argument(
        "--format", choices=("text", "mermaid"), default="text", help="how to draw it"
    )


def run(args: argparse.Namespace) -> int:
    graph = load_graph(args)
    name = args.graph or "The default graph"
    with blame(name):
        agent = graph.make_agent()
        tools = list(_tool_names([*tools_of(agent), *agent.tools]))
        graph = _as_used_by(agent, graph)
    if args.format == "mermaid":
        print(mermaid(graph, has_tools=bool(tools)))
        return 0
    sections = {
        "Providers": [(stage, _chain(chain)) for stage, chain in graph.providers.items()],
        "Channels": list(text_rows(graph, has_tools=bool(tools))),
        "Agent": _agent_rows(agent, tools),
        "Options": [(key, _as_toml(value)) for key, value in graph.options.items()],
    }
    for title, rows in sections.items():
        if rows:
            width = max(len(left) for left, _ in rows)
            lines = (printable(f"  {left:{width}}  {right}") for left, right in rows)
            print(title, *lines, "", sep="\n")
    print(printable(f"{name} is valid. Keys and models are checked when a call starts."))
    return 0


def _as_used_by(agent: Agent, graph: Graph) -> Graph:
    own = {stage: spec for stage in STAGES if (spec := getattr(agent, stage)) is not FROM_SESSION}
    return graph.with_providers(**{**graph.providers, **own}).with_options(agent.options)


def _as_toml(value: object) -> str:
    return json.dumps(False if value is None else value, ensure_ascii=False)


def _chain(chain: Sequence[Provider]) -> str:
    labels = (
        f"{p.label} (speech to speech)" if isinstance(p, RealtimeModel) else p.label for p in chain
    )
    return ", then ".join(labels) or "(none)"


def _agent_rows(agent: Agent, tools: Sequence[str]) -> list[tuple[str, str]]:
    rows = [
        ("class", type(agent).__name__),
        ("instructions", (agent.instructions or "").strip()),
        ("greeting", agent.greeting or ""),
        ("language", agent.language or ""),
    ]
    shortened = [
        (key, text if len(text) <= 80 else f"{text[:77]}...") for key, text in rows if text
    ]
    return shortened + [("tool", name) for name in tools]


def _tool_names(tools: Sequence[object]) -> Iterator[str]:
    """Reading each schema also checks the tool's type hints. No toolset is opened."""
    for tool in map(as_tool, tools):
        if isinstance(tool, FunctionTool):
            yield f"{tool.name}({', '.join(tool.schema.parameters.get('properties', ()))})"
            continue
        yield from _tool_names([*tools_of(tool), *tool.tools])
        if type(tool).open is not Toolset.open:
            yield f"those of {tool!r}, known once a call starts"
