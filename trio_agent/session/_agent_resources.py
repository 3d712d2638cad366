"""Gathers what an agent works with in one call: open providers, tools and hold audio."""

import inspect
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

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
from ._resources import Opener, Resources

_NODES: dict[str, Callable[..., Provider]] = {"stt": NodeSTT, "llm": NodeLLM, "tts": NodeTTS}
MAX_HOLD_SECONDS = 120


def overrides(agent: Agent, method: str) -> bool:
    return replaces(agent, Agent, method)


def _is_async(function: Callable[..., object]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))


class AgentResources:
    def __init__(
        self, agent: Agent, resources: Resources, call: CallContext, parent: "AgentResources | None"
    ) -> None:
        """A task has a `parent`, which supplies what the task does not set."""
        self._agent, self._resources, self._call, self._parent = agent, resources, call, parent
        for hook in ("on_enter", "on_exit", "on_user_idle", "on_user_turn_completed"):
            if inspect.isfunction(plain := getattr(type(agent), hook)) and not _is_async(plain):
                raise ConfigError(f"{type(agent).__name__}.{hook} must be an `async def`")
        self._built: dict[str, tuple[object, tuple[Provider, ...]]] = {}
        self._wrapped: dict[tuple[str, int], Provider] = {}

    def options(self) -> dict[str, Any]:
        options = dict(self._agent.options)
        if isinstance(options.get("turn_detection"), TurnModel):
            options["turn_detection"] = "model"
        return (self._parent.options() if self._parent else {}) | check_options(options)

    def _language(self) -> str | None:
        return self._agent.language or (self._parent._language() if self._parent else None)

    def _chain(self, stage: str, graph: Graph) -> tuple[Provider, ...]:
        spec = getattr(self._agent, stage)
        detector = self._agent.options.get("turn_detection")
        if stage == "turn_model" and isinstance(detector, TurnModel):
            spec = detector
        if spec is FROM_SESSION:
            return self._parent._chain(stage, graph) if self._parent else graph.providers[stage]
        if stage not in self._built or self._built[stage][0] is not spec:
            self._built[stage] = (spec, build_stage(stage, spec))
        return self._built[stage][1]

    def _needs(self, graph: Graph) -> Iterator[tuple[object, Opener]]:
        for stage in STAGES:
            for provider in self._chain(stage, graph):
                yield provider, partial(_open_provider, provider, self._call)
        for given in self._agent.tools:
            if isinstance(toolset := as_tool(given), Toolset):
                yield given, partial(_open_toolset, toolset, self._resources.report)
        if isinstance(path := self._agent.hold_audio, str | os.PathLike):
            yield path, partial(_open_hold_audio, os.fspath(path), self._call)

    def is_ready(self, graph: Graph) -> bool:
        return all(key in self._resources for key, _ in self._needs(graph))

    async def open(self, graph: Graph) -> None:
        for key, opener in self._needs(graph):
            if not isinstance(key, Provider) or replaces(key, Provider, "open"):
                await self._resources.open(key, opener)
            elif key not in self._resources:
                await key.prepare(self._call.runtime)
                self._resources.add(key)

    def stages(self, graph: Graph) -> Stages:
        agent = self._agent
        chains: dict[str, Any] = {
            stage: tuple(self._resources[provider] for provider in self._chain(stage, graph))
            for stage in STAGES
        }
        realtime = next((llm for llm in chains["llm"] if isinstance(llm, RealtimeModel)), None)
        if realtime is not None:
            graph._refuse_text_actors()
        for stage in _NODES:
            if overrides(agent, f"{stage}_node"):
                chains[stage] = tuple(
                    self._in_node(stage, each) for each in chains[stage] or [None]
                )
        return Stages(
            **chains,
            realtime=realtime,
            language=self._language(),
            sentence_splitter=agent.sentence_splitter,
            split_words=agent.split_words,
            tts_may_be_silent=overrides(agent, "tts_node"),
        )

    def _in_node(self, stage: str, provider: Provider | None) -> Provider:
        """Always the same object, so that an unrelated update does not restart the stage."""
        key = (stage, id(provider))
        if key not in self._wrapped:
            self._wrapped[key] = _NODES[stage](getattr(self._agent, f"{stage}_node"), provider)
        return self._wrapped[key]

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

    def hold_audio(self) -> AudioFrame | None:
        audio = self._agent.hold_audio
        return audio if isinstance(audio, AudioFrame | None) else self._resources[audio]


@asynccontextmanager
async def _open_provider(provider: Provider, call: CallContext) -> AsyncIterator[Provider]:
    await provider.prepare(call.runtime)
    async with provider.open(call) as opened:
        yield opened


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
async def _open_hold_audio(path: str, call: CallContext) -> AsyncIterator[AudioFrame]:
    def read() -> AudioFrame:
        import soundfile

        try:
            with soundfile.SoundFile(path) as file:
                samples = file.read(MAX_HOLD_SECONDS * file.samplerate, "float32", always_2d=True)
                return AudioFrame.from_floats(samples.mean(axis=1), file.samplerate)
        except (OSError, RuntimeError) as error:
            raise ConfigError(f"hold_audio: {path} cannot be read as audio: {error}") from None

    yield await call.runtime.shared(("hold_audio", path), partial(run_blocking, read))
