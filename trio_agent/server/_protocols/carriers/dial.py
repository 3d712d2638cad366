"""Dialling out: the call takes a slot, rings, and then runs as one that came in does."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import trio
from attrs import evolve

from ....actors.errors import ConfigError, suggest
from ....agent import Agent
from ....phones import DialRequest, DialResult, NotAnswered
from ..._call import Call, Handler
from ..._http import Refusal
from ..._settings import Settings
from ..._transport import ServedTransport
from ..._worker import Worker
from ..livekit.calls import DialledCall
from .twilio import DialledTransport, check_twilio, public_base

_CARRIERS: Mapping[str, Callable[[Worker, DialRequest], ServedTransport]] = {
    "twilio": DialledTransport,
    "livekit": DialledCall,
}


async def dial(
    worker: Worker,
    to: str,
    agent: Agent | None = None,
    *,
    handler: Handler | None = None,
    from_number: str | None = None,
    params: Mapping[str, str] | None = None,
    userdata: Any = None,
    ring_timeout: float = 30.0,
    via: str | None = None,
) -> DialResult:
    """See `Server.dial`."""
    if agent is not None and (handler is not None or not isinstance(agent, Agent)):
        raise ConfigError("dial takes either an Agent, such as Agent(greeting=...), or handler=")
    request = DialRequest(to, from_number, ring_timeout, params or {})
    transport = _CARRIERS[check_account(worker.settings, request, via)](worker, request)

    async def handle(call: Call) -> None:
        call = evolve(call, userdata=userdata)
        await (call.answer(agent) if agent else (handler or worker.handler)(call))

    try:
        await worker.start_call(transport, handler=handle)
    except Refusal as refusal:
        return DialResult("failed", f"{refusal.reason}: {refusal}", may_have_rung=False)
    try:
        await worker.wait_finished(transport)
    finally:
        transport.life.end("cancelled")
        with trio.move_on_after(30, shield=True):
            await worker.wait_finished(transport)
    return _result(transport)


def check_account(settings: Settings, request: DialRequest, via: str | None) -> str:
    """Return the carrier to dial through, or raise `ConfigError` for what it lacks."""
    has_trunk = os.environ.get("LIVEKIT_SIP_TRUNK_ID") or (
        settings.livekit and settings.livekit.sip_trunk_id
    )
    via = via or ("livekit" if has_trunk and settings.twilio is None else "twilio")
    if via not in _CARRIERS:
        raise ConfigError(f"cannot dial through {via!r}. {suggest(via, _CARRIERS)}")
    if via == "twilio":
        check_twilio(settings, request)
        public_base(settings)
    return via


def _result(transport: ServedTransport) -> DialResult:
    why: NotAnswered | None = getattr(transport, "not_answered", None)
    if why is not None:
        return DialResult(why.status, why.detail, may_have_rung=why.may_have_rung)
    if transport.session is not None:
        return DialResult("answered", session=transport.session)
    reason = transport.life.ending.reason if transport.life.ending else "error"
    if reason == "hang_up":
        return DialResult("answered", "they hung up before the conversation began")
    return DialResult("failed", f"the call ended as {reason}, with no conversation")
