"""Sub-dialogues: an agent that takes over for a while, and gives back a result."""

from collections.abc import Generator
from typing import Any, Generic, TypeVar, cast

import trio

from ..actors.core.attempts import deadline_suspended
from ..actors.errors import TaskAborted, TrioAgentError
from ..actors.messages.commands import BeginTask, EndTask
from ..session._runner import AgentRunner, origin
from ._agent import Agent

T = TypeVar("T")


class AgentTask(Agent, Generic[T]):
    """Await one in a tool or a hook. It has the conversation until it calls `complete`.

    It uses the awaiting agent's providers, language and options, unless it sets its own.
    The awaiting tool's or hook's timeout stands still meanwhile. A hang-up or a handoff raises
    `TaskAborted` there, which needs no handling.
    """

    _outcome: tuple[T | Exception] | None = None
    _awaited = False

    def complete(self, result: T | Exception) -> None:
        """End the task. The awaiting code gets `result`, or has it raised."""
        if self._outcome is None:
            self._outcome = (result,)
            self.session._post(EndTask(cast(AgentRunner, self._own_runner)))

    def __await__(self) -> Generator[Any, None, T]:
        return self._run().__await__()

    async def _run(self) -> T:
        if (awaiter := origin.get()) is None:
            raise TrioAgentError("a task can be awaited only in an agent's tool or hook")
        if self._awaited:
            raise TrioAgentError("a task can be awaited only once: make a new one")
        self._awaited = True
        session = awaiter.runner.session
        runner = awaiter.runner.agents.runner_of(self, awaiter.runner)
        with deadline_suspended():
            async with awaiter.runner.task_lock:
                spec = await runner.prepare()
                sender, over = trio.open_memory_channel[str](1)
                session._state.tasks[runner] = sender
                try:
                    session._post(BeginTask(spec))
                    reason = await over.receive()
                finally:
                    awaiter.runner.task_ended_at = trio.current_time()
                    if session._state.tasks.pop(runner, None):
                        session._post(EndTask(runner))
        await self.on_exit()
        if self._outcome is None:
            raise TaskAborted(reason)
        if isinstance(result := self._outcome[0], Exception):
            raise result
        return result
