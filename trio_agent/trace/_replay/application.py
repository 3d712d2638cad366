"""Stands in for the application: its agents, their hooks and tools, and its requests."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import trio
from attrs import frozen

from ...actors.core.attempts import deadline_suspended
from ...actors.core.mailbox import Outbox
from ...actors.errors import ToolError, TrioAgentError
from ...actors.messages import commands as c
from ...actors.messages.agents import AgentSpec, ToolResult, ToolSpec, TurnReview
from ...actors.messages.audio import AudioFrame
from ...actors.messages.chat import ChatItem, ChatMessage, FunctionCall, ToolSchema
from ...actors.messages.options import Overrides, check_options
from .._call import Job, RecordedCall, nearest, task_name, within
from .._fields import Record
from .._format import RECORDS, REQUESTS
from .context import SAME_EXCHANGE, ReplayContext
from .providers import RecordedProviders

_BEYOND_THE_END = 0.1
_A_SHADE = 2e-12
_A_TIE = 1e-10
_PATIENCE = 32
_SILENCE = AudioFrame(np.zeros(16000, np.int16), 16000)


def _order_within_instants(recorded: RecordedCall) -> dict[int, int]:
    """For each request, by identity, the one that was made just before it at the same time."""
    ends = ((job.began, job.end) for job in recorded.jobs.values())
    # The engine itself ends the other tools.
    own = {id(end) for began, end in ends if end and began and not _was_stopped(end)}
    made = recorded.trace.of_type(*REQUESTS, "hook_finished", "tool_finished")
    made = [each for each in made if each["type"] != "tool_finished" or id(each) in own]
    return {id(later): id(first) for first, later in pairwise(made) if first["t"] == later["t"]}


def _was_stopped(end: Record | None) -> bool:
    return end is None or end.get("outcome") in ("cancelled", "timed_out")


class RecordedApplication:
    def __init__(
        self, context: ReplayContext, supervisor: Outbox[c.SupervisorInput], settings: Overrides
    ) -> None:
        self.context, self._supervisor, self._settings = context, supervisor, settings
        self._providers = RecordedProviders(context)
        self._agents: dict[int, _RecordedAgent] = {}
        self.unused_jobs: dict[tuple[object, ...], list[Job]] = defaultdict(list)
        """By what a replay asks for them with."""
        self.handoffs: dict[int, list[Job]] = defaultdict(list)
        """The `on_exit` runs that each agent took over after."""
        for job in context.recorded.jobs.values():
            self.unused_jobs[self.key_of(job)].append(job)
            if job.start.get("successor") is not None:
                self.handoffs[job.start["successor"]].append(job)
        self._comes_after = _order_within_instants(context.recorded)
        self._has_tasks = bool(context.recorded.trace.of_type("begin_task"))
        self._made: set[int] = set()
        ends = context.recorded.trace.of_type("speech_done", "task_over")
        self._ended_at = {
            each["handle"] if "handle" in each else task_name(each["agent"]): each["t"]
            for each in ends
        }

    def key_of(self, job: Job) -> tuple[object, ...]:
        start = job.start
        if start["type"] == "tool_called":
            return start["name"], start["arguments"]
        return start["hook"], start["agent"], self.context.key(start["text"] or "")

    def may_have_queued(self, job: Job | None) -> bool:
        """A tool's timeout stands still while it waits for another's task, which is not traced."""
        if job is None or not self._has_tasks or "timeouts.tool" in self._settings:
            return False
        return job.end is None or job.end["outcome"] != "timed_out"

    def agent(self, number: int) -> "_RecordedAgent":
        return self._agents.setdefault(number, _RecordedAgent(number, self))

    def options(self, values: Mapping[str, Any]) -> Overrides:
        """What is set for the replay wins over everything that the call set."""
        return {**check_options(values), **self._settings}

    def spec(self, number: int) -> AgentSpec:
        record = self.context.recorded.specs[number]
        tools = tuple(
            ToolSpec(
                ToolSchema(t["name"], "", {}), t["timeout"], t["cancellable"], t["ignore_on_enter"]
            )
            for t in record["tools"]
        )
        return AgentSpec(
            name=record["name"],
            behaviour=self.agent(record["agent"]),
            stages=self._providers.stages(record),
            instructions=f"revision {record['revision']}",
            private=bool(record["private"]),
            background_audio=_SILENCE if record["background_audio"] else None,
            tools=tools,
            options=self.options(record["options"]),
            has_turn_hook=record["turn_hook"],
            hold_audio=_SILENCE if record["hold_audio"] else None,
        )

    def start(self, nursery: trio.Nursery) -> None:
        """Make the requests that came from outside any hook or tool."""
        by_cause: dict[str | None, list[Record]] = defaultdict(list)
        for record in self.context.recorded.requests:
            by_cause[record["after"]].append(record)
        for records in by_cause.values():
            nursery.start_soon(self.follow, records, 0.0)

    async def follow(self, records: list[Record], shift: float) -> float:
        """Make each request in its turn. Returns how far the times have moved."""
        for index, record in enumerate(records):
            try:
                shift = await self._wait_for(record, shift)
            except trio.Cancelled:
                now = self.context.call.now() - shift
                for late in records[index:]:
                    # The real code did these as it unwound, or in the instant before.
                    unwinds = late["type"] == "end_task" or late.get("only_if_unheard")
                    if unwinds or (late["after"] is None and abs(late["t"] - now) < _A_TIE):
                        self._post(late)
                raise
            self._post(record)
        return shift

    async def _wait_for(self, record: Record, shift: float) -> float:
        context, cause = self.context, record["after"]
        if cause in self._ended_at:
            with deadline_suspended() if cause.startswith("task_") else nullcontext():
                shift = context.shift(self._ended_at[cause], await context.wait_for_end(cause))
        await context.sleep_until(record["t"] + shift)
        # Trio runs the tasks of one instant in no set order, so keep the recorded one.
        for _ in range(_PATIENCE if id(record) in self._comes_after else 0):
            if self._comes_after[id(record)] in self._made:
                break
            await trio.sleep(_A_SHADE)
        self._made.add(id(record))
        return shift

    def _post(self, record: Record) -> None:
        if record["type"] in REQUESTS:
            self._supervisor.post(RECORDS[record["type"]].read(record, self))


@frozen(eq=False)
class _RecordedAgent:
    number: int
    _application: RecordedApplication

    def _take(self, key: tuple[object, ...], call_id: str | None = None) -> Job | None:
        unused, now = self._application.unused_jobs[key], self._application.context.call.now()
        close = within(unused, now, SAME_EXCHANGE) if call_id else ()
        job = nearest([each for each in close if each.start["call_id"] == call_id] or unused, now)
        if job is not None:
            unused.remove(job)
        return job

    def _take_hook(self, hook: str, text: str = "") -> Job | None:
        return self._take((hook, self.number, self._application.context.key(text)))

    async def _run(self, job: Job | None) -> Record | None:
        """Returns the record of its end, if it had one of its own."""
        if job is None:
            return None
        context, end = self._application.context, job.end
        was_stopped = _was_stopped(end)
        if end is None or was_stopped:
            # The engine itself reports a timeout.
            steps = [each for each in job.requests if each.get("source") != "tool"]
        else:
            steps = [*job.requests, end]
        in_open_task = sum(
            (step["type"] == "begin_task") - (step["after"] or "").startswith("task_")
            for step in steps
        )
        shift = await self._application.follow(steps, context.shift(job.t))
        if not was_stopped:
            return end
        stopped_at = context.recorded.trace.duration if end is None else end["t"]
        with deadline_suspended() if in_open_task > 0 else nullcontext():
            await context.sleep_until(stopped_at + shift + context.slack + _BEYOND_THE_END)
        return None

    async def prepare(self) -> AgentSpec:
        for job in self._application.handoffs[self.number]:
            if job in (unused := self._application.unused_jobs[self._application.key_of(job)]):
                if job.end is not None and job.end["spec"] is not None:
                    return self._application.spec(job.end["spec"])
                unused.remove(job)
                await self._run(job)
                break
        raise TrioAgentError("this agent did not start in the recording")

    async def on_enter(self) -> None:
        await self._run(self._take_hook("enter"))

    async def on_exit(self) -> None:
        await self._run(self._take_hook("exit"))

    async def on_turn(self, context: tuple[ChatItem, ...], message: ChatMessage) -> TurnReview:
        if (end := await self._run(self._take_hook("turn", message.text))) is None:
            self._application.context.cannot_tell(
                f"the turn hook never answered “{message.text}”, so it changes nothing"
            )
            return TurnReview(message.text)
        added = (ChatMessage("system", "context"),) if end["changed_context"] else ()
        text = message.text if end["text"] is None else end["text"]
        return TurnReview(text, end["reply"] is not False, added)

    def bind_tool(self, call: FunctionCall) -> Callable[[], Awaitable[ToolResult]]:
        # A private call's arguments are not in the trace.
        job = self._take((call.name, call.arguments), call.call_id)
        job = job or self._take((call.name, ""), call.call_id)
        if job is not None and job.end is not None and not job.began:
            raise ToolError(job.end["output"] or "")
        return partial(self._run_tool, call.name, job)

    async def _run_tool(self, name: str, job: Job | None) -> ToolResult:
        with deadline_suspended() if self._application.may_have_queued(job) else nullcontext():
            end = await self._run(job)
        if end is None:
            self._application.context.cannot_tell(
                f"the recording has no result of {name} for this call"
            )
            return ToolResult("Its outcome is not in the recording.", cancelled=True)
        if end["outcome"] == "failed":
            raise ToolError(end["output"] or "")
        successor = None if end["handoff"] is None else self._application.agent(end["handoff"])
        return ToolResult(end["output"], successor, cancelled=end["outcome"] == "aborted")
