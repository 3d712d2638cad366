"""From a verdict on each frame to a VAD's events."""

from attrs import define, field

from ..messages.audio import SpeechContinued, SpeechEnded, SpeechPaused, SpeechStarted, VADEvent

_ROUNDING = 1e-6


@define
class VoiceTracker:
    min_speech: float = 0.05
    min_silence: float = 0.5
    min_pause: float = 0.06
    """Quiet of this length is reported early, so that an STT can start on the words."""
    _start: float | None = field(default=None, init=False)
    _end: float = field(default=0.0, init=False)
    _announced: bool = field(default=False, init=False)
    _paused: bool = field(default=False, init=False)

    @property
    def speaking(self) -> bool:
        return self._announced

    def push(self, voiced: bool, start: float, end: float) -> list[VADEvent]:
        """Take the verdict on the audio from `start` to `end`."""
        if voiced:
            return self._voice(start, end)
        quiet = end - self._end + _ROUNDING
        if not self._announced or quiet >= self.min_silence:
            return self.flush()
        if not self._paused and quiet >= self.min_pause:
            self._paused = True
            return [SpeechPaused(self._end)]
        return []

    def flush(self) -> list[VADEvent]:
        """End any open speech now."""
        start, announced = self._start, self._announced
        self._start, self._announced, self._paused = None, False, False
        return [SpeechEnded(start, self._end)] if announced and start is not None else []

    def _voice(self, start: float, end: float) -> list[VADEvent]:
        self._end = end
        if self._start is None:
            self._start = start
        if self._paused:
            self._paused = False
            return [SpeechContinued(start)]
        if not self._announced and end - self._start + _ROUNDING >= self.min_speech:
            self._announced = True
            return [SpeechStarted(self._start)]
        return []
