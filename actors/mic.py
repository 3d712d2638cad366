"""The mic actor: reads the transport, and gives each listener 16 kHz audio in its own chunks.

A listener that falls behind loses its oldest audio, so none can stall the others.
"""

import logging
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import trio
from attrs import define, field, frozen

from .audio.input_timeline import InputTimeline
from .audio.resample import Resampler
from .core.channels import LossySender, open_lossy_channel
from .core.edges import CallChannels
from .core.mailbox import Inbox, Outbox
from .core.runtime import CallContext
from .core.watchers import Watchers
from .errors import describe
from .messages.agents import Stages
from .messages.audio import (
    LISTENING_RATE,
    AudioFrame,
    Flush,
    InputEnabled,
    Samples,
)
from .messages.caller import AudioLate, EndOfInput, HangUp, Keypress, TypedText
from .messages.commands import AgentIdle, Close, SupervisorInput, TellWhenIdle
from .messages.events import ErrorOccurred
from .ports import STTInput, Transport, VADInput

logger = logging.getLogger("trio_agent")

WINDOW_CHUNK = 0.04
"""The least length of the frames that the turn model and the overlap detector keep."""
_WAITING_FRAMES = 2048
_MOST_QUEUED = 60.0
"""Seconds of early or held audio, past which the transport is no longer read."""
_LISTENERS_CATCH_UP = 0.3
"""After a stall, turns stay open this much longer, while the VAD reads what was held up."""
_SOON = 0.04
_LONGEST_BOOKING = 0.25
"""The ticker holds on to whoever has booked it, even after their call has ended."""


@frozen
class Outputs:
    vad: LossySender[VADInput]
    stt: LossySender[STTInput]
    turn_model: LossySender[AudioFrame]
    overlap: LossySender[AudioFrame]
    turn_detector: Outbox[Keypress | AudioLate]
    supervisor: Outbox[SupervisorInput]


@define
class _Feed:
    """Gathers frames into chunks, because waking an actor costs more than the audio does."""

    _size: int
    _readers: Sequence[LossySender[AudioFrame]]
    _pieces: list[Samples] = field(factory=list)
    _count: int = 0
    _end: float = 0.0

    def push(self, samples: Samples, end: float) -> None:
        self._pieces.append(samples)
        self._count, self._end = self._count + len(samples), end
        if self._count >= self._size:
            self.flush()

    def flush(self) -> None:
        if self._count:
            samples = self._pieces[0] if len(self._pieces) == 1 else np.concatenate(self._pieces)
            frame = AudioFrame(samples, LISTENING_RATE, self._end - self._count / LISTENING_RATE)
            for reader in self._readers:
                reader.put(frame)
        self._pieces, self._count = [], 0


class _Listeners:
    """Converts placed audio, and hands it to each listener that is in use."""

    def __init__(self, to: Outputs, stages: Stages, watchers: Watchers) -> None:
        self._watch_raw, self._watch = watchers.of("raw_audio"), watchers.of("user_audio")
        self._to = to
        self.to_actors: LossySender[AudioFrame] | None = None
        self._resampler = Resampler(LISTENING_RATE)
        self._held_back = 0.0
        self._enabled = True
        self._stt_loss_reported = False
        self._feeds: list[_Feed] = []
        self.use(stages)

    def use(self, stages: Stages) -> None:
        to = self._to
        for feed in self._feeds:
            feed.flush()
        wanted = [
            (to.vad, min((vad.chunk_duration for vad in stages.vad), default=math.inf)),
            (to.stt, min((stt.chunk_duration for stt in stages.stt), default=math.inf)),
            (to.turn_model, WINDOW_CHUNK if stages.turn_model else math.inf),
            (to.overlap, WINDOW_CHUNK if stages.overlap else math.inf),
        ]
        self._feeds = [
            _Feed(round(size * LISTENING_RATE), [out for out, own in wanted if own == size])  # type: ignore[misc]
            for size in sorted({size for _, size in wanted} - {math.inf})
        ]

    def enable(self, message: InputEnabled) -> None:
        if message.enabled == self._enabled:
            return
        self._enabled = message.enabled
        for feed in self._feeds:
            feed.flush()
        for out in (self._to.vad, self._to.stt):
            if not message.enabled:
                out.put(Flush())
            out.put(message)

    def hear(self, frame: AudioFrame, start: float) -> None:
        if not self._enabled:
            return
        if self._watch_raw is not None:
            self._watch_raw(AudioFrame(frame.samples, frame.sample_rate, start))
        samples, duration = self._resampler.push(frame), frame.duration
        self._held_back += duration - len(samples) / LISTENING_RATE
        end = start + duration - self._held_back
        if self.to_actors is None:
            self.spread(samples, end)
        elif len(samples):
            start = end - len(samples) / LISTENING_RATE
            self.to_actors.put(AudioFrame(samples, LISTENING_RATE, start))

    def spread(self, samples: Samples, end: float) -> None:
        if not len(samples):
            return
        for feed in self._feeds:
            feed.push(samples, end)
        if self._watch is not None:
            self._watch(AudioFrame(samples, LISTENING_RATE, end - len(samples) / LISTENING_RATE))
        if self._to.stt.lost and not self._stt_loss_reported:
            self._stt_loss_reported = True
            message = "the STT has fallen so far behind that audio was lost"
            self._to.supervisor.post(ErrorOccurred("stt", message, recoverable=True))


