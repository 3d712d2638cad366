"""Runs a scenario through the real actors."""

import copy
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeAlias

import trio

from .._config.settings import check_keys
from ..actors.core.channels import open_service_nursery
from ..actors.core.clock import skips_idle_time
from ..actors.errors import ConfigError, TrioAgentError
from ..actors.messages.caller import EndOfInput, HangUp, Keypress, TypedText
from ..actors.messages.chat import LLMRequest
from ..actors.messages.events import Event
from ..agent import Agent
from ..graph import STAGES, Graph
from ..session import Plan, open_planned_session
from ..session._session import Session
from . import _cast
from ._caller import Caller
from ._fakes import Fakes
from ._result import NEVER_ENDED, Result
from ._scenario import Scenario
from ._tables import Action

ScenarioLike: TypeAlias = Scenario | Mapping[str, Any] | str | os.PathLike[str]

_LINGER = 3.0
_LONGEST_AFTERMATH = 3600.0


class Simulation:
    """A scenario that is running. Made by `open_simulation`."""

    def __init__(self, cast: _cast.Cast, session: Session, caller: Caller) -> None:
        self.session = session
        self.events: list[Event] = []
        """Those so far."""
        self._cast, self._caller = cast, caller
        self._result: Result | None = None

    @property
    def now(self) -> float:
        """Seconds on the session's clock."""
        return round(self._caller.call.now(), 6)

    async def sleep_until(self, time: float) -> None:
        """Let the call run until this time on the session's clock."""
        await self._caller.sleep_until(time)

    @property
    def result(self) -> Result:
        if self._result is None:
            raise TrioAgentError("the result is ready once the `async with` block has ended")
        return self._result

    async def _collect(self, events: AsyncIterator[Event], done: trio.Event) -> None:
        async for event in events:
            self.events.append(event)
        done.set()

    async def _play(self, block_left: trio.Event) -> None:
        scenario = self._cast.scenario
        last = [] if scenario.until is None else [Action(at=scenario.until, do="hang_up")]
        for action in sorted([*scenario.action, *last], key=lambda each: each.at):
            await self.sleep_until(action.at)
            await self._act(action)
        if scenario.until is None:
            await self.sleep_until(_end_of_input(scenario))
            await block_left.wait()
            await self._caller.inputs.send(EndOfInput(_LINGER))
            await trio.sleep(_LONGEST_AFTERMATH)
            self.session.close(reason=NEVER_ENDED, drain=False)

    async def _act(self, action: Action) -> None:
        send = self._caller.inputs.send
        match action.do:
            case "text":
                await send(TypedText(action.text))
            case "keys":
                for key in action.text:
                    await send(Keypress(key))
            case "hang_up":
                await send(HangUp(action.reason or "hang_up"))
            case _ if self.session.close_reason is None:
                _act_on_session(action, self.session, self._cast)


def _end_of_input(scenario: Scenario) -> float:
    ends = [each.end + each.stt_delay for each in scenario.user]
    ends += [each.at for each in scenario.vad.events]
    ends += [each.at for each in scenario.stt.transcripts]
    return max(ends, default=0.0)


def _act_on_session(action: Action, session: Session, cast: _cast.Cast) -> None:
    match action.do:
        case "say":
            session.say(action.text, **action._speech_settings())
        case "generate_reply":
            session.generate_reply(
                action.text or None, action.instructions, **action._speech_settings()
            )
        case "interrupt":
            session.interrupt(force=action.force)
        case "commit":
            session.commit_user_turn(*([] if action.timeout is None else [action.timeout]))
        case "clear":
            session.clear_user_turn()
        case "input_off" | "input_on":
            session.set_input_enabled(action.do == "input_on")
        case "update_options":
            session.update_options(action.options)
        case "handoff":
            session.update_agent(_cast.scripted_agent(cast, action.agent))
        case "close":
            session.close(reason=action.reason or "closed")


def _as_scenario(given: ScenarioLike) -> Scenario:
    if isinstance(given, str | os.PathLike):
        return Scenario.load(given)
    return given if isinstance(given, Scenario) else Scenario.from_dict(given)


