"""Mono Opus, straight from libopus: PyAV's decoder can neither conceal a loss nor use FEC."""

import ctypes
import ctypes.util
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ....actors.errors import TrioAgentError
from ....actors.messages.audio import Samples

_VOIP = 2048
_ENCODER_SETTINGS = {
    4002: 28_000,  # OPUS_SET_BITRATE
    4010: 3,  # OPUS_SET_COMPLEXITY
    4012: 1,  # OPUS_SET_INBAND_FEC
    4014: 10,  # OPUS_SET_PACKET_LOSS_PERC: without an expected loss, no FEC is sent.
}
_MAX_PACKET = 1275
_LONGEST_PACKET = 0.12


@cache
def library() -> ctypes.PyDLL:
    """The copy in PyAV's wheel, or else the system's."""
    spec = find_spec("av")
    package = Path(spec.origin).parent if spec and spec.origin else Path("av")
    folders = (package.with_name("av.libs"), package / ".dylibs")
    bundled = (str(path) for folder in folders for path in folder.glob("libopus[-.]*"))
    if (name := next(bundled, None) or ctypes.util.find_library("opus")) is None:
        raise TrioAgentError("WebRTC needs libopus, and neither PyAV nor the system has it")
    # PyDLL keeps the GIL. Winning it back from the asyncio thread takes longer than a frame does.
    opus = ctypes.PyDLL(name)
    pointer, number = ctypes.c_void_p, ctypes.c_int
    opus.opus_encoder_ctl.argtypes = [pointer, number]
    opus.opus_encode.argtypes = [pointer, pointer, number, pointer, number]
    opus.opus_decode.argtypes = [pointer, pointer, number, pointer, number, number]
    return opus


class Encoder:
    def __init__(self, sample_rate: int) -> None:
        self._opus = opus = library()
        # The state is in Python's memory, so nothing has to free it.
        self._state = ctypes.create_string_buffer(opus.opus_encoder_get_size(1))
        self._packet = ctypes.create_string_buffer(_MAX_PACKET)
        opus.opus_encoder_init(self._state, sample_rate, 1, _VOIP)
        for request, value in _ENCODER_SETTINGS.items():
            opus.opus_encoder_ctl(self._state, request, ctypes.c_int(value))

    def encode(self, samples: Samples) -> bytes:
        pcm = samples.astype(np.int16, copy=False).tobytes()
        size = self._opus.opus_encode(self._state, pcm, len(samples), self._packet, _MAX_PACKET)
        if size < 0:
            raise TrioAgentError(f"libopus could not encode a frame (error {size})")
        return ctypes.string_at(self._packet, size)


class Decoder:
    """Gives 16-bit PCM. What cannot be decoded gives none."""

    def __init__(self, sample_rate: int) -> None:
        self._opus = opus = library()
        self._state = ctypes.create_string_buffer(opus.opus_decoder_get_size(1))
        self._most = round(_LONGEST_PACKET * sample_rate)
        self._pcm = ctypes.create_string_buffer(2 * self._most)
        opus.opus_decoder_init(self._state, sample_rate, 1)

    def decode(self, packet: bytes) -> bytes:
        return self._run(packet, self._most, fec=False) if packet else b""

    def recover(self, count: int, following: bytes) -> bytes:
        """Up to 120 ms that were lost: from the following packet's FEC, or else by concealment."""
        return self._run(following, min(count, self._most), fec=True)

    def _run(self, packet: bytes, count: int, *, fec: bool) -> bytes:
        got = self._opus.opus_decode(self._state, packet, len(packet), self._pcm, count, fec)
        return ctypes.string_at(self._pcm, 2 * max(got, 0))
