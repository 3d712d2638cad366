"""Runs the real actors on the mock clock, between stand-ins that follow a trace."""

from typing import Any

import trio
from attrs import define, evolve, field

from .._config.settings import blame
from ..actors.core.channels import open_service_nursery
from ..actors.core.clock import SkippingClock
from ..actors.core.edges import CallChannels
from ..actors.core.mailbox import Handled, Inbox, Outbox
from ..actors.core.runtime import CallContext, open_runtime
from ..actors.messages import commands as c
from ..actors.messages.events import Closed, Event, PlaybackFinished
from ..actors.messages.options import Overrides
from ..actors.messages.speech import StageFailed, StageWorked
from ..actors.policy.settings import check_parts
from ..actors.topology import DECISIONS
from ..actors.wiring import start_actors
from ._format import Record
from ._log import Log
from ._note_application import task_name
from ._note_decisions import DecisionNotes
from ._replay_application import RecordedApplication
from ._replay_hearing import RecordedTransport
from ._replay_speaking import RecordedSpeeches
from ._script import Script
from ._stage import Stage, Unknown

RAN_OUT = "end_of_recording"
_LONGEST_OVERTIME = 300.0


@define
class Rerun:
    records: list[Record] = field(factory=list)
    events: list[Event] = field(factory=list)
    unknowns: list[Unknown] = field(factory=list)


def rerun(script: Script, settings: Overrides, slack: float) -> Rerun:
    script.require_a_start()
    return trio.run(_hold_call, script, settings, slack, clock=SkippingClock())


async def _hold_call(script: Script, settings: Overrides, slack: float) -> Rerun:
    async with open_runtime() as runtime, open_service_nursery() as nursery:
        call = CallContext(runtime, script.trace.header["call_id"], [])
        stage, log = Stage(script, call, slack), Log(call)
        result, notes = Rerun(unknowns=stage.unknowns), DecisionNotes(log)

        def journal(handled: Handled) -> None:
            notes.note(handled)
            result.records += log.take()

        channels = CallChannels()
        requests, notices = channels.outbox("requests"), channels.inbox("session")
        application = RecordedApplication(stage, requests, settings)
        with blame(script.trace.path):
            spec = application.spec(min(script.specs))
            options = application.options(script.trace.header["options"])
            check_parts(spec.stages, settings)
        transport, speeches = RecordedTransport(stage), RecordedSpeeches(stage)
        call.begin()
        channels.watchers.add(DECISIONS, journal)
        start_actors(nursery, spec, options, transport, call, channels, speeches.speak)
        application.start(nursery)
        nursery.start_soon(_repeat_faults, stage, channels.outbox("progress"))
        nursery.start_soon(_end_with_the_recording, stage, requests)
        await _take_notices(stage, notices, result.events)
    _name_the_ends(result, speeches.ran_out)
    return result


async def _take_notices(stage: Stage, notices: Inbox, events: list[Event]) -> None:
    async for _, notice in notices:
        if isinstance(notice, Event):
            events.append(notice)
        elif isinstance(notice, c.SpeechDone):
            stage.ended(notice.handle_id)
        elif isinstance(notice, c.TaskOver):
            agent: Any = notice.behaviour
            stage.ended(task_name(agent.number))
        if isinstance(notice, Closed):
            return


async def _repeat_faults(stage: Stage, supervisor: Outbox[c.SupervisorInput]) -> None:
    """Those of the VAD and the STT, which belong to no speech."""
    for record in stage.script.trace.of_type("fault", "stage_worked"):
        if record.get("speech") is None:
            await stage.sleep_until(record["t"])
            if record["type"] == "fault":
                supervisor.post(StageFailed(record["stage"], record["message"], record["final"]))
            else:
                supervisor.post(StageWorked(record["stage"], None))


async def _end_with_the_recording(stage: Stage, supervisor: Outbox[c.SupervisorInput]) -> None:
    trace = stage.script.trace
    if trace.complete:
        await stage.sleep_until(trace.duration + stage.slack + 0.1)
        stage.cannot_tell("the recorded call was over by now, so the caller stays silent")
        await stage.sleep_until(trace.duration + _LONGEST_OVERTIME)
    else:
        await stage.sleep_until(trace.duration + 0.001)
        stage.cannot_tell("the trace is cut off, so the replay hangs up")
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
