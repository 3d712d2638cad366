"""Starts what watches a call from outside: the recorder, the tracer and spans."""

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from ..actors.core.clock import is_simulated
from ..actors.messages.agents import AgentSpec
from ..actors.ports import Transport
from ..actors.topology import DECISIONS

if TYPE_CHECKING:
    from ._session import Session


async def load_watchers(folder: Path | None) -> None:
    """Before the call begins, and off the loop, so that no call's audio waits for an import."""
    wanted = {"_record.recording": folder is not None, "_record.spans": _application_wants_spans()}
    for module in (f"trio_agent.trace.{name}" for name in wanted if wanted[name]):
        if is_simulated():
            import_module(module)
        elif module not in sys.modules:
            await trio.to_thread.run_sync(import_module, module)


def start_watchers(session: "Session", spec: AgentSpec, folder: Path | None) -> Transport:
    """Returns the transport to give to the actors."""
    transport = session.transport
    if folder is not None:
        from ..trace._record.recording import start_recording

        transport = start_recording(session, spec, folder)
    if _application_wants_spans():
        from ..trace._record.spans import start_spans

        session._parts.channels.watchers.add(DECISIONS, start_spans(session))
    return transport


def _application_wants_spans() -> bool:
    if (api := sys.modules.get("opentelemetry.trace")) is None:
        return False
    return not isinstance(
        api.get_tracer_provider(), api.ProxyTracerProvider | api.NoOpTracerProvider
    )