def _require_a_test_clock() -> None:
    if not skips_idle_time():
        raise ConfigError(
            "a simulation needs a clock that skips idle time. In pytest, give the test the "
            "`autojump_clock` fixture. Elsewhere, use trio.run(main, clock=SkippingClock())."
        )


@asynccontextmanager
async def open_simulation(
    scenario: ScenarioLike,
    agent: Agent | None = None,
    *,
    fakes: Mapping[str, object] | None = None,
    userdata: Any = None,
    options: Mapping[str, Any] | None = None,
    providers: Mapping[str, object] | None = None,
    actors: Mapping[str, object] | None = None,
    watch: Mapping[str, object] | None = None,
    record: str | os.PathLike[str] | None = None,
) -> AsyncIterator[Simulation]:
    """Start a scenario, and drive its session from the block. The arguments are `simulate`'s.

    Leaving the block plays the rest of the script, and then `result` is ready.
    """
    _require_a_test_clock()
    script, requests = _as_scenario(scenario), list[LLMRequest]()
    cast = _cast.Cast(script)
    bodies = {} if agent is None else {t.name: _cast.tool_body(cast, t) for t in script.tool}
    swaps, caller = Fakes({**bodies, **(fakes or {})}, agent, userdata), Caller(script.call)
    if agent is None:
        swaps.know(tool.name for tool in script.tool)
    agent = _cast.scripted_agent(cast) if agent is None else agent
    check_keys(providers or {}, STAGES)
    stages: dict[str, Any] = _cast.scripted_providers(
        script, script.options, agent.options, options or {}
    ) | dict(providers or {})
    stages["llm"] = _cast.watched(stages["llm"], requests)
    graph = Graph(
        **stages, actors=actors, watch=watch, options={"turn_detection": "vad", **script.options}
    )
    if userdata is None and script.call.parameters:
        userdata = copy.deepcopy(script.call.parameters)
    folder = None if record is None else Path(record)
    plan = Plan(agent, caller, graph.with_options(options or {}), userdata, script.call.id, folder)
    plan.fakes, plan.on_agent = swaps, _cast.drop_named_providers
    block_left, done = trio.Event(), trio.Event()
    with swaps.checking_names():
        async with open_service_nursery() as nursery, open_planned_session(plan, None) as session:
            simulation = Simulation(cast, session, caller)
            nursery.start_soon(simulation._collect, session.events(), done)
            nursery.start_soon(simulation._play, block_left)
            if script.call.audio or script.call.stalls or record is not None:
                nursery.start_soon(caller.send_audio, *script.user)
            yield simulation
            block_left.set()
            await done.wait()
    simulation._result = Result(
        script, simulation.events, requests, caller.played, caller.transfers, session.userdata
    )


async def simulate(
    scenario: ScenarioLike,
    agent: Agent | None = None,
    *,
    fakes: Mapping[str, object] | None = None,
    userdata: Any = None,
    options: Mapping[str, Any] | None = None,
    providers: Mapping[str, object] | None = None,
    actors: Mapping[str, object] | None = None,
    watch: Mapping[str, object] | None = None,
    record: str | os.PathLike[str] | None = None,
) -> Result:
    """Play a scenario to its end. It checks nothing: call `check()` on the result.

    Args:
        scenario: A `Scenario`, its tables as a dict, or the path of a file.
        agent: In place of the scenario's `[agent]`. `[[tool]]` entries then replace its tools.
        fakes: By tool name: a function to run instead, a value to return, or an error to raise.
        userdata: The session's.
        options: Laid over the scenario's.
        providers: By stage, as in `Graph`: in place of the scripted provider, or None for none.
        actors: By edge, as in `Graph`.
        watch: By edge, as in `Graph`.
        record: A folder for the call's audio, events and trace.
    """
    async with open_simulation(
        scenario,
        agent,
        fakes=fakes,
        userdata=userdata,
        options=options,
        providers=providers,
        actors=actors,
        watch=watch,
        record=record,
    ) as simulation:
        pass
    return simulation.result
