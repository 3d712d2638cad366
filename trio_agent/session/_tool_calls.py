"""The tools that are running in one call: duplicates, fillers, and who asks the user first."""

import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

import trio
from attrs import define, field

from ..actors.core.channels import open_service_nursery
from ..actors.errors import ToolError
from ..actors.messages.chat import FunctionCall
from ..actors.messages.commands import Interrupt
from ..tools import FunctionTool
from ._session import Session

TASK_GRACE = 1.0
"""How long a tool's task waits for an earlier call to await one of its own."""


@define(eq=False)
class _Running:
    call: FunctionCall
    owner: object
    active_at: float = field(factory=trio.current_time)
    """When it started, or when its last task ended."""
    tasks: int = 0
    filler_delay: float | None = None
    """Set while it has a filler to say."""


class ToolCalls:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._running: dict[str, _Running] = {}
        """In the model's order, because that is the order in which they start."""
        self._silent_since: dict[str, float] = {}
        self._changed = trio.Event()

    @property
    def awaiting_tasks(self) -> set[str]:
        return {each.call.name for each in self._running.values() if each.tasks}

    def _notify(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def refuse_duplicate(self, tool: FunctionTool, call: FunctionCall) -> None:
        for other in (each.call for each in self._running.values()):
            if tool.on_duplicate == "allow" or other.name != call.name:
                continue
            if tool.on_duplicate == "reject" or _arguments(other) == _arguments(call):
                raise ToolError(
                    f"{call.name} is already running, so this call was not made. "
                    "Wait for the result of the first."
                )

    async def run(
        self,
        tool: FunctionTool,
        call: FunctionCall,
        owner: object,
        body: Callable[[], Awaitable[object]],
    ) -> object:
        running = self._running[call.call_id] = _Running(call, owner)
        try:
            async with open_service_nursery() as nursery:
                if tool.filler:
                    nursery.start_soon(self._say_fillers, tool, running)
                value = await body()
            return value
        finally:
            del self._running[call.call_id]
            self._notify()

    def silent_wait(self, call_ids: tuple[str, ...]) -> None:
        now = trio.current_time()
        self._silent_since = {each: self._silent_since.get(each, now) for each in call_ids}
        self._notify()

    async def _say_fillers(self, tool: FunctionTool, running: _Running) -> None:
        for text, delay in tool.fillers():
            running.filler_delay = delay
            while True:
                due, first = self._next_filler()
                if first is running and due <= trio.current_time():
                    break
                with trio.move_on_at(due if first is running else math.inf):
                    await self._changed.wait()
            running.filler_delay = None
            self._silent_since = {}
            handle = self._session.say(text)
            try:
                await handle
            finally:
                self._session._post(Interrupt(True, handle.id, only_if_unheard=True))

    def _next_filler(self) -> tuple[float, _Running | None]:
        """One filler ends the silence for all the calls."""
        due = [
            (self._silent_since[call_id] + each.filler_delay, each)
            for call_id, each in self._running.items()
            if each.filler_delay is not None and call_id in self._silent_since
        ]
        return min(due, key=lambda pair: pair[0], default=(0.0, None))

    @asynccontextmanager
    async def turn_for_task(self, call_id: str | None) -> AsyncIterator[None]:
        """Tools that run at once ask their questions in the model's order."""
        if (running := self._running.get(call_id or "")) is None:
            yield
            return
        running.tasks += 1
        try:
            while (until := self._earlier_call_may_ask_until(running)) > trio.current_time():
                with trio.move_on_at(until):
                    await self._changed.wait()
            yield
        finally:
            running.tasks, running.active_at = running.tasks - 1, trio.current_time()
            self._notify()

    def _earlier_call_may_ask_until(self, running: _Running) -> float:
        until = -math.inf
        for each in self._running.values():
            if each is running:
                break
            if each.owner is running.owner:
                until = max(until, math.inf if each.tasks else each.active_at + TASK_GRACE)
        return until


def _arguments(call: FunctionCall) -> object:
    with suppress(ValueError):
        return json.loads(call.arguments or "{}")
    return call.arguments
