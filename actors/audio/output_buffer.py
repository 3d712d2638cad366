"""The audio that has been sent to the listener, and the loop that fills its silences."""

import math

import numpy as np
from attrs import define

from ..core.watchers import Watchers
from ..messages.audio import AudioFrame, Samples
from ..ports import Transport, replaces
from .samples import at_rate
from .volume import DUCK_FADE, FADE, Ramp

_REFILL_AT = 0.6
"""The share of the lead that is left when more audio is sent."""
_FILL_TO = 0.9
"""Background audio alone fills this share of the lead, so speech can always be sent."""
_LATENCY_JUMP = 2.0
"""How much later than they last said a listener may turn out to be."""
SLACK = 1e-6


@define
class OutputBuffer:
    """The audio that is on its way to the listener.

    Background audio is mixed into all that is sent, and is sent alone when there is nothing else.
    It is never further ahead than speech is, so a pause or a cut takes no longer for it.
    """

    transport: Transport
    _watchers: Watchers
    horizon: float = 0.0
    """When the speech or hold audio that was sent is due to have played."""
    _end: float = 0.0
    """The same, with the background audio that follows it."""
    _background: "Samples | None" = None
    _background_index: int = 0

    def room(self, now: float) -> int:
        """How many samples may be sent now. Background audio that is queued alone gives way."""
        is_filled = self._end > max(self.horizon, now)
        if is_filled and now >= self.heard_by - SLACK:
            self.retract(seamless=False)
        ahead = max(self._end - now, 0.0)
        if ahead > self.transport.lead * _REFILL_AT + SLACK and not is_filled:
            return 0
        return max(round((self.transport.lead - ahead) * self.transport.sample_rate), 0)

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
            self._play(samples, now)
            self.horizon = self._end

    def _play(self, samples: Samples, now: float) -> None:
        if self._background is not None:
            under = _looped(self._background, self._background_index, len(samples))
            self._background_index += len(samples)
            samples = (samples.astype(np.int32) + under).clip(-32768, 32767).astype(np.int16)
        frame = AudioFrame(samples, self.transport.sample_rate, max(self._end, now))
        self._end = frame.end
        self.transport.play(frame)
        if watcher := self._watchers.of("heard_audio"):
            watcher(frame)

    def retract(self, *, seamless: bool) -> int:
        """Returns how many samples of speech or hold audio were taken back."""
        rate = self.transport.sample_rate
        count = round(self.transport.retract(seamless=seamless) * rate)
        background_alone = round((self._end - self.horizon) * rate)
        self._end -= count / rate
        self._background_index -= count
        self.horizon = min(self.horizon, self._end)
        if count and (watcher := self._watchers.of("retractions")):
            watcher(self._end)
        return max(count - background_alone, 0)

    def set_background(self, audio: AudioFrame | None) -> None:
        self._background, self._background_index = _as_loop(audio, self.transport), 0

    def fill(self, now: float, *, speech_goes_on: bool) -> float:
        """Send background audio alone, if it is due. Returns when to look again."""
        if self._background is None:
            return math.inf
        if speech_goes_on and self.horizon > now + SLACK:
            # Filling ahead would put a gap in the speech, whose next audio may yet come in time.
            return self.horizon
        lead, ahead = self.transport.lead, max(self._end - now, 0.0)
        if ahead <= lead * _REFILL_AT + SLACK:
            count = round((lead * _FILL_TO - ahead) * self.transport.sample_rate)
            self._play(np.zeros(count, np.int16), now)
        return self._end - lead * _REFILL_AT


def _as_loop(audio: AudioFrame | None, transport: Transport) -> "Samples | None":
    return at_rate(audio, transport.sample_rate) if audio and len(audio.samples) else None


def _looped(samples: Samples, start: int, count: int) -> Samples:
    return samples.take(np.arange(start, start + count) % len(samples))


@define
class HoldAudio:
    """A loop that plays while nothing else does."""

    _output: OutputBuffer
    _samples: "Samples | None" = None
    _index: int = 0
    _ramp: Ramp | None = None

    def change(self, audio: AudioFrame | None, now: float) -> None:
        self.stop(now)
        self._samples = _as_loop(audio, self._output.transport)

    def _send(self, samples: Samples, ramp: Ramp, count: int, now: float) -> None:
        piece = _looped(samples, self._index, count)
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
