"""Fills a call's folder: its audio, events and trace as it goes, and its report at the end."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio

from ...actors.core.channels import open_lossy_channel, open_service_nursery
from ...actors.core.runtime import Runtime
from ...actors.errors import describe
from ...actors.messages.agents import AgentSpec
from ...actors.messages.events import Event
from ...actors.ports import Transport
from ...actors.topology import DECISIONS, EDGES, SPEECH_PARTS
from ...recorder import record_call
from ...recorder.call import AUDIO_EDGES, CallAudio
from ...recorder.disk import off_the_loop
from ...session._event_hub import EventReader
from .log import TraceLog, write_log
from .tracer import Tracer

if TYPE_CHECKING:
    from ...session._session import Session

_CAPACITY = 16384
logger = logging.getLogger("trio_agent")


def start_recording(session: "Session", spec: AgentSpec, folder: Path) -> Transport:
    """Watch the call's edges. Returns the transport to give to the actors."""
    parts = session._parts
    watchers = parts.channels.watchers
    tracer = Tracer(parts.call, spec, parts.options, session.transport)
    watchers.add(DECISIONS, tracer.handled)
    watchers.add(SPEECH_PARTS, lambda part: tracer.produced(*part))
    for edge in EDGES.values():
        if "supervisor" in edge.consumers:
            watchers.add(edge.name, tracer.sent)
    redactor, audio = tracer.log.redactor, None
    if not redactor.for_good:
        to_file, audio = open_lossy_channel(_CAPACITY)

        def keep(wrap: Callable[[Any], CallAudio], message: object) -> None:
            if not redactor.private:
                to_file.put(wrap(message))

        for name, wrap in AUDIO_EDGES.items():
            watchers.add(name, partial(keep, wrap))
    events = session._state.hub.subscribe(Event)
    parts.start_listener(_record, session, folder, tracer.log, audio, events)
    return tracer.transport


async def _record(
    session: "Session",
    folder: Path,
    log: TraceLog,
    audio: trio.MemoryReceiveChannel[CallAudio] | None,
    events: EventReader,
) -> None:
    to_file, for_file = open_lossy_channel(_CAPACITY)

    def report(fault: str) -> None:
        # The session logs its `error` events, but the last writes come after it has closed.
        if session.close_reason is None:
            session._report("recorder", fault)
        else:
            logger.error("call %s: recorder: %s", session.id, fault)

    await off_the_loop(_clear_earlier_call, folder)
    try:
        async with open_service_nursery() as nursery:
            nursery.start_soon(record_call, folder, audio, for_file, log.call, report)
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
        logger.error("the report of %s was not written: %s", folder, describe(error))
