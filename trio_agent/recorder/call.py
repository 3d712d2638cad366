"""The task that records one call."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import trio
from attrs import frozen

from trio_agent.actors.core.channels import drain
from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.events import Closed, Event

from .disk import off_the_loop
from .files import JsonLinesFile
from .track import Track
from .wav import RATE, StereoWavFile

_INTERVAL = 0.5
_SETTLING_TIME = 0.45
"""Audio is written once it is this old, because the caller's side arrives after it was spoken."""
_LONGEST_STALL = 6.0
"""How far the file may fall behind while the caller's audio is late."""
_LONGEST_BLOCK = 10 * RATE


@frozen
class Heard:
    """The caller's audio, at the transport's own rate."""

    frame: AudioFrame


@frozen
class Played:
    """The agent's audio, which the listener gets from `frame.start` on."""

    frame: AudioFrame


@frozen
class Retracted:
    """The agent's audio from `since` on was taken back before it played."""

    since: float


CallAudio: TypeAlias = Heard | Played | Retracted
AUDIO_EDGES: dict[str, Callable[[Any], CallAudio]] = {
    "raw_audio": Heard,
    "heard_audio": Played,
    "retractions": Retracted,
}


async def record_call(
    folder: Path,
    audio: trio.MemoryReceiveChannel[CallAudio] | None,
    events: trio.MemoryReceiveChannel[Event],
    call: CallContext,
    report: Callable[[str], None],
) -> None:
    """Write `call.wav` and `events.jsonl` until both channels have ended. `audio` may be None.

    The channels are emptied twice a second, so they must hold that much. The first fault of the
    disk goes to `report`. Cancelling still writes what the channels hold, and closes the files.
    """
    files = _CallFiles(folder, has_audio=audio is not None)
    reported = False

    async def save(*, last: bool) -> None:
        nonlocal reported
        batch = drain(audio) if audio else [], drain(events), call.now()
        await off_the_loop(files.finish if last else files.write, *batch)
        if files.fault and not reported:
            reported = True
            report(files.fault)

    try:
        while not (_has_no_sender(audio) and _has_no_sender(events)):
            await save(last=False)
            await call.runtime.ticker.sleep_until(trio.current_time() + _INTERVAL)
    finally:
        await save(last=True)


def _has_no_sender(channel: trio.MemoryReceiveChannel[Any] | None) -> bool:
    return channel is None or not channel.statistics().open_send_channels


class _CallFiles:
    """The blocking half of the recorder."""

    def __init__(self, folder: Path, *, has_audio: bool) -> None:
        self._has_audio = has_audio
        self._audio = StereoWavFile(folder / "call.wav")
        self._events = JsonLinesFile(folder / "events.jsonl")
        self._caller = Track(RATE)
        self._agent = Track(RATE)
        self._written = 0
        self._heard_until = math.inf
        self._closed_at: float | None = None

    @property
    def fault(self) -> str | None:
        return self._audio.fault or self._events.fault

    def write(self, audio: list[CallAudio], events: list[Event], now: float) -> None:
        self._take(audio, events)
        heard_until = max(self._heard_until, now - _LONGEST_STALL)
        self._write_audio(min(now - _SETTLING_TIME, heard_until))

    def finish(self, audio: list[CallAudio], events: list[Event], now: float) -> None:
        try:
            self._take(audio, events)
            self._write_audio(now)
        finally:
            self._audio.close()
            self._events.close()

    def _take(self, audio: list[CallAudio], events: list[Event]) -> None:
        self._events.write(event.to_dict() for event in events)
        for event in events:
            if isinstance(event, Closed):
                self._closed_at = event.t
        for entry in audio:
            if isinstance(entry, Heard):
                self._caller.add(entry.frame)
                self._heard_until = entry.frame.end
            elif isinstance(entry, Played):
                self._agent.add(entry.frame)
            else:
                self._agent.retract(entry.since)

    def _write_audio(self, until: float) -> None:
        if not self._has_audio:
            return
        if self._closed_at is not None:
            until = min(until, self._closed_at)
        goal = max(round(until * RATE), self._written)
        while True:
            start, end = self._written, min(goal, self._written + _LONGEST_BLOCK)
            self._audio.write(self._caller.read(start, end), self._agent.read(start, end))
            self._written = end
            if end == goal:
                return
