"""Starts what watches a call from outside: the recorder, and users' actors on `events`."""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trio

from ._event_hub import EventReader
from .actors.channels import CallbackChannel, Filter, open_lossy_channel, open_service_nursery
from .actors.errors import describe
from .actors.messages.audio import TapeEntry
from .actors.messages.events import Event
from .actors.wiring import Taps

if TYPE_CHECKING:
    from .session import Session

_RECORDER_CAPACITY = 16384
logger = logging.getLogger("trio_agent")


def start_watchers(session: "Session", folder: Path | None) -> Taps:
    machinery, hub = session._machinery, session._desk.hub
    for actor in session._graph.actors["events"]:
        machinery.start_listener(_observe, session, actor, hub.subscribe(Event))
    if folder is None:
        return Taps()
    tape, taped = open_lossy_channel(_RECORDER_CAPACITY)
    machinery.start_listener(_record, session, folder, taped, hub.subscribe(Event))
    return Taps(tape)


async def _observe(session: "Session", actor: Filter, events: EventReader) -> None:
    async def ignore(_: object) -> None:
        pass

    async def feed() -> None:
        with sender:
            async for event in events:
                await sender.send(event)

    sender, inbox = trio.open_memory_channel[Event](0)
    async with open_service_nursery() as nursery:
        nursery.start_soon(feed)
        try:
            await actor(inbox, CallbackChannel(ignore))
        except Exception as error:
            logger.exception("an actor on events failed")
            session._report("actor", describe(error))


async def _record(
    session: "Session",
    folder: Path,
    tape: trio.MemoryReceiveChannel[TapeEntry],
    events: EventReader,
) -> None:
    from .recorder import record_call

    log, logged = open_lossy_channel(_RECORDER_CAPACITY)
    report: Any = partial(session._report, "recorder")
    async with open_service_nursery() as nursery:
        nursery.start_soon(record_call, folder, tape, logged, session._machinery.call, report)
        async for event in events:
            log.put(event)
