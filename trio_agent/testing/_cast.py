"""Builds what a scenario describes: its agents, tools and providers."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import trio
from attrs import asdict, field, frozen
from trio.abc import SendChannel

from ..actors.core.runtime import CallContext, Runtime
from ..actors.errors import ConfigError, StopResponse, TaskAborted, ToolError
from ..actors.messages.chat import LLMChunk, LLMRequest
from ..actors.ports import LLM, RealtimeModel
from ..agent import FROM_SESSION, Agent
from ..agent._task import AgentTask
from ..chat_context import ChatContext, UserMessage
from ..graph import STAGES
from ..providers import scripted
from ..providers.registry import build_stage
from ..session._runner import DECLINED
from ..tools import FunctionTool, RunContext, ToolFlag
from ._scenario import Scenario
from ._tables import AgentScript, HookRun, Step, Tool, ToolRun

_Agent = TypeVar("_Agent", bound="_ScriptedAgent")


class _ScriptedAgent(Agent):
    script: AgentScript
    cast: "Cast"

    async def on_enter(self) -> None:
        await super().on_enter()
        if self.script.greeting_prompt:
            self.session.generate_reply(instructions=self.script.greeting_prompt)
        await _take_steps(self.cast, self.script.steps)


class _AgentWithHook(_ScriptedAgent):
    _turns = 0

    async def on_user_turn_completed(self, turn_ctx: ChatContext, new_message: UserMessage) -> None:
        every = self.script.turn_hook
        assert every is not None
        hook = every.runs[self._turns] if self._turns < len(every.runs) else every
        self._turns += 1
        if hook.say:
            self.session.say(hook.say)
        await _take_steps(self.cast, hook.steps)
        await trio.sleep(hook.delay)
        _act_as_task(self, hook)
        if hook.text is not None:
            new_message.text = hook.text
        if hook.raises is not None:
            raise RuntimeError(hook.raises)
        if hook.stop:
            raise StopResponse


class _ScriptedTask(_ScriptedAgent, AgentTask[None]):
    async def on_enter(self) -> None:
        if self.script.complete_after is not None:
            self.session.start_soon(self._complete_after, self.script.complete_after)
        await super().on_enter()

    async def on_resume(self) -> None:
        """It says nothing that the script does not give."""

    async def _complete_after(self, delay: float) -> None:
        await trio.sleep(delay)
        self.complete(None)


class _TaskWithHook(_AgentWithHook, _ScriptedTask):
    pass


def _act_as_task(agent: Agent, run: HookRun | ToolRun) -> None:
    if not (run.complete or run.refer):
        return
    if not isinstance(agent, AgentTask):
        raise ConfigError(f"'complete' and 'refer' are for tasks, and {agent.name} is not one")
    if run.complete:
        agent.complete(None)
    else:
        agent.refer_to_parent(said=run.said)


async def _take_steps(
    cast: "Cast", steps: Sequence[Step], context: RunContext | None = None
) -> None:
    for step in steps:
        await trio.sleep(step.delay)
        if step.update is not None and context is not None:
            await context.update(step.update)
        elif step.task is not None:
            has_hook = cast.scenario.agents[step.task].turn_hook is not None
            task = _build(cast, step.task, _TaskWithHook if has_hook else _ScriptedTask)
            task.private = task.script.private
            try:
                await task
            except TaskAborted as error:
                if error.reason != DECLINED:
                    raise


def scripted_agent(cast: "Cast", name: str | None = None) -> Agent:
    script = cast.scenario.agent if name is None else cast.scenario.agents[name]
    return _build(cast, name, _ScriptedAgent if script.turn_hook is None else _AgentWithHook)


def _build(cast: "Cast", name: str | None, kind: type[_Agent]) -> _Agent:
    scenario = cast.scenario
    script = scenario.agent if name is None else scenario.agents[name]
    tools = [each for each in scenario.tool if script.tools is None or each.name in script.tools]
    agent = kind(
        script.instructions,
        greeting=script.greeting,
        voicemail=script.voicemail,
        options=script.options,
        language=script.language,
        name=name or "agent",
        tools=[_scripted_tool(cast, each) for each in tools],
    )
    agent.script, agent.cast = script, cast
    return agent


@frozen
class Cast:
    """The agents of one run of a scenario. They share their tools' lists of runs."""

    scenario: Scenario
    _calls: Counter[str] = field(factory=Counter)

    def next_run(self, tool: Tool) -> ToolRun:
        earlier = self._calls[tool.name]
        self._calls[tool.name] += 1
        return tool.runs[earlier] if earlier < len(tool.runs) else tool


