"""Starts what watches a call from outside: the recorder, spans, and users' actors on `events`."""

import logging
import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from ..actors.core.channels import CallbackChannel, Filter, open_service_nursery
from ..actors.core.clock import is_simulated
from ..actors.errors import describe
from ..actors.messages.agents import AgentSpec
from ..actors.messages.events import Event
from ..actors.ports import Transport
from ..actors.wiring import Taps
from ._event_hub import EventReader

if TYPE_CHECKING:
    from ._session import Session

logger = logging.getLogger("trio_agent")


async def load_watchers(folder: Path | None) -> None:
    """Before the call begins, and off the loop, so that no call's audio waits for an import."""
    wanted = {"_record.recording": folder is not None, "_spans": _application_wants_spans()}
    for module in (f"trio_agent.trace.{name}" for name in wanted if wanted[name]):
        if is_simulated():
            import_module(module)
        elif module not in sys.modules:
            await trio.to_thread.run_sync(import_module, module)


def start_watchers(
    session: "Session", spec: AgentSpec, folder: Path | None
) -> tuple[Taps, Transport]:
    """Returns the taps and the transport to give to the actors."""
    parts, hub = session._parts, session._state.hub
    for actor in session._graph.actors["events"]:
        parts.start_listener(_observe, session, actor, hub.subscribe(Event))
    taps, transport = Taps(), session.transport
    if folder is not None:
        from ..trace._record.recording import start_recording

        taps, transport = start_recording(session, spec, folder)
    if _application_wants_spans():
        from ..trace._spans import start_spans

        taps = evolve(taps, journal=start_spans(session, taps.journal))
    return taps, transport


def _application_wants_spans() -> bool:
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return False
    return not isinstance(
        api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider
    )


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
