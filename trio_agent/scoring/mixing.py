"""Puts a clip on a line: silence round it, a level, hiss, and the noise of a room."""

from contextlib import closing
from pathlib import Path

import numpy as np
import soxr
from attrs import frozen
from numpy.typing import NDArray

from ..actors.errors import ConfigError
from ..transports._audio_file import AudioFile

Floats = NDArray[np.float32]

_TAIL = 3.0
_HISS = 3e-4
"""No real line is digitally silent, and a VAD behaves differently on one that is."""
_LONGEST = 120


@frozen(eq=False)
class Sound:
    samples: Floats
    rate: int

    @property
    def duration(self) -> float:
        return len(self.samples) / self.rate


def read_sound(path: Path, *, may_cut: bool = False) -> Sound:
    with closing(AudioFile(path)) as file:
        channels = file.read(_LONGEST * file.rate)
        if not may_cut and len(file.read(1)):
            raise ConfigError(f"{path} is over {_LONGEST} s long. Cut it into single turns.")
        return Sound(channels.mean(axis=1), file.rate)


def mix(clip: Sound, lead: float, gain: float, noise: Sound | None, snr: float) -> Sound:
    """`noise` is looped under all of it, `snr` dB below the clip."""
    voice = clip.samples * gain
    line = np.pad(voice, (round(lead * clip.rate), round(_TAIL * clip.rate)))
    if noise is not None:
        looped = np.resize(soxr.resample(noise.samples, noise.rate, clip.rate), len(line))
        line += looped * (voice.std() * 10 ** (-snr / 20) / max(looped.std(), 1e-9))
    line /= max(1.0, np.abs(line).max())
    line += np.random.default_rng(0).normal(0, _HISS, len(line)).astype(np.float32)
    return Sound(line, clip.rate)
