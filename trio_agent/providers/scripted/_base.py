"""What the scripted providers share."""

import copy
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Self

import trio

from ...actors.core.runtime import CallContext
from ...actors.ports import Provider


class Scripted(Provider):
    """Each call gets a copy, so each plays the script from its start."""

    _call: CallContext
    _stalls: Sequence[Sequence[float]] = ()
    """While the line is stalled, what the caller's audio leads to must wait."""

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        own = copy.copy(self)
        own._call = call
        own._rewind()
        yield own

    def _rewind(self) -> None:
        pass

    async def _sleep_until(self, time: float) -> None:
        await trio.sleep_until(self._call.deadline(after_stalls(time, self._stalls)))


def after_stalls(time: float, stalls: Sequence[Sequence[float]]) -> float:
    return next((end for start, end in stalls if start < time < end), time)


async def pause(seconds: float) -> None:
    if seconds > 0:
        await trio.sleep(seconds)
