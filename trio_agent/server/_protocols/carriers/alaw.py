"""G.711 A-law, by table: what µ-law is to North America and Japan, this is to the rest."""

import numpy as np
from numpy.typing import NDArray

from ....actors.messages.audio import Samples

_INVERTED = 0x55


def _decoding_table() -> Samples:
    code = np.arange(256) ^ _INVERTED
    segment, step = (code >> 4) & 7, ((code & 15) << 4) + 8
    size = np.where(segment, (step + 256) << np.maximum(segment - 1, 0), step)
    return np.asarray(np.where(code & 128, size, -size), np.int16)


def _encoding_table() -> NDArray[np.uint8]:
    value = np.arange(65536).astype(np.int16).astype(np.int32)
    size = np.where(value < 0, ~value, value)
    segment = np.maximum(np.frexp(size)[1] - 8, 0)
    code = np.where(value < 0, 0, 128) | segment << 4 | (size >> (np.maximum(segment, 1) + 3)) & 15
    return np.asarray(code ^ _INVERTED, np.uint8)


_DECODED, _ENCODED = _decoding_table(), _encoding_table()


def decode(data: bytes) -> Samples:
    return _DECODED.take(np.frombuffer(data, np.uint8))


def encode(samples: Samples) -> bytes:
    return _ENCODED.take(samples.view(np.uint16)).tobytes()
