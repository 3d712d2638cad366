"""A stereo WAV file that can be opened at any moment while it grows."""

import struct

import numpy as np

from trio_agent.actors.messages.audio import Samples

from .files import GuardedFile

RATE = 24000
_HEADER = struct.Struct("<4sI4s4sIHHIIHH4sI")
_LARGEST_FILE = 2**32 - 1


class StereoWavFile(GuardedFile):
    def write(self, left: Samples, right: Samples) -> None:
        block = np.column_stack((left, right)).astype("<i2").tobytes()
        if self.size + len(block) > _LARGEST_FILE:
            self.give_up("a WAV file holds at most 4 GiB")
        if not self.size:
            self.append(_header(0))
        # The audio goes first, so the header never promises more than there is.
        self.append(block)
        if self.fault is None:
            self.overwrite_start(_header(self.size - _HEADER.size))


def _header(data_size: int) -> bytes:
    riff = (b"RIFF", _HEADER.size - 8 + data_size, b"WAVE")
    pcm_stereo_16_bit = (b"fmt ", 16, 1, 2, RATE, RATE * 4, 4, 16)
    return _HEADER.pack(*riff, *pcm_stereo_16_bit, b"data", data_size)
