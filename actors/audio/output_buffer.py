"""The audio that has been sent to the listener, and the loop that fills its silences."""

import math

import numpy as np
from attrs import define

from ..core.watchers import Watchers
from ..messages.audio import AudioFrame, Samples
from ..ports import Transport, replaces
from .resample import Resampler
from .volume import DUCK_FADE, FADE, Ramp

_REFILL_AT = 0.6
"""The share of the lead that is left when more audio is sent."""
_LATENCY_JUMP = 2.0
"""How much later than they last said a listener may turn out to be."""
SLACK = 1e-6


@define
class OutputBuffer:
    """The audio that is on its way to the listener."""

    transport: Transport
    _watchers: Watchers
    horizon: float = 0.0
    """When all that was sent is due to have played."""

    def room(self, now: float) -> int:
        ahead = max(self.horizon - now, 0.0)
        if ahead > self.transport.lead * _REFILL_AT + SLACK:
            return 0
        return round((self.transport.lead - ahead) * self.transport.sample_rate)

    @property
    def retractable(self) -> int:
        """The most samples that the transport may take back."""
        transport = self.transport
        if not replaces(transport, Transport, "retract"):
            return 0
        return round((transport.lead + transport.latency + _LATENCY_JUMP) * transport.sample_rate)

    @property
    def refill_at(self) -> float:
        return self.horizon - self.transport.lead * _REFILL_AT

    @property
    def heard_by(self) -> float:
        return self.horizon + self.transport.latency

    def send(self, samples: Samples, now: float) -> None:
        if len(samples):
            frame = AudioFrame(samples, self.transport.sample_rate, max(self.horizon, now))
            self.horizon = frame.end
            self.transport.play(frame)
            if watcher := self._watchers.of("heard_audio"):
                watcher(frame)

    def retract(self, *, seamless: bool) -> int:
        count = round(self.transport.retract(seamless=seamless) * self.transport.sample_rate)
        self.horizon -= count / self.transport.sample_rate
        if count and (watcher := self._watchers.of("retractions")):
            watcher(self.horizon)
        return count


@define
class HoldAudio:
    """A loop that plays while nothing else does."""

    _output: OutputBuffer
    _samples: "Samples | None" = None
    _index: int = 0
    _ramp: Ramp | None = None

    def change(self, audio: AudioFrame | None, now: float) -> None:
        self.stop(now)
        self._samples = None
        if audio is not None and len(audio.samples):
            resampler = Resampler(self._output.transport.sample_rate)
            self._samples = np.concatenate([resampler.push(audio), resampler.flush()])

    def _send(self, samples: Samples, ramp: Ramp, count: int, now: float) -> None:
        piece = samples.take(np.arange(self._index, self._index + count), mode="wrap")
        self._output.send(ramp.apply(piece, self._index), now)
        self._index += count

    def stop(self, now: float) -> None:
        if self._samples is not None and self._ramp is not None:
            self._index -= self._output.retract(seamless=False)
            fade = round(FADE * self._output.transport.sample_rate)
            self._send(self._samples, self._ramp.towards(0.0, self._index, fade), fade, now)
        self._ramp = None

    def pump(self, now: float) -> float:
        if self._samples is None:
            return math.inf
        if self._ramp is None:
            self._ramp = Ramp(
                self._index, round(DUCK_FADE * self._output.transport.sample_rate), 0.0
            )
        self._send(self._samples, self._ramp, self._output.room(now), now)
        return self._output.refill_at
