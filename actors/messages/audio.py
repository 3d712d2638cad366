"""Audio, and what the VAD says about it. Times are seconds on the session's clock."""

from typing import TYPE_CHECKING, TypeAlias

from attrs import field, frozen

if TYPE_CHECKING:
    # Importing numpy would double the time that `import trio_agent` takes.
    import numpy as np
    from numpy.typing import NDArray

LISTENING_RATE = 16000
"""The rate of all audio that reaches a VAD, an STT, a turn model or an overlap detector."""

Samples: TypeAlias = "NDArray[np.int16]"


@frozen(eq=False)
class AudioFrame:
    """Mono 16-bit audio. Frames are shared without copies, so never write to `samples`."""

    samples: Samples = field(repr=False)
    sample_rate: int
    start: float = 0.0

    @property
    def duration(self) -> float:
        return len(self.samples) / self.sample_rate

    @property
    def end(self) -> float:
        return self.start + len(self.samples) / self.sample_rate

    @classmethod
    def from_floats(
        cls, samples: "NDArray[np.floating]", sample_rate: int, start: float = 0.0
    ) -> "AudioFrame":
        """Make a frame from samples between -1 and 1. Louder ones are clipped."""
        return cls((samples * 32768.0).clip(-32768, 32767).astype("int16"), sample_rate, start)

    def to_floats(self) -> "NDArray[np.float32]":
        floats = self.samples.astype("float32")
        floats *= 1 / 32768
        return floats


@frozen
class SpeechStarted:
    start: float


@frozen
class SpeechPaused:
    """The sound stopped at `end`, but not yet for long enough to call it over."""

    end: float


@frozen
class SpeechContinued:
    """The sound came back after a `SpeechPaused`."""

    start: float


@frozen
class SpeechEnded:
    start: float
    end: float


VADEvent: TypeAlias = SpeechStarted | SpeechPaused | SpeechContinued | SpeechEnded


@frozen
class Flush:
    """Close what is open now.

    In a reply's text it ends a segment. An STT gives its final transcript for the audio so far.
    A VAD ends any open speech and forgets its state.
    """


@frozen
class InputEnabled:
    """The session turned deaf, or hears again. No audio arrives in between."""

    enabled: bool
