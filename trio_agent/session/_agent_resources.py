"""Gathers what an agent works with in one call: open providers, tools and audio.

A task inherits each setting that it does not make itself, but for instructions, tools and hooks.
"""

import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..actors.core.clock import run_blocking
from ..actors.core.runtime import CallContext
from ..actors.errors import ConfigError, ProviderError, describe
from ..actors.messages.agents import Stages
from ..actors.messages.audio import AudioFrame
from ..actors.messages.options import check_options
from ..actors.ports import Provider, RealtimeModel, TurnModel, replaces
from ..agent import FROM_SESSION, Agent
from ..agent._nodes import NodeLLM, NodeSTT, NodeTTS
from ..graph import STAGES, Graph
from ..providers.registry import build_stage
from ..tools import FunctionTool, Toolset, tools_of
from ..tools.toolset import as_tool
from ._bounded_llm import TokenLimits
from ._resources import Need, Resources

_NODES: dict[str, Callable[..., Provider]] = {"stt": NodeSTT, "llm": NodeLLM, "tts": NodeTTS}
_LOOPS = ("hold_audio", "background_audio")
MAX_LOOP_SECONDS = 120


def overrides(agent: Agent, method: str) -> bool:
    return replaces(agent, Agent, method)


class AgentResources:
    def __init__(
        self,
        agent: Agent,
        resources: Resources,
        limits: TokenLimits,
        parent: "AgentResources | None",
    ) -> None:
        self._agent, self._resources, self._limits, self._parent = agent, resources, limits, parent
        self._built: dict[str, tuple[object, tuple[Provider, ...]]] = {}
        self._nodes: WeakValueDictionary[tuple[str, int], Provider] = WeakValueDictionary()

    def _lineage(self) -> Iterator["AgentResources"]:
        """This agent, and then those that await it."""
        yield self
        if self._parent is not None:
            yield from self._parent._lineage()

    def inherited(self, name: str) -> Any:
        values = (getattr(each._agent, name) for each in self._lineage())
        return next((value for value in values if value is not None), None)

    @property
    def private(self) -> bool:
        """Only a task can be, and so is every task that it awaits."""
        tasks = (each._agent for each in self._lineage() if each._parent is not None)
        return any(getattr(task, "private", False) is True for task in tasks)

    def _defining(self, method: str) -> "AgentResources":
        return next((each for each in self._lineage() if overrides(each._agent, method)), self)

    def options(self) -> dict[str, Any]:
        options = dict(self._agent.options)
        if isinstance(options.get("turn_detection"), TurnModel):
            options["turn_detection"] = "model"
        return (self._parent.options() if self._parent else {}) | check_options(options)

    def chain(self, stage: str, graph: Graph) -> tuple[Provider, ...]:
        spec = getattr(self._agent, stage)
        detector = self._agent.options.get("turn_detection")
        if stage == "turn_model" and isinstance(detector, TurnModel):
            spec = detector
        if spec is FROM_SESSION:
            return self._parent.chain(stage, graph) if self._parent else graph.providers[stage]
        if stage not in self._built or self._built[stage][0] is not spec:
            self._built[stage] = (spec, build_stage(stage, spec))
        return self._built[stage][1]

    def needs(self, graph: Graph) -> list[Need]:
        needs = [Need(provider) for stage in STAGES for provider in self.chain(stage, graph)]
        for given in self._agent.tools:
            if isinstance(toolset := as_tool(given), Toolset):
                needs.append(Need(given, partial(_open_toolset, toolset, self._resources.report)))
        for name in _LOOPS:
            if isinstance(path := self.inherited(name), str | os.PathLike):
                opener = partial(_open_loop, name, os.fspath(path), self._resources.call)
                needs.append(Need(path, opener))
        return needs

    def stages(self, graph: Graph, call_language: str | None) -> Stages:
        chains: dict[str, Any] = {
            stage: tuple(self._resources[provider] for provider in self.chain(stage, graph))
            for stage in STAGES
        }
        realtime = next((llm for llm in chains["llm"] if isinstance(llm, RealtimeModel)), None)
        if realtime is not None:
            graph._refuse_text_actors()
        if self.private and any(
            isinstance(each, RealtimeModel) for stage in _NODES for each in chains[stage]
        ):
            raise ConfigError(
                f"{type(self._agent).__name__} is private, but a speech-to-speech model would hear "
                "it. Give the task its own stt, llm and tts."
            )
        chains["llm"] = tuple(map(self._limits.bounded, chains["llm"]))
        for stage in _NODES:
            owner = self._defining(f"{stage}_node")
            # A task that has removed the stage has removed the node around it.
            if chains[stage] or not owner.chain(stage, graph):
                chains[stage] = owner._in_node(stage, chains[stage])
        agents = [each._agent for each in self._lineage()]
        languages = (agent.language for agent in agents if not agent._has_the_calls_language)
        return Stages(
            **chains,
            realtime=realtime,
            language=next(filter(None, languages), call_language),
            sentence_splitter=self._defining("sentence_splitter")._agent.sentence_splitter,
            split_words=self._defining("split_words")._agent.split_words,
            pronunciations={
                k: v for a in agents[::-1] for k, v in (a.pronunciations or {}).items()
            },
            tts_may_be_silent=any(overrides(agent, "tts_node") for agent in agents),
        )

    def _in_node(self, stage: str, chain: tuple[Provider, ...]) -> tuple[Provider, ...]:
        """Always the same objects, so that an unrelated update does not restart the stage."""
        if not overrides(self._agent, name := f"{stage}_node"):
            return chain
        wrap = partial(_NODES[stage], getattr(self._agent, name))
        return tuple(self._nodes.setdefault((stage, id(p)), wrap(p)) for p in chain or [None])

    def tools(self) -> dict[str, FunctionTool]:
        found = tools_of(self._agent) if self._agent._has_method_tools else []
        for given in self._agent.tools:
            tool = as_tool(given)
            found += self._resources[given] if isinstance(tool, Toolset) else [tool]
        tools: dict[str, FunctionTool] = {}
        for each in found:
            if each.name in tools:
                raise ConfigError(f"{type(self._agent).__name__} has two tools named {each.name!r}")
            tools[each.name] = each
        return tools

    def loop(self, name: str) -> AudioFrame | None:
        audio = self.inherited(name)
        return audio if isinstance(audio, AudioFrame | None) else self._resources[audio]


@asynccontextmanager
async def _open_toolset(
    toolset: Toolset, report: Callable[[str, str], None]
) -> AsyncIterator[Sequence[FunctionTool]]:
    """A tool server that is down costs the call its tools, and no more."""
    async with AsyncExitStack() as stack:
        tools: Sequence[FunctionTool] = ()
        try:
            tools = await stack.enter_async_context(toolset.open())
        except* ProviderError as faults:
            report("tools", describe(faults))
        yield tools


@asynccontextmanager
async def _open_loop(name: str, path: str, call: CallContext) -> AsyncIterator[AudioFrame]:
    def read() -> AudioFrame:
        import soundfile

        try:
            with soundfile.SoundFile(path) as file:
                samples = file.read(MAX_LOOP_SECONDS * file.samplerate, "float32", always_2d=True)
                return AudioFrame.from_floats(samples.mean(axis=1), file.samplerate)
        except (OSError, RuntimeError) as error:
            raise ConfigError(f"{name}: {path} cannot be read as audio: {error}") from None

    yield await call.runtime.shared(("audio_loop", path), partial(run_blocking, read))
