"""Runs a scenario through the real actors."""

from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, Self

import trio
from attrs import frozen

from .._settings import construct
from ..actors.channels import open_service_nursery
from ..actors.messages.audio import AudioFrame
from ..actors.messages.caller import CallerInput, EndOfInput, HangUp, Keypress, TypedText
from ..actors.messages.events import Event
from ..actors.ports import Transport
from ..actors.runtime import CallContext
from ..agent import Agent
from ..chat_context import ChatContext, UserMessage
from ..graph import Graph
from ..providers import scripted
from ..session import Session, open_session
from ..tools import FunctionTool, RunContext, ToolFlag
from ._scenario import Scenario, ScriptedTool, TurnHook

_LINGER = 3.0


@frozen
class Result:
    events: list[Event]


class _Caller(Transport):
    lead = 1.0

    def __init__(self, inputs: list[tuple[float, CallerInput]]) -> None:
        self._inputs = deque(sorted(inputs, key=lambda entry: entry[0]))
        self._horizon = 0.0

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._call = call
        yield self

    async def receive(self) -> CallerInput:
        if not self._inputs:
            await trio.sleep_forever()
        time, message = self._inputs.popleft()
        await trio.sleep_until(self._call.deadline(time))
        return message

    def play(self, frame: AudioFrame) -> None:
        self._horizon = frame.end

    def retract(self, *, seamless: bool) -> float:
        unheard = max(0.0, self._horizon - self._call.now())
        self._horizon -= unheard
        return unheard


def _tool(scenario: Scenario, script: ScriptedTool) -> FunctionTool:
    async def run(context: RunContext, **arguments: Any) -> object:
        await trio.sleep(script.delay)
        if script.prompt:
            await context.session.generate_reply(instructions=script.prompt)
        if script.raises:
            raise RuntimeError(script.raises)
        return _agent(scenario, script.handoff) if script.handoff else script.returns

    properties = {name: {"type": kind} for name, kind in script.parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    flags = ToolFlag.IGNORE_ON_ENTER if script.ignore_on_enter else ToolFlag.NONE
    return FunctionTool(run, name=script.name, parameters=schema, flags=flags)


def _agent(scenario: Scenario, name: str | None) -> Agent:
    script = scenario.agents[name] if name else scenario.agent

    class Plain(Agent):
        async def on_enter(self) -> None:
            await super().on_enter()
            if script.greeting_prompt:
                self.session.generate_reply(instructions=script.greeting_prompt)

    class WithHook(Plain):
        async def on_user_turn_completed(
            self, turn_ctx: ChatContext, new_message: UserMessage
        ) -> None:
            hook = construct(TurnHook, script.turn_hook or {}, None)
            if hook.say:
                self.session.say(hook.say)
            await trio.sleep(hook.delay)

    return (Plain if script.turn_hook is None else WithHook)(
        script.instructions,
        greeting=script.greeting,
        options=script.options,
        name=name or "agent",
        tools=[_tool(scenario, each) for each in scenario.tool],
    )


def _graph(scenario: Scenario) -> Graph:
    options: Mapping[str, Any] = {"turn_detection": "vad", **scenario.options}
    user = scenario.user
    finds_turns = "stt" in (options["turn_detection"], scenario.agent.options.get("turn_detection"))
    return Graph(
        vad=scripted.ScriptedVAD(utterances=user, **scenario.vad),
        stt=scripted.ScriptedSTT(utterances=user, detects_turns=finds_turns, **scenario.stt),
        turn_model=scripted.ScriptedTurnModel(utterances=user),
        overlap=scenario.overlap is not None
        and scripted.ScriptedOverlap(utterances=user, **scenario.overlap),
        llm=scripted.ScriptedLLM(replies=scenario.reply),
        tts=scripted.ScriptedTTS(**scenario.tts),
        options=options,
    )


def _inputs(scenario: Scenario) -> list[tuple[float, CallerInput]]:
    inputs: list[tuple[float, CallerInput]] = []
    for action in scenario.action:
        if action.do == "keys":
            inputs += [(action.at, Keypress(key)) for key in action.text]
        elif action.do in ("text", "hang_up"):
            inputs.append((action.at, TypedText(action.text) if action.do == "text" else HangUp()))
    if scenario.until is not None:
        return [*inputs, (scenario.until, HangUp())]
    ends = [each.end + each.stt_delay for each in scenario.user] + [
        each.at for each in scenario.action
    ]
    return [*inputs, (max(ends, default=0.0), EndOfInput(_LINGER))]


async def _act(scenario: Scenario, session: Session) -> None:
    for action in sorted(scenario.action, key=lambda each: each.at):
        await trio.sleep_until(session._machinery.call.deadline(action.at))
        match action.do:
            case "interrupt":
                session.interrupt()
            case "say":
                session.say(action.text, allow_interruptions=not action.protected)
            case "commit":
                session.commit_user_turn()
            case "close":
                session.close()


async def simulate(scenario: Scenario, agent: Agent | None = None) -> Result:
    caller, graph = _Caller(_inputs(scenario)), _graph(scenario)
    async with (
        open_session(agent or _agent(scenario, None), caller, graph) as session,
        open_service_nursery() as nursery,
    ):
        nursery.start_soon(_act, scenario, session)
        events = [event async for event in session.events()]
    return Result(events)
