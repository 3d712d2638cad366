"""Turns what passes between a call's actors into the records of its trace."""

import logging
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from ...actors.core.clock import is_simulated
from ...actors.core.mailbox import Handled
from ...actors.core.runtime import CallContext
from ...actors.messages.agents import AgentSpec
from ...actors.messages.events import PrivacyChanged
from ...actors.messages.options import Overrides
from ...actors.ports import Transport
from .._fields import Record
from .._format import FORMAT, RELEASE, TRACED_EVENTS, VERSION
from .._privacy import Redactor
from .application import PRIVACY_OPTION, ApplicationTracer
from .decisions import DecisionTracer
from .hearing import HearingTracer, WatchedTransport
from .log import TraceLog
from .speaking import SpeakingTracer

_SETTLING = 3e-9
"""On a simulated clock the supervisor handles a message this long after it came."""
logger = logging.getLogger("trio_agent")


class Tracer:
    """Its methods never wait or raise."""

    def __init__(
        self, call: CallContext, spec: AgentSpec, options: Overrides, transport: Transport
    ) -> None:
        private = bool(options.get(PRIVACY_OPTION) or spec.options.get(PRIVACY_OPTION))
        self.log = log = TraceLog(call, Redactor(private, spec.stages.split_words))
        self.transport = WatchedTransport(transport, log)
        self._application = ApplicationTracer(log)
        self._hearing = HearingTracer(log, spec.stages)
        self._speaking = SpeakingTracer(log, transport.sample_rate)
        self._decisions = DecisionTracer(log)
        self._unhandled: dict[int, list[Record]] = {}
        log.add(
            "trace",
            0.0,
            format=FORMAT,
            version=VERSION,
            call_id=call.call_id,
            started_at=datetime.now(UTC).isoformat(timespec="seconds"),
            sample_rate=int(transport.sample_rate),
            lead=float(transport.lead),
            retracts=type(transport).retract is not Transport.retract,
            hears_itself=bool(transport.hears_itself),
            options=log.redactor.options(options),
            release=RELEASE,
            simulated=is_simulated(),
            events=sorted(TRACED_EVENTS),
        )
        if private:
            log.add("private")
        self._application.spec(spec)

    def handled(self, handled: Handled) -> None:
        # On a real clock, messages that wait together are handled together. A replay must see that.
        for record in self._unhandled.pop(id(handled.message), ()):
            record["t"] = max(record["t"], handled.t - _SETTLING)
        # A step at either end of a private task is hidden whole.
        changes = [each.private for each in handled.decisions if type(each) is PrivacyChanged]
        self.log.redactor.in_private_task |= any(changes)
        for part in (self._hearing, self._application, self._speaking, self._decisions):
            _guarded(part.note, handled)
        if changes:
            self.log.redactor.in_private_task = changes[-1]

    def sent(self, message: object) -> None:
        _guarded(self._speaking.note_report, message)
        count = len(self.log.waiting)
        _guarded(self._application.note_report, message)
        if records := self.log.waiting[count:]:
            self._unhandled[id(message)] = records

    def produced(self, speech_id: str, part: object) -> None:
        _guarded(self._speaking.note_part, speech_id, part)


def _guarded(note: Callable[..., None], *args: Any) -> None:
    try:
        note(*args)
    except Exception:
        logger.exception("a record is missing from the trace")
