"""What the stand-ins of one replay share: the recorded call, the clock, and the unknowns."""

from collections import defaultdict

import trio
from attrs import define, field, frozen

from ...actors.core.runtime import CallContext
from .._call import RecordedCall
from .._privacy import comparable

SAME_EXCHANGE = 30.0
"""What a replay asks for is first looked for within this many seconds."""
_SAME_INSTANT = 1e-10


@frozen
class Unknown:
    """From `t` on, the recording cannot tell what would have happened."""

    t: float
    why: str


@define
class _Ending:
    done: trio.Event = field(factory=trio.Event)
    t: float = 0.0


@define
class ReplayContext:
    recorded: RecordedCall
    call: CallContext
    slack: float
    """A request this close to its recorded time is answered at the recorded times. That keeps the
    event loop's own delays, which a replay does not have, from adding up."""
    unknowns: list[Unknown] = field(factory=list)
    _endings: dict[str, _Ending] = field(factory=lambda: defaultdict(_Ending))

    def shift(self, then: float, replayed: float | None = None) -> float:
        """How much later than in the recording something has happened."""
        late = (self.call.now() if replayed is None else replayed) - then
        return 0.0 if abs(late) <= self.slack else late

    async def sleep_until(self, time: float) -> None:
        if time > self.call.now() + _SAME_INSTANT:
            await trio.sleep_until(self.call.deadline(time))

    def key(self, text: str) -> str:
        return comparable(text, private=self.recorded.trace.private)

    def cannot_tell(self, why: str) -> None:
        self.unknowns.append(Unknown(self.call.now(), why))

    def ended(self, name: str) -> None:
        """A speech's handle or a task has ended."""
        self._endings[name].t = self.call.now()
        self._endings[name].done.set()

    async def wait_for_end(self, name: str) -> float:
        ending = self._endings[name]
        if not ending.done.is_set():
            await ending.done.wait()
        return ending.t
