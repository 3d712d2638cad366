"""`trio-agent check`: try each provider of a graph for real, and say what is wrong."""

import argparse
import os
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from .._config.settings import blame, is_secret
from ..actors.core.runtime import CallContext, Runtime, open_runtime
from ..actors.errors import ConfigError, describe, leaves
from ..actors.ports import Provider
from ..agent import Agent
from ..graph import Graph
from ..providers.hosted.errors import ServiceError
from ..providers.hosted.provider import primary
from ..providers.local import SmolLLM
from ..testing.conformance._harness import hum
from ..tools import tools_of
from . import probes
from .common import add_graph_arguments, load_graph
from .graph import _as_used_by
from .terminal import printable

# The TTS comes first, because the others listen to it.
_ORDER = ("tts", "vad", "stt", "turn_model", "overlap", "llm")
_FIXES = {
    400: "Check the model's name and its settings.",
    402: "Add credit to the account.",
    404: "Check the model's name, the voice and base_url.",
    429: "Wait and try again, or check the account's limits and credit.",
}
_SHORTEST_SECRET = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_graph_arguments(parser)
    parser.add_argument(
        "--timeout",
        type=float,
        default=30.0,
        metavar="SECONDS",
        help="how long each provider may take, once its model is loaded (default: 30)",
    )


def run(args: argparse.Namespace) -> int:
    if not args.timeout > 0:
        raise ConfigError("--timeout must be a number of seconds above 0")
    graph = load_graph(args)
    with blame(args.graph or "The default graph"):
        agent = graph.make_agent()
        graph = _as_used_by(agent, graph)
    failed, tried = trio.run(_GraphCheck(graph, agent, args.timeout).run)
    print(f"\n{failed} of {tried} failed." if failed else f"\nAll {tried} passed.")
    return 1 if failed else 0


class _GraphCheck:
    def __init__(self, graph: Graph, agent: Agent, timeout: float) -> None:
        self._rows = [(stage, each) for stage in _ORDER for each in graph.providers[stage]]
        self._timeout, self._language = timeout, agent.language
        self._has_tools = bool([*tools_of(agent), *agent.tools])
        own = (getattr(each, "language", None) for each in graph.providers["stt"])
        spoken = primary(agent.language or next(filter(None, own), "en"))
        self._spoken = "en" if spoken in ("auto", "multi") else spoken or "en"
        self._said = probes.Utterance(hum(1.0), None)
        self._has_speech = False

    async def run(self) -> tuple[int, int]:
        """Returns how many failed, and how many were tried."""
        failed, width = 0, max((len(each.label) for _, each in self._rows), default=0)
        async with open_runtime() as runtime:
            for stage, provider in self._rows:
                try:
                    verdict, detail = "ok", await self._try(stage, provider, runtime)
                except Exception as error:
                    verdict, detail, failed = "FAILED", _explain(error), failed + 1
                line = f"{verdict:6}  {stage:10}  {provider.label:{width}}  {detail}"
                print(printable(_without_secrets(line)), flush=True)
        return failed, len(self._rows)

    async def _try(self, stage: str, provider: Provider, runtime: Runtime) -> str:
        if type(provider).__module__.startswith("trio_agent.providers.scripted"):
            return "scripted, so there is nothing to try"
        await provider.prepare(runtime)
        probe: dict[str, Callable[[Any], Awaitable[str]]] = {
            "tts": self._speak,
            "vad": lambda vad: probes.probe_vad(vad, self._said),
            "stt": lambda stt: probes.probe_stt(stt, self._said, self._language),
            "turn_model": lambda model: probes.probe_judge(model, self._said),
            "overlap": lambda detector: probes.probe_judge(detector, self._said),
            "llm": self._answer,
        }
        with trio.move_on_after(self._timeout):
            call = CallContext(runtime, "check", [trio.current_time()])
            async with provider.open(call) as opened:
                return await probe[stage](opened)
        raise ConfigError(
            f"no answer in {self._timeout:g} s. Check base_url and the network, or raise --timeout"
        )

    async def _speak(self, tts: Any) -> str:
        text = probes.SENTENCES.get(self._spoken)
        detail, speech = await probes.probe_tts(tts, text or probes.SENTENCES["en"], self._language)
        if not self._has_speech:
            self._said, self._has_speech = probes.Utterance(speech, text), True
        return detail

    async def _answer(self, llm: Any) -> str:
        if not isinstance(llm, SmolLLM):
            return await probes.probe_llm(llm, with_tool=True)
        if self._has_tools:
            raise ConfigError(
                "the agent has tools, and this model cannot call any. Use a hosted LLM, or point "
                "the openai provider at Ollama or llama-server"
            )
        return f"{await probes.probe_llm(llm, with_tool=False)}; it cannot call tools"


def _explain(error: Exception) -> str:
    cause = leaves(error)[0]
    if not isinstance(cause, ServiceError):
        return describe(cause)
    outage = "The service has a fault: try again later." if cause.status >= 500 else ""
    return f"{str(cause).rstrip('. ')}. {_FIXES.get(cause.status, outage)}".rstrip()


def _without_secrets(line: str) -> str:
    """Shipped providers strike out their own keys. A user's provider may not."""
    for name, value in os.environ.items():
        if is_secret(name) and len(value.strip()) >= _SHORTEST_SECRET:
            line = line.replace(value.strip(), "***")
    return line
