"""`trio-agent graph`: check a graph, and draw its actors and channels."""

import argparse
import json
from collections.abc import Iterator, Sequence

from .._config.settings import blame
from ..actors.core.channels import Filter
from ..actors.ports import Provider, RealtimeModel
from ..agent import FROM_SESSION, Agent
from ..graph import STAGES, Graph
from ..tools import FunctionTool, Toolset, tools_of
from ..tools.toolset import as_tool
from .common import add_graph_arguments, load_graph
from .terminal import printable

# Sender, what is carried, receiver. A place for users' actors stands where their channel is.
_CHANNELS = (
    ("transport", "audio, text, keys", "mic"),
    ("mic", "user_audio", "vad, stt, overlap"),
    ("vad", "speech start and end", "turn detector"),
    ("stt", "transcripts", "turn detector"),
    ("overlap", "verdicts", "turn detector"),
    ("turn_model", "finished or not", "turn detector"),
    ("turn detector", "turns, interruptions", "supervisor"),
    ("supervisor", "requests", "llm"),
    ("llm", "calls", "tools"),
    ("tools", "results", "supervisor"),
    ("llm", "reply_text", "tts"),
    ("tts", "reply_audio", "playout"),
    ("playout", "audio, words", "transport"),
    ("playout", "what was heard", "supervisor"),
    ("supervisor", "events", "application"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graph_arguments(parser)


def run(args: argparse.Namespace) -> int:
    graph = load_graph(args)
    name = args.graph or "The default graph"
    with blame(name):
        agent = graph.make_agent()
        tools = list(_tool_names([*tools_of(agent), *agent.tools]))
        graph = _as_used_by(agent, graph)
    sections = {
        "Providers": [(stage, _chain(chain)) for stage, chain in graph.providers.items()],
        "Channels": list(_channels(graph, has_tools=bool(tools))),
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


def _channels(graph: Graph, *, has_tools: bool) -> Iterator[tuple[str, str]]:
    absent = {stage for stage, chain in graph.providers.items() if not chain}
    if not has_tools or "llm" in absent:
        absent.add("tools")
    for sender, carried, named in _CHANNELS:
        if carried == "reply_text":
            # With no LLM there is still `say()`, and with no TTS the text goes out as it is.
            sender = "supervisor" if "llm" in absent else sender
            named = "playout" if "tts" in absent else named
        receivers = [each for each in named.split(", ") if each not in absent]
        if receivers and sender not in absent:
            actors = [f"[{_name(each)}] -> " for each in graph.actors.get(carried, ())]
            if carried == "events":
                receivers, actors = receivers + [each.removesuffix(" -> ") for each in actors], []
            yield sender, f"{f'-- {carried} ':-<25}-> {''.join(actors)}{', '.join(receivers)}"


def _name(actor: Filter) -> str:
    return getattr(actor, "__name__", type(actor).__name__)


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
