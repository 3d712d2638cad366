"""A graph's actors and edges, as text or as a Mermaid chart, from the table of edges."""

from collections.abc import Iterator, Mapping, Sequence

from attrs import frozen

from ..actors.topology import EDGES, Edge
from ._actors import ActorFunction, actor_name
from ._graph import Graph


@frozen
class _Link:
    edge: Edge
    producer: str
    consumers: Sequence[str]
    in_line: Sequence[str]
    watchers: Sequence[str]


def _links(graph: Graph, *, has_tools: bool) -> Iterator[_Link]:
    absent = {stage for stage, chain in graph.providers.items() if not chain}
    if not has_tools or "llm" in absent:
        absent.add("tools")
    for edge in EDGES.values():
        producer, consumers = edge.producer, list(edge.consumers)
        if edge.name == "reply_text":
            # With no LLM there is still `say()`, and with no TTS the text goes out as it is.
            producer = "supervisor" if "llm" in absent else producer
            consumers = ["playout"] if "tts" in absent else consumers
        consumers = [each for each in consumers if each not in absent]
        if consumers and producer not in absent:
            standing, watching = _names(graph.actors, edge), _names(graph.watch, edge)
            if not edge.in_line:
                standing, watching = [], standing + watching
            yield _Link(edge, producer, consumers, standing, watching)


def _names(actors: Mapping[str, Sequence[ActorFunction]], edge: Edge) -> list[str]:
    return [actor_name(each) for each in actors.get(edge.name, ())]


def _spaced(name: str) -> str:
    return "turn detector" if name == "turn_detector" else name


def text_rows(graph: Graph, *, has_tools: bool) -> Iterator[tuple[str, str]]:
    for link in _links(graph, has_tools=has_tools):
        path = "".join(f"[{name}] -> " for name in link.in_line)
        path += ", ".join(map(_spaced, link.consumers))
        if link.watchers:
            path += f"; watched by {', '.join(f'[{name}]' for name in link.watchers)}"
        yield _spaced(link.producer), f"{f'-- {link.edge.name} ':-<22}-> {path}"


def mermaid(graph: Graph, *, has_tools: bool) -> str:
    """Of the edges that only carry control, those that tell every actor the same are left out."""
    lines = ["flowchart LR"]
    nodes: dict[tuple[str, str], str] = {}

    def own(name: str, place: str = "") -> str:
        if (name, place) not in nodes:
            nodes[name, place] = f"own{len(nodes) + 1}"
            label = "".join(c if c.isalnum() or c == "_" else f"#{ord(c)};" for c in name)
            lines.append(f'  {nodes[name, place]}(["{label}"])')
        return nodes[name, place]

    for link in _links(graph, has_tools=has_tools):
        source, name = link.producer, link.edge.name
        if "providers" in (source, name):
            continue
        for place, actor in enumerate(link.in_line):
            lines.append(f"  {source} -->|{name}| {(source := own(actor, f'{name}{place}'))}")
        lines.append(f"  {source} -->|{name}| {' & '.join(link.consumers)}")
        for watcher in link.watchers:
            lines.append(f"  {source} -.->|{name}| {own(watcher)}")
    return "\n".join(lines)
