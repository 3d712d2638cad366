"""The audio that has no final transcript yet, kept so that a new STT stream can hear it again."""

from collections import deque

from attrs import define, field

from ..messages.audio import AudioFrame, SpeechContinued, SpeechEnded, SpeechPaused, SpeechStarted
from ..messages.transcripts import Transcript
from ..ports import STTInput

MAX_SECONDS = 30.0
_QUIET_SECONDS = 0.5
_FORGETS_AT = 1.5
"""Quiet audio is forgotten at up to this many times real time."""
_LONGEST_STEP = 0.25
_LEAD_IN = 0.3
_MAX_ITEMS = 4096


@define
class STTReplayBuffer:
    has_vad: bool = False
    _items: deque[tuple[float, STTInput]] = field(factory=deque)
    _latest: float = 0.0
    _judged: float = 0.0
    _added_at: float = 0.0
    _sound_at: float | None = None
    """When there was last a sign of speech that no final has covered."""
    _voiced: bool = False
    _begins_voiced: bool = False
    _open_items: dict[str, float] = field(factory=dict)
    """The starts of a speech-to-speech model's turns, whose finals may overtake each other."""

    @property
    def is_quiet(self) -> bool:
        return self._sound_at is None and not self._voiced

    def add(self, item: STTInput, now: float) -> None:
        time = self._latest
        if isinstance(item, AudioFrame):
            time = self._latest = item.end
        elif isinstance(item, SpeechStarted | SpeechContinued):
            time, self._sound_at, self._voiced = item.start, item.start, True
        elif isinstance(item, SpeechPaused | SpeechEnded):
            time, self._voiced = item.end, False
        self._items.append((time, item))
        if self._voiced:
            self._sound_at = self._latest
        elif self._sound_at is not None and self._sound_at < self._latest - MAX_SECONDS:
            self._sound_at = None
        # Audio that comes in a burst is ahead of the VAD, so it is not yet known to be quiet.
        judged = self._judged + _FORGETS_AT * min(now - self._added_at, _LONGEST_STEP)
        self._judged, self._added_at = min(judged, self._latest), now
        oldest = self._latest - MAX_SECONDS
        if self.has_vad and self.is_quiet:
            oldest = max(oldest, self._judged - _QUIET_SECONDS)
        while self._items and (self._items[0][0] < oldest or len(self._items) > _MAX_ITEMS):
            self._forget(self._items.popleft()[1])

    def _forget(self, item: STTInput) -> None:
        if isinstance(item, SpeechStarted | SpeechContinued | SpeechPaused | SpeechEnded):
            self._begins_voiced = isinstance(item, SpeechStarted | SpeechContinued)

    def note(self, transcript: Transcript) -> None:
        if not transcript.is_final:
            self._sound_at = self._latest
            if transcript.item_id is not None and transcript.start is not None:
                self._open_items.setdefault(transcript.item_id, transcript.start)
            return
        self._open_items = {
            item_id: start
            for item_id, start in self._open_items.items()
            if item_id != transcript.item_id and start > self._latest - MAX_SECONDS
        }
        until = self._untimed_end() if transcript.end is None else transcript.end
        until = min([until, *(start - _LEAD_IN for start in self._open_items.values())])
        kept: deque[tuple[float, STTInput]] = deque()
        for time, item in self._items:
            if isinstance(item, AudioFrame) and item.start < until < item.end:
                covered = round((until - item.start) * item.sample_rate)
                item = AudioFrame(item.samples[covered:], item.sample_rate, until)
            if time > until:
                kept.append((time, item))
            else:
                self._forget(item)
        self._items = kept
        later_sound = any(isinstance(item, SpeechStarted | SpeechContinued) for _, item in kept)
        if not (transcript.more or later_sound or self._open_items):
            self._sound_at = None

    def _untimed_end(self) -> float:
        """A final without times covers everything, but for a sound that began after its own."""
        starts = [time for time, item in self._items if isinstance(item, SpeechStarted)]
        return starts[-1] - _LEAD_IN if self._voiced and len(starts) > 1 else self._latest

    def replay(self) -> deque[STTInput]:
        items = deque(item for _, item in self._items)
        first = next((item for item in items if isinstance(item, AudioFrame)), None)
        if self._begins_voiced and not self.is_quiet:
            items.appendleft(SpeechStarted(first.start if first else self._latest))
        return items
