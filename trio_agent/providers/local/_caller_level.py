"""Learns how loud the caller is, so that a voice far behind them is not taken for theirs."""

from collections import deque

from attrs import define, field

_REMEMBERED_FRAMES = 150
_FRAMES_TO_LEARN = 15
_LOUD_SHARE = 0.9
_LOWER_ONCE_SPEAKING = 6.0
"""In dB. A speaker's voice sinks towards the end of a sentence."""
_SOFT_SOUNDS = 0.25
"""Consonants are far softer than vowels, and last up to this long."""
_TRUSTED_FOR = 10.0
_FADE_PER_SECOND = 0.4
"""In dB. The caller may have moved away from the microphone, and must not be shut out for good."""


@define
class CallerLevel:
    margin: float
    """In dB."""
    _peaks: deque[int] = field(factory=lambda: deque(maxlen=_REMEMBERED_FRAMES))
    _level: int = 0
    _loud_at: float = -_SOFT_SOUNDS

    def admit(self, peak: int, time: float, *, speaking: bool) -> bool:
        """Take a frame that has a voice. Returns whether that can be the caller's."""
        faded = max(0.0, time - self._loud_at - _TRUSTED_FOR) * _FADE_PER_SECOND
        below = self.margin + faded + (_LOWER_ONCE_SPEAKING if speaking else 0.0)
        if peak >= self._level * 10 ** (-below / 20):
            if faded:
                # What faded stays so, or the next frame would be judged by the old level again.
                self._level = round(self._level * 10 ** (-faded / 20))
                self._peaks.clear()
            self._loud_at = time
            self._peaks.append(peak)
        return time - self._loud_at < _SOFT_SOUNDS

    def learn(self) -> None:
        """Call when a sound is over."""
        if len(self._peaks) >= _FRAMES_TO_LEARN:
            self._level = sorted(self._peaks)[int(_LOUD_SHARE * len(self._peaks))]
