"""Runs the real actors on the mock clock, between stand-ins that follow a trace."""

from typing import Any

import trio
from attrs import define, evolve, field

from ..._config.settings import blame
from ...actors.core.channels import open_service_nursery
from ...actors.core.clock import SkippingClock
from ...actors.core.edges import CallChannels
from ...actors.core.mailbox import Handled, Inbox, Outbox
from ...actors.core.runtime import CallContext, open_runtime
from ...actors.messages import commands as c
from ...actors.messages.events import Closed, Event, PlaybackFinished
from ...actors.messages.options import Overrides
from ...actors.policy.settings import check_parts
from ...actors.topology import DECISIONS
from ...actors.wiring import start_actors
from .._call import RecordedCall, task_name
from .._fields import Record
from .._format import RECORDS
from .._reasons import RAN_OUT
from .._record.decisions import DecisionTracer
from .._record.log import TraceLog
from .application import RecordedApplication
from .context import ReplayContext, Unknown
from .hearing import RecordedTransport
from .speaking import SpeechReplayer

_LONGEST_OVERTIME = 300.0


@define
class Rerun:
    records: list[Record] = field(factory=list)
    events: list[Event] = field(factory=list)
    unknowns: list[Unknown] = field(factory=list)


class _JumpingClock(SkippingClock):
    """Nothing in a replay is real work, and looking for some costs a tenth of its time."""

    def deadline_to_sleep_time(self, deadline: float) -> float:
        self._now = max(self._now, deadline)
        return 0.0


def rerun(recorded: RecordedCall, settings: Overrides, slack: float) -> Rerun:
    recorded.require_a_start()
    return trio.run(_hold_call, recorded, settings, slack, clock=_JumpingClock())


async def _hold_call(recorded: RecordedCall, settings: Overrides, slack: float) -> Rerun:
    async with open_runtime() as runtime, open_service_nursery() as nursery:
        call = CallContext(runtime, recorded.trace.header["call_id"], [])
        context, log = ReplayContext(recorded, call, slack), TraceLog(call)
        result, notes = Rerun(unknowns=context.unknowns), DecisionTracer(log)

        def journal(handled: Handled) -> None:
            notes.note(handled)
            result.records += log.take()

        channels = CallChannels()
        requests, notices = channels.outbox("requests"), channels.inbox("session")
        application = RecordedApplication(context, requests, settings)
        with blame(recorded.trace.path):
            spec = application.spec(min(recorded.specs))
            options = application.options(recorded.trace.header["options"])
            check_parts(spec.stages, settings)
        transport, speeches = RecordedTransport(context), SpeechReplayer(context)
        call.begin()
        channels.watchers.add(DECISIONS, journal)
        start_actors(nursery, spec, options, transport, call, channels, speeches.speak)
        application.start(nursery)
        nursery.start_soon(_repeat_faults, context, channels.outbox("progress"))
        nursery.start_soon(_end_with_the_recording, context, requests)
        await _take_notices(context, notices, result.events)
    _name_the_ends(result, speeches.ran_out)
    return result


async def _take_notices(context: ReplayContext, notices: Inbox, events: list[Event]) -> None:
    async for _, notice in notices:
        if isinstance(notice, Event):
            events.append(notice)
        elif isinstance(notice, c.Barrier):
            notice.passed.set()
        elif isinstance(notice, c.SpeechDone):
            context.ended(notice.handle_id)
        elif isinstance(notice, c.TaskOver):
            agent: Any = notice.behaviour
            context.ended(task_name(agent.number))
        if isinstance(notice, Closed):
            return


async def _repeat_faults(context: ReplayContext, supervisor: Outbox[c.SupervisorInput]) -> None:
    """Those of the VAD and the STT, which belong to no speech."""
    for record in context.recorded.trace.of_type("fault", "stage_worked"):
        if record.get("speech") is None:
            await context.sleep_until(record["t"])
            supervisor.post(RECORDS[record["type"]].read(record, provider=None))


async def _end_with_the_recording(
    context: ReplayContext, supervisor: Outbox[c.SupervisorInput]
) -> None:
    trace = context.recorded.trace
    if trace.complete:
        await context.sleep_until(trace.duration + context.slack + 0.1)
        context.cannot_tell("the recorded call was over by now, so the caller stays silent")
        await context.sleep_until(trace.duration + _LONGEST_OVERTIME)
    else:
        await context.sleep_until(trace.duration + 0.001)
        context.cannot_tell("the trace is cut off, so the replay hangs up")
    supervisor.post(c.Close(RAN_OUT, drain=False))


def _name_the_ends(result: Rerun, ran_out: set[str]) -> None:
    """To playout, audio that ends in mid-segment is a TTS's fault."""
    for record in result.records:
        if record.get("speech") in ran_out and record.get("reason") == "tts_failed":
            record["reason"] = RAN_OUT
    for index, event in enumerate(result.events):
        failed = isinstance(event, PlaybackFinished) and event.reason == "tts_failed"
        if failed and isinstance(event, PlaybackFinished) and event.speech_id in ran_out:
            result.events[index] = evolve(event, reason=RAN_OUT)
