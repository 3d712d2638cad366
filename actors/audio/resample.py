"""Rate conversion for a stream of frames."""

from typing import Any

import numpy as np

from ..errors import ConfigError
from ..messages.audio import AudioFrame, Samples


class Resampler:
    """Converts one stream. Audio that already has the wanted rate passes without a copy."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._source_rate: int | None = None
        self._stream: Any = None

    def push(self, frame: AudioFrame) -> Samples:
        if frame.sample_rate != self._source_rate:
            self._begin(frame.sample_rate)
        if self._stream is None:
            return frame.samples
        return self._convert(frame.to_floats(), last=False)

    def flush(self) -> Samples:
        """The few milliseconds that the filter still holds. The stream ends here."""
        if self._stream is None:
            return np.zeros(0, np.int16)
        return self._convert(np.zeros(0, np.float32), last=True)

    def _convert(self, samples: Any, *, last: bool) -> Samples:
        # As floats, because soxr adds random dither to integers, even to silence.
        converted = self._stream.resample_chunk(samples, last=last)
        return AudioFrame.from_floats(converted, self._rate).samples

    def _begin(self, source_rate: int) -> None:
        if self._source_rate is not None:
            raise ConfigError(
                f"the sample rate changed in mid-stream, from {self._source_rate} "
                f"to {source_rate} Hz"
            )
        self._source_rate = source_rate
        if source_rate != self._rate:
            import soxr

            # The higher qualities hold back tens of milliseconds, which turn taking would feel.
            self._stream = soxr.ResampleStream(source_rate, self._rate, 1, "float32", "LQ")
