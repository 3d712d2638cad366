"""Rounds of tool calls, from their start to the reply that follows them."""

from enum import Enum, auto

from attrs import define, field

from ...messages.agents import Behaviour, ToolResult
from ...messages.chat import FunctionCall, FunctionCallOutput
from ...messages.commands import CancelTool, RunTool, SpeechDone, ToolFinished
from ...messages.events import FunctionToolsExecuted, ToolProgress
from ...messages.reasons import Reason
from .agent_stack import ActiveAgent, AgentStack
from .history import History
from .shared import Shared
from .speech import Speech

MAX_CALLS_PER_STEP = 64


class Interest(Enum):
    """Who waits for a step. Its tools run on in every case, and their outputs are stored."""

    AWAITED = auto()
    """Its handle is open, and a follow-up will come."""
    BACKGROUND = auto()
    """It has reported progress. The conversation goes on, and results wait for a free floor."""
    DROPPED = auto()
    """The user has moved on. Results wait for a free floor."""
    SILENCED = auto()
    """The application interrupted it, so nothing is said of it unasked."""


@define(eq=False)
class Step:
    """The calls of one reply. What that reply says meanwhile is the step's preamble."""

    speech: Speech
    calls: tuple[FunctionCall, ...]
    cancellable: list[str]
    outputs: dict[str, FunctionCallOutput] = field(factory=dict)
    with_results: list[str] = field(factory=list)
    """The calls that gave something to tell the user."""
    successor: Behaviour | None = None
    preamble_over: bool = False
    interest: Interest = Interest.AWAITED
    progress: dict[str, str] = field(factory=dict)
    """The latest report of each running call."""
    unseen_progress: list[str] = field(factory=list)

    @property
    def awaited(self) -> bool:
        return self.interest is Interest.AWAITED

    @property
    def running(self) -> bool:
        return len(self.outputs) < len(self.calls)

    def finish_call(self, output: FunctionCallOutput, result: ToolResult) -> None:
        self.outputs[output.call_id] = output
        self.successor = result.handoff or self.successor
        self.progress.pop(output.call_id, None)
        wanted = self.interest is not Interest.SILENCED
        if wanted and result.output is not None and not result.cancelled:
            self.with_results.append(output.call_id)
            self.speech.agent.add_result(output.call_id, self.speech.depth)

    def hand_off(self, successor: Behaviour) -> None:
        self.successor = successor

    def take_successor(self) -> Behaviour | None:
        """The next agent opens the conversation its own way, so nobody speaks of the results."""
        successor, self.successor = self.successor, None
        if successor is not None:
            self.speech.agent.forget_results(self.with_results)
            self.with_results = []
        return successor

    def end_preamble(self) -> None:
        self.preamble_over = True

    def set_interest(self, interest: Interest) -> None:
        self.interest = interest

    def report(self, call_id: str, text: str) -> None:
        self.progress[call_id] = text
        if self.interest is not Interest.SILENCED and call_id not in self.unseen_progress:
            self.unseen_progress.append(call_id)

    def take_unseen_progress(self) -> list[str]:
        unseen, self.unseen_progress = self.unseen_progress, []
        return [self.progress[call_id] for call_id in unseen if call_id in self.progress]


