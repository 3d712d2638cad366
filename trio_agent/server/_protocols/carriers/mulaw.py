"""G.711 µ-law, by table. The standard library's codec was removed in Python 3.13."""

import numpy as np
from numpy.typing import NDArray

from ....actors.messages.audio import Samples

_BIAS = 132


def _decoding_table() -> Samples:
    code = 255 - np.arange(256)
    size = ((((code & 15) << 3) + _BIAS) << ((code >> 4) & 7)) - _BIAS
    return np.asarray(np.where(code & 128, -size, size), np.int16)


def _encoding_table() -> NDArray[np.uint8]:
    value = np.arange(65536).astype(np.int16).astype(np.int32)
    size = np.minimum(np.abs(value) + _BIAS, 32767)
    segment = np.frexp(size)[1] - 8
    code = np.where(value < 0, 128, 0) | segment << 4 | (size >> (segment + 3)) & 15
    return np.asarray(255 - code, np.uint8)


_DECODED, _ENCODED = _decoding_table(), _encoding_table()


def decode(data: bytes) -> Samples:
    return _DECODED.take(np.frombuffer(data, np.uint8))


def encode(samples: Samples) -> bytes:
    return _ENCODED.take(samples.view(np.uint16)).tobytes()
