"""Sub-dialogues: an agent that takes over for a while, and gives back a result."""

import logging
from collections.abc import Generator
from functools import partial
from typing import Any, Generic, Self, TypeVar, cast

import trio

from ..actors.core.attempts import deadline_suspended
from ..actors.errors import ConfigError, TaskAborted, TrioAgentError
from ..actors.messages.commands import BeginTask, EndTask
from ..session._referral import Referral
from ..session._runner import AgentRunner, Origin, origin
from ._agent import Agent

T = TypeVar("T")
logger = logging.getLogger("trio_agent")


class AgentTask(Agent, Generic[T]):
    """Await one in a tool or a hook. It has the conversation until it calls `complete`.

    It has its own instructions, tools and hooks, and inherits every setting that it does not make.
    The awaiting tool's or hook's timeout stands still meanwhile. A hang-up or a handoff raises
    `TaskAborted` there, which needs no handling.
    """

    private: bool = False
    """Keeps what both sides say out of the LLM, history, events, logs, traces and recordings."""

    _outcome: tuple[T | Exception] | None = None
    _awaited = False
    _made_in_a_call = False

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        task = super().__new__(cls)
        task._made_in_a_call = origin.get() is not None
        return task

    def __init__(self, *args: Any, private: bool | None = None, **kwargs: Any) -> None:
        """Takes the arguments of `Agent`, and `private`."""
        super().__init__(*args, **kwargs)
        if private is not None:
            self.private = bool(private)

    def __bool__(self) -> bool:
        if self._made_in_a_call and not self._awaited:
            name = type(self).__name__
            raise ConfigError(f"{name}(...) is a task, not its answer. Write `await {name}(...)`.")
        return True

    def __del__(self) -> None:
        if self._made_in_a_call and not self._awaited and "tools" in vars(self):
            logger.warning("%s was never awaited, so it never ran", type(self).__name__)

    def complete(self, result: T | Exception) -> None:
        """End the task. The awaiting code gets `result`, or has it raised."""
        if self._outcome is None:
            self._outcome = (result,)
            self.session._post(EndTask(cast(AgentRunner, self._own_runner)))

    def refer_to_parent(self, question: str | None = None, *, said: str | None = None) -> bool:
        """Let the agent behind this task reply to the user's last words, with its own tools.

        It happens when the calling hook or tool returns, and `on_resume` follows unless the agent
        ends the task. `question` tells the agent what was being asked. It cannot see a private
        task's turn, so `said` gives it the words that are safe. False if it has no LLM.
        """
        runner, source = self._own_runner, origin.get()
        if not isinstance(runner, AgentRunner) or runner not in runner.agents.live:
            raise TrioAgentError("refer_to_parent() works only while the task runs")
        if not runner.root.stages.llm:
            return False
        begin = partial(Referral(runner, question).begin, said)
        if source is not None and source.runner is runner and source.kind in ("hook", "tool"):
            # By then the user's turn, or the tool's output, is on its way into history.
            source.on_return[:] = [begin]
        else:
            begin()
        return True

    async def on_resume(self) -> None:
        """The agent has replied after `refer_to_parent`. By default the greeting is said again."""
        if self.greeting:
            self.session.say(self.greeting)

    def __await__(self) -> Generator[Any, None, T]:
        return self._run().__await__()

    async def _run(self) -> T:
        if (awaiter := origin.get()) is None:
            raise TrioAgentError("a task can be awaited only in an agent's tool or hook")
        if self._awaited:
            raise TrioAgentError("a task can be awaited only once: make a new one")
        self._awaited = True
        session, agents = awaiter.runner.session, awaiter.runner.agents
        runner = agents.runner_of(self, awaiter.runner)
        with deadline_suspended():
            async with agents.tool_calls.turn_for_task(awaiter.call_id), awaiter.runner.task_lock:
                spec = await runner.prepare()
                sender, over = trio.open_memory_channel[str](1)
                session._state.tasks[runner] = sender
                try:
                    session._post(BeginTask(spec))
                    reason = await over.receive()
                finally:
                    if session._state.tasks.pop(runner, None):
                        session._post(EndTask(runner))
        token = origin.set(Origin("hook", runner) if runner.spec.private else awaiter)
        try:
            await self.on_exit()
        finally:
            origin.reset(token)
        if self._outcome is None:
            raise TaskAborted(reason)
        if isinstance(result := self._outcome[0], Exception):
            raise result
        return result
