"""The mic actor: reads the transport, and gives each listener 16 kHz audio in its own chunks.

A listener that falls behind loses its oldest audio, so none can stall the others.
"""

import math
from collections.abc import Sequence

import numpy as np
import trio
from attrs import define, field, frozen

from .audio.input_clock import AudioClock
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
from .messages.caller import HangUp, Keypress, TypedText
from .messages.commands import AgentIdle, Close, SupervisorInput, TellWhenIdle
from .messages.events import ErrorOccurred
from .ports import STTInput, Transport, VADInput

WINDOW_CHUNK = 0.04
"""The least length of the frames that the turn model and the overlap detector keep."""
_WAITING_FRAMES = 2048


@frozen
class Outputs:
    vad: LossySender[VADInput]
    stt: LossySender[STTInput]
    turn_model: LossySender[AudioFrame]
    overlap: LossySender[AudioFrame]
    turn_detector: Outbox[Keypress]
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


class _Mic:
    def __init__(
        self,
        transport: Transport,
        to: Outputs,
        stages: Stages,
        call: CallContext,
        watchers: Watchers,
    ) -> None:
        self._watch_raw, self._watch = watchers.of("raw_audio"), watchers.of("user_audio")
        self._transport, self._to, self._call = transport, to, call
        self._clock = AudioClock()
        self._resampler = Resampler(LISTENING_RATE)
        self._held_back = 0.0
        self._enabled = True
        self._stt_loss_reported = False
        self._agent_idle = trio.Event()
        self._feeds: list[_Feed] = []
        self._use(stages)

    def _use(self, stages: Stages) -> None:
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

    async def handle_control(self, inbox: Inbox) -> None:
        async for _, message in inbox:
            if isinstance(message, AgentIdle):
                self._agent_idle.set()
            elif isinstance(message, Stages):
                self._use(message)
            else:
                self._enable(message)

    def _enable(self, message: InputEnabled) -> None:
        if message.enabled == self._enabled:
            return
        self._enabled = message.enabled
        for feed in self._feeds:
            feed.flush()
        for out in (self._to.vad, self._to.stt):
            if not message.enabled:
                out.put(Flush())
            out.put(message)

    async def read(self, user_audio: LossySender[AudioFrame] | None) -> None:
        to = self._to
        if user_audio is None:
            self._transport._offer_shortcut(lambda frame: self.spread(*self._convert(frame)))
        while True:
            message = await self._transport.receive()
            if isinstance(message, AudioFrame):
                samples, end = self._convert(message)
                if user_audio is None:
                    self.spread(samples, end)
                elif len(samples):
                    start = end - len(samples) / LISTENING_RATE
                    user_audio.put(AudioFrame(samples, LISTENING_RATE, start))
            elif isinstance(message, HangUp):
                return to.supervisor.post(Close(message.reason, drain=False))
            elif isinstance(message, Keypress):
                await to.turn_detector.send(message)
            else:
                if isinstance(message, InputEnabled):
                    self._enable(message)
                elif isinstance(message, TypedText) and message.when_idle:
                    self._agent_idle = trio.Event()
                    to.supervisor.post(TellWhenIdle())
                    await self._agent_idle.wait()
                await to.supervisor.send(message)

    def _convert(self, frame: AudioFrame) -> tuple[Samples, float]:
        duration = frame.duration
        start = frame.start
        if not self._transport.keeps_time:
            start = self._clock.place(duration, self._call.now())
        if not self._enabled:
            return frame.samples[:0], start
        if self._watch_raw is not None:
            self._watch_raw(AudioFrame(frame.samples, frame.sample_rate, start))
        samples = self._resampler.push(frame)
        self._held_back += duration - len(samples) / LISTENING_RATE
        return samples, start + duration - self._held_back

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


async def mic(
    inbox: Inbox,
    transport: Transport,
    to: Outputs,
    stages: Stages,
    call: CallContext,
    channels: CallChannels,
) -> None:
    actor, to_actors = _Mic(transport, to, stages, call, channels.watchers), None

    async def spread(frame: AudioFrame) -> None:
        actor.spread(frame.samples, frame.end)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(actor.handle_control, inbox)
        if channels.in_line.get("user_audio"):
            # It drops rather than waits, so that a stuck actor cannot hide a hang-up.
            to_actors, source = open_lossy_channel(_WAITING_FRAMES)
            nursery.start_soon(channels.run_call_actors, "user_audio", AudioFrame, source, spread)
        try:
            await actor.read(to_actors)
        except Exception as error:
            to.supervisor.post(ErrorOccurred("mic", describe(error), recoverable=False))
            to.supervisor.post(Close("error", drain=False))