class _Mic:
    """Reads the transport, and keeps the timeline going while no frame comes."""

    def __init__(
        self, transport: Transport, to: Outputs, listeners: _Listeners, call: CallContext
    ) -> None:
        self._transport, self._to, self._listeners, self._call = transport, to, listeners, call
        self._timeline = InputTimeline(listeners.hear, transport.stall_timeout)
        self._agent_idle = trio.Event()
        self._poll_at = math.inf
        self._late_until: float | None = None
        self._has_ended = False

    async def handle_control(self, inbox: Inbox) -> None:
        async for _, message in inbox:
            if isinstance(message, AgentIdle):
                self._agent_idle.set()
            elif isinstance(message, Stages):
                self._listeners.use(message)
            else:
                self._listeners.enable(message)

    async def read(self) -> None:
        self._transport._offer_shortcut(self._take_audio)
        try:
            while not isinstance(message := await self._transport.receive(), HangUp):
                if isinstance(message, AudioFrame):
                    self._take_audio(message)
                    if self._timeline.queued > _MOST_QUEUED:
                        await self._wait_for_audio(_MOST_QUEUED)
                else:
                    # A key or a commit must not overtake the words before it.
                    await self._wait_for_audio(0.0)
                    await self._take(message)
            self._timeline.flush()
            self._to.supervisor.post(Close(message.reason, drain=False))
        except Exception as error:
            self._fail(error)
        finally:
            self._has_ended = True

    def _fail(self, error: Exception) -> None:
        logger.error("the caller's input could not be read", exc_info=error)
        self._to.supervisor.post(ErrorOccurred("mic", describe(error), recoverable=False))
        self._to.supervisor.post(Close("error", drain=False))

    async def _wait_for_audio(self, left: float) -> None:
        while self._timeline.queued > left:
            await self._call.runtime.ticker.sleep_until(trio.current_time() + _SOON)

    async def _take(self, message: Any) -> None:
        to = self._to
        if isinstance(message, Keypress | AudioLate):
            return await to.turn_detector.send(message)
        if isinstance(message, InputEnabled):
            self._listeners.enable(message)
        elif isinstance(message, EndOfInput):
            self._timeline.expect_no_more()
            self._book_poll(self._call.now())
        elif isinstance(message, TypedText) and message.when_idle:
            self._agent_idle = trio.Event()
            to.supervisor.post(TellWhenIdle())
            await self._agent_idle.wait()
        await to.supervisor.send(message)

    def _take_audio(self, frame: AudioFrame) -> None:
        if not len(frame.samples):
            return
        now = self._call.now()
        if self._transport.keeps_time:
            self._timeline.note(frame, now)
            self._listeners.hear(frame, frame.start)
        else:
            self._timeline.push(frame, now)
        if self._poll_at == math.inf or self._late_until is not None or self._timeline.queued:
            self._book_poll(now + _SOON)

    def _book_poll(self, time: float) -> None:
        if time < self._poll_at:
            self._poll_at = time
            self._call.runtime.ticker.call_at(self._call.deadline(time), partial(self._poll, time))

    def _poll(self, booked_for: float) -> None:
        if self._has_ended or booked_for != self._poll_at:
            return
        now, self._poll_at = max(self._call.now(), booked_for), math.inf
        try:
            if (due := self._timeline.poll(now)) < math.inf:
                self._book_poll(min(due, now + _LONGEST_BOOKING))
            self._tell_of_lateness(now)
        except Exception as error:
            # The ticker serves every call of the process.
            self._has_ended = True
            self._fail(error)

    def _tell_of_lateness(self, now: float) -> None:
        if (heard_until := self._timeline.late_since(now)) is not None:
            if self._late_until is None:
                self._to.turn_detector.post(AudioLate(heard_until))
            self._late_until = math.inf
        elif self._late_until is not None:
            self._late_until = min(self._late_until, now + _LISTENERS_CATCH_UP)
            if now < self._late_until and not self._timeline.has_given_up:
                return self._book_poll(self._late_until)
            self._late_until = None
            self._to.turn_detector.post(AudioLate(None))


async def mic(
    inbox: Inbox,
    transport: Transport,
    to: Outputs,
    stages: Stages,
    call: CallContext,
    channels: CallChannels,
) -> None:
    listeners = _Listeners(to, stages, channels.watchers)
    actor = _Mic(transport, to, listeners, call)

    async def spread(frame: AudioFrame) -> None:
        listeners.spread(frame.samples, frame.end)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(actor.handle_control, inbox)
        if channels.in_line.get("user_audio"):
            # It drops rather than waits, so that a stuck actor cannot hide a hang-up.
            listeners.to_actors, source = open_lossy_channel(_WAITING_FRAMES)
            nursery.start_soon(channels.run_call_actors, "user_audio", AudioFrame, source, spread)
        await actor.read()
