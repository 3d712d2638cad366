"""A graph for a typed conversation: nothing in it listens or speaks."""

from ..actors.ports import RealtimeModel
from ..agent import Agent
from ._graph import Graph

_OPTIONS = {"turn_detection": "manual", "interruption.mode": "auto"}


def _unused_stages(graph: Graph) -> dict[str, None]:
    speaks_itself = any(isinstance(each, RealtimeModel) for each in graph.providers["llm"])
    return dict.fromkeys(
        ["vad", "turn_model", "overlap", *([] if speaks_itself else ["stt", "tts"])]
    )


def silence(agent: Agent, graph: Graph) -> Agent:
    """An agent's own providers and options would otherwise beat the graph's."""
    vars(agent).update(_unused_stages(graph), options={**agent.options, **_OPTIONS})
    return agent


def for_typing(graph: Graph) -> Graph:
    silent = graph.with_providers(**_unused_stages(graph)).with_options(_OPTIONS)
    return silent.with_agent(lambda: silence(graph.make_agent(), graph))
