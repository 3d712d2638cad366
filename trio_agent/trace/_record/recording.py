"""Fills a call's folder: its audio, events and trace as it goes, and its report at the end."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio
from attrs import field, frozen

from ...actors.core.channels import LossySender, open_lossy_channel, open_service_nursery
from ...actors.core.mailbox import Outbox
from ...actors.core.runtime import Runtime
from ...actors.errors import describe
from ...actors.messages.agents import AgentSpec
from ...actors.messages.audio import TapeEntry
from ...actors.messages.events import Event
from ...actors.ports import Transport
from ...actors.wiring import Taps
from ...recorder import record_call
from ...recorder.disk import off_the_loop
from ...session._event_hub import EventReader
from .._log import Log, write_log
from .._privacy import Redactor
from .tracer import Tracer

if TYPE_CHECKING:
    from ...session._session import Session

_CAPACITY = 16384
logger = logging.getLogger("trio_agent")


@frozen
class _WatchedOutbox(Outbox[Any]):
    show: Callable[[object], None] = field(kw_only=True)

    def post(self, message: Any) -> None:
        Outbox.post(self, message)
        self.show(message)

    async def send(self, message: Any) -> None:
        await Outbox.send(self, message)
        self.show(message)


class _Tape(LossySender[TapeEntry]):
    def __init__(self, redactor: Redactor) -> None:
        sender, self.entries = trio.open_memory_channel[TapeEntry](_CAPACITY)
        super().__init__(sender, self.entries)
        self._redactor = redactor

    def put(self, item: TapeEntry) -> None:
        if not self._redactor.private:
            super().put(item)


def start_recording(session: "Session", spec: AgentSpec, folder: Path) -> tuple[Taps, Transport]:
    parts = session._parts
    tracer = Tracer(parts.call, spec, session._graph.options, session.transport)
    outbox, tape = parts.supervisor, _Tape(tracer.log.redactor)
    parts.supervisor = _WatchedOutbox(outbox._channel, outbox.rank, show=tracer.sent)
    audio = None if tracer.log.redactor.private else tape.entries
    events = session._state.hub.subscribe(Event)
    parts.start_listener(_record, session, folder, tracer.log, audio, events)
    return Taps(tape, tracer.handled, tracer.produced), tracer.transport


async def _record(
    session: "Session",
    folder: Path,
    log: Log,
    tape: trio.MemoryReceiveChannel[TapeEntry] | None,
    events: EventReader,
) -> None:
    to_file, for_file = open_lossy_channel(_CAPACITY)
    report = partial(session._report, "recorder")
    await off_the_loop(_clear_earlier_call, folder)
    try:
        async with open_service_nursery() as nursery:
            nursery.start_soon(record_call, folder, tape, for_file, log.call, report)
            nursery.start_soon(write_log, log, folder / "trace.jsonl", report)
            async for event in events:
                to_file.put(log.redactor.event(event))
    finally:
        # A long call's page takes more than the few seconds that listeners get.
        with trio.CancelScope(shield=True):
            await _write_page(folder, log.call.runtime)


def _clear_earlier_call(folder: Path) -> None:
    for name in ("call.wav", "report.html"):
        with suppress(OSError):
            if (folder / name).is_file():
                (folder / name).unlink()


async def _write_page(folder: Path, runtime: Runtime) -> None:
    async def one_at_a_time() -> trio.CapacityLimiter:
        return trio.CapacityLimiter(1)

    def write() -> None:
        from .._reader import read_trace
        from .._report import write_report

        write_report(read_trace(folder))

    try:
        await off_the_loop(write, limiter=await runtime.shared("report pages", one_at_a_time))
    except Exception as error:
        logger.error("the call's report was not written: %s", describe(error))