def tool_body(cast: Cast, tool: Tool) -> Callable[..., Any]:
    async def run(run_context: RunContext, **arguments: Any) -> object:
        script = cast.next_run(tool)
        await _take_steps(cast, script.steps, run_context)
        await trio.sleep(script.delay)
        _act_as_task(run_context.session.current_agent, script)
        if script.prompt:
            await run_context.session.generate_reply(instructions=script.prompt)
        if script.raises is not None:
            raise RuntimeError(script.raises)
        if script.error is not None:
            raise ToolError(script.error)
        if script.handoff is None:
            return script.returns
        return scripted_agent(cast, script.handoff), script.returns

    return run


def _scripted_tool(cast: Cast, script: Tool) -> FunctionTool:
    properties = {name: {"type": kind} for name, kind in script.parameters.items()}
    return FunctionTool(
        tool_body(cast, script),
        name=script.name,
        parameters={"type": "object", "properties": properties, "required": list(properties)},
        flags=ToolFlag.IGNORE_ON_ENTER if script.ignore_on_enter else ToolFlag.NONE,
        timeout=script.timeout,
        cancellable=script.cancellable,
        filler=script.filler,
        filler_delay=script.filler_delay,
    )


def drop_named_providers(agent: Agent) -> None:
    """A name such as "openai/..." gives way to the script. A provider object stays."""
    for stage in STAGES:
        spec = getattr(agent, stage)
        members = spec if isinstance(spec, list | tuple) else [spec]
        if any(isinstance(each, str | Mapping) for each in members):
            setattr(agent, stage, FROM_SESSION)


def scripted_providers(scenario: Scenario, *options: Mapping[str, Any]) -> dict[str, object]:
    user, overlap = scenario.user, scenario.overlap
    layers = [*options, *(agent.options for agent in scenario.agents.values())]
    layers += [action.options for action in scenario.action]
    stt = asdict(scenario.stt)
    stt["detects_turns"] |= any(layer.get("turn_detection") == "stt" for layer in layers)
    return {
        "vad": scripted.ScriptedVAD(
            utterances=user, stalls=scenario.call.stalls, **asdict(scenario.vad)
        ),
        "stt": scripted.ScriptedSTT(utterances=user, stalls=scenario.call.stalls, **stt),
        "turn_model": scripted.ScriptedTurnModel(utterances=user, **asdict(scenario.turn_model)),
        "overlap": overlap and scripted.ScriptedOverlap(utterances=user, **asdict(overlap)),
        "llm": scripted.ScriptedLLM(replies=scenario.reply),
        "tts": scripted.ScriptedTTS(speeches=scenario.speech, **asdict(scenario.tts)),
    }


def watched(spec: object, requests: list[LLMRequest]) -> object:
    """The LLM stage, with each request noted in `requests`."""
    if isinstance(spec, RealtimeModel):
        return spec
    chain = build_stage("llm", spec)
    return [_WatchedLLM(each, requests) for each in chain if isinstance(each, LLM)] or None


class _WatchedLLM(LLM):
    def __init__(self, inner: LLM, requests: list[LLMRequest]) -> None:
        self._inner, self._requests = inner, requests
        self.recommended_options = inner.recommended_options

    @property
    def label(self) -> str:
        return self._inner.label

    async def prepare(self, runtime: Runtime) -> None:
        await self._inner.prepare(runtime)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[LLM]:
        async with self._inner.open(call) as opened:
            yield _WatchedLLM(opened, self._requests)

    async def prefill(self, request: LLMRequest) -> None:
        await self._inner.prefill(request)

    async def generate(self, request: LLMRequest, chunks: SendChannel[LLMChunk]) -> None:
        self._requests.append(request)
        await self._inner.generate(request, chunks)
