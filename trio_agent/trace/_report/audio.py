"""A call's recording, made small enough to live inside its page."""

import io
from pathlib import Path

import numpy as np
import soxr
from attrs import frozen

PEAKS_PER_SECOND = 50
_RATE = 16000
_BLOCK_SECONDS = 10
_TO_32_KBIT = 0.85


@frozen
class PageAudio:
    mp3: bytes
    """Both sides mixed. The bit rate is constant, so that browsers seek exactly."""
    peaks: bytes
    """Pairs of levels, the caller's and the agent's, from 0 to 255."""


def compress(path: Path) -> PageAudio | None:
    """None if there is no recording that can be read."""
    import soundfile

    mp3, peaks = io.BytesIO(), bytearray()
    constant = {"bitrate_mode": "CONSTANT", "compression_level": _TO_32_KBIT}
    try:
        with (
            soundfile.SoundFile(path) as call,
            soundfile.SoundFile(mp3, "w", _RATE, 1, format="MP3", **constant) as out,
        ):
            step = max(call.samplerate // PEAKS_PER_SECOND, 1)
            resampler = soxr.ResampleStream(call.samplerate, _RATE, 1)
            size = step * PEAKS_PER_SECOND * _BLOCK_SECONDS
            for block in call.blocks(size, dtype="float32", always_2d=True):
                caller, agent = block[:, 0], block[:, -1]
                out.write(np.clip(resampler.resample_chunk(caller + agent), -1, 1))
                levels = [
                    np.abs(s[: len(s) // step * step]).reshape(-1, step) for s in (caller, agent)
                ]
                loudest = np.column_stack([side.max(axis=1) for side in levels])
                peaks += (np.sqrt(loudest.clip(0, 1)) * 255).astype(np.uint8).tobytes()
    except (OSError, soundfile.SoundFileError):
        return None
    return PageAudio(mp3.getvalue(), bytes(peaks)) if peaks else None
