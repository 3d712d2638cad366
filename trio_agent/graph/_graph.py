"""A graph says which providers, options and actors a call runs with."""

import copy
import importlib
import os
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from .._config.settings import blame, check_keys
from ..actors.core.runtime import Runtime
from ..actors.errors import ConfigError
from ..actors.messages.options import check_options
from ..actors.ports import Provider, RealtimeModel, TurnModel
from ..providers.registry import build_stage
from ._actors import ActorFunction, actor_name, build_in_line, build_watchers
from ._agent_factory import agent_factory
from ._file import defined_in, load_graph_module, only_agent_class, read_graph_file

if TYPE_CHECKING:
    from ..agent import Agent

STAGES = ("vad", "stt", "turn_model", "overlap", "llm", "tts")

StageSpec: TypeAlias = object
"""A name, a long-form mapping, a provider, a list of those, or None or False for none."""
_Chain: TypeAlias = tuple[Provider, ...]


class _Default(Enum):
    LOCAL = "local"


class Graph:
    """The parts of a call. One graph serves any number of calls, and never changes.

    A stage that is left out is the local default, unless the rest of the graph has no use for it.
    `realtime` is a speech-to-speech model in place of `stt`, `llm` and `tts`. `actors` maps an
    edge, such as "transcripts", to actors that stand in it, and `watch` to actors that get a copy
    of what passes. `agent` is an `Agent` class, a function that makes an agent, or an agent to copy
    for each call. Relative paths count from the folder `base`.
    """

    providers: Mapping[str, _Chain]
    """For each of the six stages, its providers, first choice first. Empty if it is removed."""
    options: Mapping[str, Any]
    """By dotted key."""
    actors: Mapping[str, tuple[ActorFunction, ...]]
    """For each of the five places, its actors in order."""
    watch: Mapping[str, tuple[ActorFunction, ...]]
    """For each edge that is watched, its watchers. One that is named twice runs once."""

    def __init__(
        self,
        *,
        vad: StageSpec = _Default.LOCAL,
        stt: StageSpec = _Default.LOCAL,
        turn_model: StageSpec = _Default.LOCAL,
        overlap: StageSpec = _Default.LOCAL,
        llm: StageSpec = _Default.LOCAL,
        tts: StageSpec = _Default.LOCAL,
        realtime: StageSpec = None,
        options: Mapping[str, Any] | None = None,
        actors: Mapping[str, object] | None = None,
        agent: object = None,
        base: Path | None = None,
        watch: Mapping[str, object] | None = None,
    ) -> None:
        specs = dict(zip(STAGES, (vad, stt, turn_model, overlap, llm, tts), strict=True))
        self._chosen = _build_chosen(specs, realtime, base)
        self._defaults: dict[str, _Chain] = {}
        self._make_agent = agent_factory(agent, base)
        self._names_agent = agent is not None
        self.actors = build_in_line(actors or {}, base)
        self.watch = build_watchers(watch or {}, base)
        self.options = {}
        self._apply(options or {})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Graph":
        """Read a TOML graph file, or a Python file that defines `graph`, an agent, or both."""
        file = Path(path)
        if file.suffix != ".py":
            arguments = read_graph_file(file, STAGES)
            with blame(file):
                return cls(**arguments, base=file.absolute().parent)
        module = load_graph_module(file)
        with blame(file):
            graph, agent = defined_in(module, "graph"), defined_in(module, "agent")
            if not isinstance(graph, Graph | None):
                raise ConfigError(f"`graph` must be a Graph, not {type(graph).__name__}")
            if agent is None and not (graph and graph._names_agent):
                agent = only_agent_class(module)
            if agent is not None:
                return (graph or cls()).with_agent(agent)
            if graph is None:
                raise ConfigError("define `graph`, `agent` or one subclass of Agent in this file")
            return graph

    def make_agent(self) -> "Agent":
        """A new agent, for one call."""
        return self._make_agent()

    async def prepare(self, runtime: Runtime) -> None:
        """Check keys, and download, load and warm models, so that the first call need not wait."""
        importlib.import_module("..session._lifetime", __package__)
        distinct = {id(each): each for chain in self.providers.values() for each in chain}
        for provider in distinct.values():
            await provider.prepare(runtime)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """A graph with these options laid over this one's. The two share their providers."""
        graph = copy.copy(self)
        graph._apply(options)
        return graph

    def with_providers(self, **stages: StageSpec) -> Self:
        """A graph with these stages replaced or removed."""
        check_keys(stages, STAGES)
        graph = copy.copy(self)
        graph._chosen = self._chosen | {key: build_stage(key, spec) for key, spec in stages.items()}
        graph._apply({})
        return graph

    def with_agent(self, agent: object) -> Self:
        """A graph whose calls go to this agent."""
        graph = copy.copy(self)
        graph._make_agent = agent_factory(agent, None)
        graph._names_agent = True
        return graph

    def __repr__(self) -> str:
        stages = (f"{key}={[p.label for p in chain]}" for key, chain in self.providers.items())
        return f"Graph({', '.join(stages)})"

    def _apply(self, options: Mapping[str, Any]) -> None:
        if not isinstance(options, Mapping):
            raise ConfigError("'options' must be a table, with lines such as max_tool_steps = 2")
        if isinstance(detector := options.get("turn_detection"), TurnModel):
            self._chosen = self._chosen | {"turn_model": (detector,)}
            options = {**options, "turn_detection": "model"}
        self.options = MappingProxyType({**self.options, **check_options(options)})
        providers: dict[str, _Chain] = {}
        # In this order, each default depends only on the stages before it.
        for stage in ("stt", "llm", "tts", "vad", "turn_model", "overlap"):
            if stage in self._chosen:
                providers[stage] = self._chosen[stage]
            elif _default_is_useful(stage, providers, self.options):
                providers[stage] = self._default(stage)
            else:
                providers[stage] = ()
        self.providers = MappingProxyType({stage: providers[stage] for stage in STAGES})
        if any(isinstance(each, RealtimeModel) for each in providers["llm"]):
            self._refuse_text_actors()

    def _refuse_text_actors(self) -> None:
        for actor in self.actors["reply_text"]:
            raise ConfigError(
                f"the actor {actor_name(actor)} stands on reply_text, but a speech-to-speech model "
                "gives its audio directly, so the caller would hear the words unchanged. "
                "Watch reply_text and interrupt, or use an LLM and a TTS."
            )

    def _default(self, stage: str) -> _Chain:
        if stage not in self._defaults:
            self._defaults[stage] = build_stage(stage, "local")
        return self._defaults[stage]