@define
class Steps:
    _shared: Shared
    _history: History
    _agents: AgentStack
    open: list[Step] = field(factory=list)
    _count: int = 0

    def of_speech(self, speech: Speech) -> Step | None:
        return next((step for step in self.open if step.speech is speech), None)

    def of_call(self, call_id: str | None) -> Step | None:
        return next((s for s in self.open if any(c.call_id == call_id for c in s.calls)), None)

    def _is_suspended(self, step: Step) -> bool:
        return self._agents.is_suspended(step.speech.agent)

    @property
    def unsuspended(self) -> list[Step]:
        """A step that waits on a task is left alone: the conversation goes on inside it."""
        return [step for step in self.open if not self._is_suspended(step)]

    @property
    def awaited(self) -> list[Step]:
        return [step for step in self.open if step.awaited and not self._is_suspended(step)]

    @property
    def running(self) -> bool:
        return bool(self.open) and any(step.running for step in self.unsuspended)

    @property
    def progress(self) -> dict[str, str]:
        return {call_id: text for step in self.open for call_id, text in step.progress.items()}

    @property
    def waited_for(self) -> tuple[str, ...]:
        """The running calls that may fill a silence."""
        if not self.open:
            return ()
        wanted = (Interest.AWAITED, Interest.BACKGROUND)
        steps = [
            s for s in self.open if s.interest in wanted and s.speech.agent is self._agents.top
        ]
        return tuple(c.call_id for s in steps for c in s.calls if c.call_id not in s.outputs)

    def take_unseen_progress(self) -> list[str]:
        return [text for step in self.unsuspended for text in step.take_unseen_progress()]

    def running_for(self, agent: ActiveAgent) -> bool:
        return any(step.running and step.speech.agent is agent for step in self.open)

    def start(self, speech: Speech) -> None:
        """Run the calls that this reply has made, if it has made any."""
        generation, options = speech.generation, self._shared.options
        if generation is None or not (asked := generation.take_calls()):
            return
        if speech.depth >= options.max_tool_steps:
            return
        spec = generation.spec
        offered = {tool.name for tool in generation.request.tools} if generation.request else set()
        tools = {tool.schema.name: tool for tool in spec.tools if tool.schema.name in offered}
        calls, cancellable = [], []
        for call in map(self._history.with_unique_id, asked[:MAX_CALLS_PER_STEP]):
            self._history.add(call)
            calls.append(call)
            tool = tools.get(call.name)
            if tool and tool.cancellable:
                cancellable.append(call.call_id)
            self._count += 1
            timeout = (tool and tool.timeout) or options.timeouts.tool
            names, limit = tuple(sorted(tools)), options.max_tool_output
            self._shared.send(RunTool(call, spec.behaviour, names, timeout, self._count, limit))
        self.open.append(Step(speech, tuple(calls), cancellable))
        if speech.turn is not None:
            speech.turn.mark_answered()

    def finish_call(self, message: ToolFinished) -> None:
        step, result = self.of_call(message.call_id), message.result
        if step is None or message.call_id in step.outputs:
            return
        output = FunctionCallOutput(
            message.call_id, result.output or "", message.is_error or result.cancelled
        )
        step.finish_call(output, result)
        self._history.add(output)
        if not step.running:
            outputs = tuple(step.outputs[call.call_id] for call in step.calls)
            self._shared.send(FunctionToolsExecuted(step.calls, outputs))

    def hand_off(self, successor: Behaviour, call_id: str | None) -> None:
        """A tool's handoff waits for the other calls of its step."""
        if (step := self.of_call(call_id)) is not None and step.running:
            step.hand_off(successor)
        else:
            self._agents.queue_handoff(successor)

    def remove(self, step: Step) -> None:
        self.open.remove(step)

    def note_progress(self, event: ToolProgress) -> None:
        step = self.of_call(event.call_id)
        if step is None or event.call_id in step.outputs:
            return
        step.report(event.call_id, event.text)
        if step.awaited:
            step.set_interest(Interest.BACKGROUND)
            if step.preamble_over:
                self._shared.send(
                    SpeechDone(step.speech.ask.handle_id, "played", Reason.FINISHED, 0)
                )

    def silence(self, step: Step) -> None:
        step.set_interest(Interest.SILENCED)
        step.take_unseen_progress()
        step.speech.agent.forget_results(step.with_results)

    def drop(self, step: Step, reason: Reason, *, cancel_tools: bool = True) -> None:
        """End a step's handle. A preamble that is still on the floor ends it by itself."""
        if step.interest in (Interest.DROPPED, Interest.SILENCED):
            return
        if step.awaited and step.preamble_over:
            self._shared.send(SpeechDone(step.speech.ask.handle_id, "cut", reason))
        step.set_interest(Interest.DROPPED)
        if cancel_tools:
            running = [each for each in step.cancellable if each not in step.outputs]
            self._shared.send(*map(CancelTool, running))

    def drop_suspended(self) -> None:
        """Their tasks are about to be aborted, which those tools must be left to see."""
        for step in filter(self._is_suspended, self.open):
            self.drop(step, Reason.CLOSED, cancel_tools=False)
            step.speech.agent.forget_results(step.speech.agent.unseen_results)

    def abandon(self) -> None:
        """The call is over and cannot wait any longer."""
        result = ToolResult(
            "The call ended before this finished; its outcome is unknown.", cancelled=True
        )
        for step in self.open:
            for call in step.calls:
                self.finish_call(ToolFinished(call.call_id, result, is_error=True))
