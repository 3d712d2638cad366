"""A call's records on their way to the disk."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio
from attrs import define, field

from ...actors.core.runtime import CallContext
from ...recorder.disk import off_the_loop
from ...recorder.files import JsonLinesFile
from .._fields import Group, Record
from .._format import RECORDS, row_for
from .._privacy import Redactor

CAPACITY = 65536
"""Records that may wait for the disk. Later ones are counted and lost."""
_INTERVAL = 0.5


@define
class TraceLog:
    call: CallContext
    redactor: Redactor = field(factory=Redactor)
    waiting: list[Record] = field(factory=list)
    _lost: int = 0
    _closed: bool = False
    _agents: dict[object, int] = field(factory=dict)
    _numbers: "itertools.count[int]" = field(factory=lambda: itertools.count(1))

    def add(self, type: str, /, t: float | None = None, **fields: Any) -> None:
        if self._closed:
            return
        if len(self.waiting) >= CAPACITY:
            self._lost += 1
            return
        self._closed = type == "closed"
        if self.redactor.private:
            known = RECORDS[type].fields
            for name in fields.keys() & known.keys():
                fields[name] = self.redactor.hide(fields[name], known[name].private)
        self.waiting.append({"t": self.call.now() if t is None else t, "type": type, **fields})

    def add_message(self, group: Group, message: object, t: float | None = None) -> None:
        """Nothing is added for a message that has no row in the group."""
        if row := row_for(message, group):
            self.add(row.name, t, **row.write(message, self))

    def agent(self, behaviour: object) -> int:
        return self._agents.setdefault(behaviour, len(self._agents) + 1)

    def new_number(self) -> int:
        return next(self._numbers)

    def take(self) -> list[Record]:
        records, self.waiting = self.waiting, []
        if self._lost:
            self.add("lost", count=self._lost)
            self._lost = 0
        return records


async def write_log(log: TraceLog, path: Path, report: Callable[[str], None]) -> None:
    """Run until cancelled, then write what is left. The disk's first fault goes to `report`."""
    file, was_quiet = JsonLinesFile(path), False
    try:
        while file.fault is None:
            if was_quiet and not log.waiting:
                log.add("alive")
            was_quiet = not log.waiting
            if records := log.take():
                await off_the_loop(file.write, records)
            await log.call.runtime.ticker.sleep_until(trio.current_time() + _INTERVAL)
        report(file.fault)
    finally:
        was_whole = file.fault is None
        await off_the_loop(_finish, file, log.take() + log.take())
        if was_whole and file.fault is not None:
            report(file.fault)


def _finish(file: JsonLinesFile, records: list[Record]) -> None:
    file.write(records)
    file.close()