def _build_chosen(
    specs: Mapping[str, StageSpec], realtime: StageSpec, base: Path | None
) -> dict[str, _Chain]:
    given = {stage: spec for stage, spec in specs.items() if spec is not _Default.LOCAL}
    if not realtime and isinstance(given.get("llm"), RealtimeModel):
        realtime = given["llm"]
    model = build_stage("realtime", realtime, base)
    if len(model) > 1:
        raise ConfigError("realtime: a speech-to-speech model cannot have a fallback")
    replaced = ("stt", "llm", "tts") if model else ()
    for stage in replaced:
        if given.pop(stage, None) not in (None, False, model[0]):
            raise ConfigError(f"'realtime' takes the place of {stage!r}. Remove one of the two.")
    built = {stage: build_stage(stage, spec, base) for stage, spec in given.items()}
    return built | dict.fromkeys(replaced, model)


def _default_is_useful(stage: str, built: Mapping[str, _Chain], options: Mapping[str, Any]) -> bool:
    if stage in ("stt", "llm", "tts"):
        return True
    stt = [each for each in built["stt"] if not getattr(each, "hears_nothing", False)]
    if not stt or stage == "vad":
        return bool(stt)
    if stage == "overlap":
        is_timed = all(getattr(each, "timed", False) for each in stt)
        return is_timed and bool(built["vad"] and built["tts"])
    finds_turn_ends = all(getattr(each, "detects_turns", False) for each in stt)
    return bool(options.get("turn_detection", "stt" if finds_turn_ends else "model") == "model")
