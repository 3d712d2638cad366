"""The latest sound that the VAD reported."""

from enum import Enum, auto

from attrs import define


class VoicePhase(Enum):
    VOICED = auto()
    PAUSED = auto()
    """Quiet, but not yet for long enough that the VAD calls the sound over."""
    ENDED = auto()


@define
class Voice:
    start: float = 0.0
    end: float = 0.0
    phase: VoicePhase = VoicePhase.ENDED
    announced_at: float = 0.0
    voiced_at: float = 0.0
    """When the VAD last reported that it began or came back."""
    ignored: bool = False
    """It has gone on so long without words that it counts as silence."""

    @classmethod
    def started(cls, start: float, now: float, *, ignored: bool) -> "Voice":
        return cls(start, start, VoicePhase.VOICED, now, now, ignored)

    @property
    def is_open(self) -> bool:
        return self.phase is not VoicePhase.ENDED

    @property
    def voiced(self) -> bool:
        return self.phase is VoicePhase.VOICED

    @property
    def speaking(self) -> bool:
        return self.is_open and not self.ignored

    def until(self, now: float) -> float:
        return now if self.voiced else self.end

    def resume(self, now: float) -> None:
        self.phase, self.voiced_at = VoicePhase.VOICED, now

    def fall_quiet(self, end: float, phase: VoicePhase) -> None:
        self.phase, self.end = phase, end

    def ignore(self) -> None:
        self.ignored = True

    def heed(self) -> None:
        self.ignored = False
