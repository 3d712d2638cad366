"""Records what the application's code did: its agents, hooks, tools and requests."""

from collections.abc import Mapping
from typing import Any

from attrs import define, field

from ...actors.core.mailbox import Handled
from ...actors.messages import commands as c
from ...actors.messages import events as e
from ...actors.messages.agents import AgentSpec, Stages
from ...actors.messages.options import check_options
from ...actors.messages.turns import Configure
from ...actors.policy.settings import has_true_times
from ...actors.text.words import bare, split_words
from ...session._runner import origin
from .._call import task_name
from .._fields import Record, RecordType, number
from .._format import STAGES, row_for
from .log import TraceLog

PRIVACY_OPTION = "recording.private"
_AWAITED = 0.02
"""What code does this soon after a speech or a task of its own has ended, it had waited to do."""


@define
class _Job:
    number: int
    text: str = ""


@define
class ApplicationTracer:
    _log: TraceLog
    _jobs: dict[tuple[str, object], _Job] = field(factory=dict)
    """Hooks by their agent, and tools by their call's id."""
    _owners: dict[str, int | None] = field(factory=dict)
    """The job that asked for each open speech or task."""
    _revisions: dict[int, tuple[int, object]] = field(factory=dict)
    _ended: list[tuple[float, str, int | None]] = field(factory=list)

    def note(self, handled: Handled) -> None:
        for decision in handled.decisions:
            match decision:
                case c.RunEnter(behaviour):
                    self._start_hook("enter", behaviour)
                case c.RunExit(behaviour, successor):
                    following = successor and self._log.agent(successor)
                    self._start_hook("exit", behaviour, successor=following)
                case c.RunTurnHook(behaviour, _, message):
                    job = self._start_hook("turn", behaviour, text=message.text)
                    job.text = message.text
                case c.RunTool():
                    self._start_tool(decision)
                case c.SpeechDone(handle):
                    self._end_awaitable(handle, handled.t)
                case c.TaskOver(behaviour):
                    self._end_awaitable(task_name(self._log.agent(behaviour)), handled.t)
                case Configure(_, stages):
                    self._log.redactor.split = stages.split_words

    def _start_hook(self, hook: str, behaviour: object, **fields: Any) -> _Job:
        log = self._log
        job = self._jobs[hook, None if hook == "exit" else behaviour] = _Job(log.new_number())
        log.add("hook_started", job=job.number, agent=log.agent(behaviour), hook=hook, **fields)
        return job

    def _start_tool(self, run: c.RunTool) -> None:
        log, call = self._log, run.call
        job = self._jobs["tool", call.call_id] = _Job(log.new_number())
        what: Record = {"name": call.name, "arguments": call.arguments}
        agent = log.agent(run.behaviour)
        log.add("tool_called", job=job.number, agent=agent, **what, call_id=call.call_id)

    def _end_awaitable(self, name: str, now: float) -> None:
        if name in self._owners:
            recent = [each for each in self._ended if now - each[0] <= _AWAITED]
            self._ended = [*recent, (now, name, self._owners.pop(name))]

    def _awaited_by(self, job: int | None) -> str | None:
        since = self._log.call.now() - _AWAITED
        ended = (name for at, name, owner in reversed(self._ended) if at >= since and owner == job)
        return next(ended, None)

    def _running_job(self) -> int | None:
        if (source := origin.get()) is None:
            return None
        keys: dict[str, tuple[str, object]] = {
            "enter": ("enter", source.runner),
            "exit": ("exit", None),
            "hook": ("turn", source.runner),
            "tool": ("tool", source.call_id),
        }
        job = self._jobs.get(keys[source.kind])
        return job.number if job else None

    def note_report(self, message: object) -> None:
        """Called in the task that sends the message to the supervisor."""
        log = self._log
        match message:
            case c.Entered(behaviour):
                self._finish("hook_finished", self._jobs.pop(("enter", behaviour), None))
            case c.Exited(successor):
                spec = successor and self.spec(successor)
                self._finish("hook_finished", self._jobs.pop(("exit", None), None), spec=spec)
            case c.TurnReviewed(behaviour, _, review) if ("turn", behaviour) in self._jobs:
                job = self._jobs.pop(("turn", behaviour))
                self._finish(
                    "hook_finished",
                    job,
                    text=self._rewritten(job.text, review.text),
                    reply=review.reply,
                    changed_context=bool(review.added or review.removed),
                )
            case e.ToolStarted(_, call_id):
                log.add("tool_started", job=self._jobs["tool", call_id].number)
            case c.ToolFinished():
                self._finish_tool(message)
            case _ if row := row_for(message, "request"):
                self._note_request(row, message)

    def _rewritten(self, before: str, after: str) -> str | None:
        redactor = self._log.redactor
        if redactor.private and bare(before) != bare(after):
            return redactor.text(after).replace("x", "z")
        return None if redactor.private or before == after else after

    def _finish(self, type: str, job: _Job | None, **fields: Any) -> None:
        if job is not None:
            self._log.add(type, job=job.number, after=self._awaited_by(job.number), **fields)

    def _finish_tool(self, message: c.ToolFinished) -> None:
        log, result, job = self._log, message.result, self._jobs.pop(("tool", message.call_id))
        if not message.is_error:
            outcome = "aborted" if result.cancelled else "returned"
        elif result.cancelled:
            outcome = "cancelled"
        else:
            outcome = "timed_out" if message.timed_out else "failed"
        handoff = result.handoff and log.agent(result.handoff)
        self._finish("tool_finished", job, outcome=outcome, output=result.output, handoff=handoff)

    def _note_request(self, row: RecordType, request: object) -> None:
        fields, job = row.write(request, self), self._running_job()
        self._log.add(row.name, job=job, after=self._awaited_by(job), **fields)
        if isinstance(request, c.Speak):
            self._owners[request.handle_id] = job
        elif isinstance(request, c.BeginTask):
            self._owners[task_name(self.agent(request.spec.behaviour))] = job

    def agent(self, behaviour: object) -> int:
        return self._log.agent(behaviour)

    def options(self, options: Mapping[str, Any]) -> Record:
        self._notice_privacy(options)
        return self._log.redactor.options(options)

    def _notice_privacy(self, options: Mapping[str, Any]) -> None:
        """It never ends, because later records repeat earlier words."""
        if options.get(PRIVACY_OPTION) and not self._log.redactor.for_good:
            self._log.redactor.for_good = True
            self._log.add("private")

    def spec(self, spec: AgentSpec) -> int:
        """Returns the number by which other records refer to it."""
        log, stages = self._log, spec.stages
        self._notice_privacy(spec.options)
        tools = [
            {
                "name": tool.schema.name,
                "timeout": number(tool.timeout),
                "cancellable": bool(tool.cancellable),
                "ignore_on_enter": bool(tool.ignore_on_enter),
            }
            for tool in spec.tools
        ]
        log.add(
            "agent",
            spec=(spec_number := log.new_number()),
            agent=log.agent(spec.behaviour),
            name=spec.name,
            instructions="" if spec.private else str(spec.instructions),
            revision=self._revision(spec),
            private=bool(spec.private),
            background_audio=spec.background_audio is not None,
            options=log.redactor.options(spec.options),
            stages={k: log.redactor.options(v) for k, v in _recommendations(stages).items()},
            timed=has_true_times(stages),
            detects_turns=bool(stages.stt) and all(stt.detects_turns for stt in stages.stt),
            realtime=stages.realtime is not None,
            overlap_uses_words=any(each.uses_words for each in stages.overlap),
            overlap_deadline=number(max((each.deadline for each in stages.overlap), default=None)),
            language=stages.language,
            own_splitter=stages.split_words is not split_words,
            turn_hook=spec.has_turn_hook,
            hold_audio=spec.hold_audio is not None,
            tools=tools,
        )
        return spec_number

    def _revision(self, spec: AgentSpec) -> int:
        """Counts the changes to what an agent's model is shown, which discard an early reply."""
        shown, agent = (spec.instructions, spec.context, spec.replaced), self.agent(spec.behaviour)
        count, before = self._revisions.get(agent, (0, shown))
        self._revisions[agent] = (count + (shown != before), shown)
        return self._revisions[agent][0]


def _recommendations(stages: Stages) -> dict[str, Record]:
    """For each stage that is present, the options that its providers recommend."""
    return {
        stage: {
            key: value
            for provider in reversed(chain)
            for key, value in check_options(provider.recommended_options).items()
        }
        for stage in STAGES
        if (chain := getattr(stages, stage))
    }
