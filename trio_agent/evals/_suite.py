"""Runs one eval file's calls, several at a time."""

import copy
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import trio
from attrs import define, field

from .._config.settings import blame
from ..actors.core.runtime import Runtime
from ..actors.errors import ConfigError, ProviderError, describe, leaves
from ..actors.messages.events import ErrorOccurred
from ..actors.ports import TTS, RealtimeModel
from ..agent import Agent
from ..graph import Graph
from ..graph._agent_factory import agent_factory
from ..graph._typed import for_typing, silence
from ..providers.registry import build_stage
from ..session import Plan, open_planned_session, open_session
from ..session._session import Session
from ..testing._fakes import Fakes
from ..transports import PushTransport
from ._caller import play
from ._checks import exact_failures, judge
from ._file import Caller, EvalFile, build_fakes
from ._line import EvalLine

logger = logging.getLogger("trio_agent")

_LONGEST_CALL = 1800.0
_PATIENT = {"user_away_timeout": None, "timeouts.llm_first_token": 120, "timeouts.stream_idle": 60}


@define
class Run:
    """One call. An error means that it could not be told whether the agent did well."""

    caller: str
    number: int
    folder: Path
    failures: list[str] = field(factory=list)
    errors: list[str] = field(factory=list)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not (self.failures or self.errors)

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


class Suite:
    def __init__(self, path: Path, file: EvalFile, out: Path, *, voice: bool) -> None:
        self.path, self.file = path, file
        base = path.absolute().parent
        with blame(path):
            graph = Graph.load(base / file.graph) if file.graph else Graph()
            if file.agent is not None:
                graph = graph.with_agent(agent_factory(file.agent, base))
            if file.llm is not None:
                graph = graph.with_providers(llm=build_stage("llm", file.llm, base))
            # The caller's LLM may think for longer than a person would stay silent.
            graph = graph.with_options({"user_away_timeout": None, **file.options})
            self._graph = graph if voice else for_typing(graph)
            self._fakes = {
                each.name: build_fakes({**file.fakes, **each.fakes}, base) for each in file.caller
            }
            self._llms = {key: self._side_graph(key, base) for key in ("caller_llm", "judge_llm")}
            self._voice: Any = build_stage("tts", file.caller_tts, base)[0] if voice else None
        self.runs = [
            Run(each.name, number, out / f"{place}-{_file_name(each.name)}-{number}")
            for place, each in enumerate(file.caller, 1)
            for number in range(1, file.runs + 1)
        ]

    def _side_graph(self, key: str, base: Path) -> Graph:
        spec = getattr(self.file, key) or self.file.caller_llm
        with blame(key):
            chain = build_stage("llm", spec, base) if spec else self._graph.providers["llm"]
            if not chain or any(isinstance(each, RealtimeModel) for each in chain):
                raise ConfigError("name one, since the graph has no text LLM to use")
        return Graph(llm=chain, stt=None, tts=None, options=_PATIENT)

    @property
    def holds(self) -> bool:
        return not any(run.errors for run in self.runs) and all(
            passed >= self.file.pass_rate * self.file.runs - 1e-9
            for passed in self.passes().values()
        )

    def passes(self) -> Mapping[str, int]:
        names = (each.name for each in self.file.caller)
        return {name: sum(r.passed for r in self.runs if r.caller == name) for name in names}

    async def run(self, runtime: Runtime, jobs: int, done: Callable[[Run], None]) -> None:
        callers, limiter = {each.name: each for each in self.file.caller}, trio.Semaphore(jobs)

        async def hold(run: Run) -> None:
            async with limiter:
                began = time.monotonic()
                await self._hold(run, callers[run.caller], runtime, *llms)
                run.seconds = time.monotonic() - began
                done(run)

        with blame(self.path):
            await self._graph.prepare(runtime)
            async with self._open_llms(runtime) as llms, trio.open_nursery() as nursery:
                for run in self.runs:
                    nursery.start_soon(hold, run)

    @asynccontextmanager
    async def _open_llms(self, runtime: Runtime) -> AsyncIterator[list[Session]]:
        """Sessions with nobody on the line, for `ask` with its deadlines, retries and fallbacks."""
        async with AsyncExitStack() as stack:
            yield [
                await stack.enter_async_context(
                    open_session(Agent(), PushTransport(), graph, runtime=runtime)
                )
                for graph in self._llms.values()
            ]

    async def _hold(
        self, run: Run, caller: Caller, runtime: Runtime, caller_llm: Session, judge_llm: Session
    ) -> None:
        try:
            agent, session = await self._call(run, caller, runtime, caller_llm)
        except Exception as error:
            if isinstance(leaves(error)[0], ConfigError):
                raise leaves(error)[0] from None
            logger.error("a call of the eval failed", exc_info=error)
            return run.errors.append(describe(error))
        async for event in session.events():
            # An outage of the agent's own provider says nothing of its prompt.
            if isinstance(event, ErrorOccurred) and not event.recoverable:
                run.errors.append(f"{event.source} failed: {event.message}")
        if run.errors:
            return None
        run.failures += exact_failures(caller.expect, session, agent)
        for criterion in caller.expect.criteria:
            try:
                judgement = await judge(judge_llm, session.history, criterion)
            except ProviderError as error:
                run.errors.append(f"the judge failed on {criterion!r}: {error}")
                continue
            if judgement.verdict == "fail":
                run.failures.append(f"not met: {criterion} The judge: {judgement.reason}")
            elif judgement.verdict == "unclear":
                run.errors.append(f"the judge could not tell: {criterion} {judgement.reason}")
        return None

    async def _call(
        self, run: Run, caller: Caller, runtime: Runtime, llm: Session
    ) -> tuple[Agent, Session]:
        voice: TTS | None = self._voice
        agent, line = self._graph.make_agent(), EvalLine(voice)
        userdata = copy.deepcopy(caller.userdata)
        fakes = Fakes(self._fakes[caller.name], agent)
        plan = Plan(agent, line, self._graph, userdata, run.folder.name, run.folder, fakes)
        plan.on_agent = None if voice else lambda each: silence(each, self._graph)
        manner = {"max_turns": self.file.max_turns, "seed": run.number}
        with fakes.checking_names():
            async with open_planned_session(plan, runtime) as session:
                with trio.move_on_after(_LONGEST_CALL) as scope:
                    try:
                        barge_in = caller.barge_in if voice else 0.0
                        if not await play(caller, line, llm, barge_in=barge_in, **manner):
                            run.failures.append(f"the call outlasted {self.file.max_turns} turns")
                    except ProviderError as error:
                        run.errors.append(f"the caller's model failed: {error}")
                if scope.cancelled_caught:
                    run.failures.append(f"the call outlasted {_LONGEST_CALL:g} s")
                session.close(reason="hang_up", drain=False)
        return agent, session


def _file_name(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")[:60]
