"""Rounds of tool calls, from their start to the reply that follows them."""

from attrs import define, field

from ...messages.agents import Behaviour, ToolResult, ToolSpec
from ...messages.chat import FunctionCall, FunctionCallOutput
from ...messages.commands import CancelTool, Command, RunTool, SpeechDone, ToolFinished
from ...messages.events import FunctionToolsExecuted
from .history import History
from .speech import Speech, Work

MAX_CALLS_PER_STEP = 64


@define(eq=False)
class Step:
    speech: Speech
    calls: tuple[FunctionCall, ...]
    cancellable: list[str]
    outputs: dict[str, FunctionCallOutput] = field(factory=dict)
    with_results: list[str] = field(factory=list)
    successor: Behaviour | None = None
    preamble_over: bool = False
    dropped: bool = False
    """Its follow-up is gone and its handle has ended. The tools run on."""

    @property
    def running(self) -> bool:
        return len(self.outputs) < len(self.calls)


@define
class Steps:
    _out: list[Command]
    _history: History
    open: list[Step] = field(factory=list)
    _count: int = 0

    def of_speech(self, speech: Speech) -> Step | None:
        return next((step for step in self.open if step.speech is speech), None)

    def of_call(self, call_id: str | None) -> Step | None:
        return next((s for s in self.open if any(c.call_id == call_id for c in s.calls)), None)

    def start(self, speech: Speech, work: Work, default_timeout: float) -> None:
        offered = {tool.name for tool in work.request.tools} if work.request else set()
        tools = {t.schema.name: t for t in work.spec.tools if t.schema.name in offered}
        calls, cancellable = [], []
        for asked in work.calls[:MAX_CALLS_PER_STEP]:
            call = self._history.with_unique_id(asked)
            self._history.add(call)
            calls.append(call)
            tool: ToolSpec | None = tools.get(call.name)
            if tool and tool.cancellable:
                cancellable.append(call.call_id)
            self._count += 1
            timeout = (tool and tool.timeout) or default_timeout
            self._out.append(
                RunTool(call, work.spec.behaviour, tuple(sorted(tools)), timeout, self._count)
            )
        work.calls = ()
        self.open.append(Step(speech, tuple(calls), cancellable))
        if speech.turn is not None:
            speech.turn.answered = True

    def finish_call(self, message: ToolFinished) -> None:
        step, result = self.of_call(message.call_id), message.result
        if step is None or message.call_id in step.outputs:
            return
        output = FunctionCallOutput(
            message.call_id, result.output or "", message.is_error or result.cancelled
        )
        step.outputs[message.call_id] = output
        self._history.add(output)
        step.successor = result.handoff or step.successor
        if result.output is not None and not result.cancelled:
            step.with_results.append(message.call_id)
            step.speech.frame.unseen_results[message.call_id] = step.speech.depth
        if not step.running:
            outputs = tuple(step.outputs[call.call_id] for call in step.calls)
            self._out.append(FunctionToolsExecuted(step.calls, outputs))

    def drop(self, step: Step, reason: str, *, barge_in: bool = True) -> None:
        """End a step's handle. A preamble that is still on the floor ends it by itself."""
        if step.dropped:
            return
        step.dropped = True
        if step.preamble_over:
            self._out.append(SpeechDone(step.speech.ask.handle_id, "cut", reason))
        if barge_in:
            self._out += [CancelTool(each) for each in step.cancellable if each not in step.outputs]

    def abandon(self) -> None:
        """The call is over and cannot wait any longer."""
        result = ToolResult(
            "The call ended before this finished; its outcome is unknown.", cancelled=True
        )
        for step in self.open:
            for call in step.calls:
                self.finish_call(ToolFinished(call.call_id, result, is_error=True))
