"""Decodes a recording block by block, and names the file in every error."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from trio_agent.actors.errors import ConfigError

from . import _containers as containers

_MOST_GIGABYTES = 2
_MOST_HOURS = 6
_MOST_CHANNELS = 16
_RATES = range(4000, 384001)
_UNKNOWN_LENGTH = 2**62
_LARGEST_SAMPLE = 2.0**31
_CUT_OFF = "is cut off or damaged: its audio ends early. Copy or save it again"


class _Decoder(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after each read, which garbles MP3 and fails on streamed FLAC.
        return False


class _Source(FileIO):
    """Shows the decoder a WAV length of zero as "unknown", so that it reads to the end."""

    unset_length_at: int | None = None

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        if (field := self.unset_length_at) is not None:
            for position in range(max(field, start), min(field + 4, start + count)):
                memoryview(buffer)[position - start] = 0xFF
        return count


class AudioFile:
    """Every method blocks. A fault raises `ConfigError`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._frames_read = 0
        with self._explained("is not audio, or is damaged. Use WAV, FLAC, OGG or MP3"):
            self._source = self._open_source()
            try:
                self._open_decoder()
            except BaseException:
                self._source.close()
                raise
        self.rate: int = self._decoder.samplerate
        self.channels: int = self._decoder.channels

    def read(self, frames: int) -> NDArray[np.float32]:
        """Up to `frames` rows, with a column for each channel. There are none at the end."""
        with self._explained(_CUT_OFF):
            block: NDArray[np.float32] = self._decoder.read(frames, "float32", always_2d=True)
        self._frames_read += len(block)
        if self._frames_read > _MOST_HOURS * 3600 * self.rate:
            raise self._error(f"is longer than the limit of {_MOST_HOURS} hours. Split it")
        if not len(block):
            self._check_end()
        block[~(np.abs(block) <= _LARGEST_SAMPLE)] = 0
        return block

    def close(self) -> None:
        self._decoder.close()
        self._source.close()

    def _open_source(self) -> _Source:
        status = self._path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise self._error("is not a regular file")
        if not status.st_size:
            raise self._error("is empty")
        if status.st_size > _MOST_GIGABYTES * 10**9:
            raise self._error(f"is larger than the limit of {_MOST_GIGABYTES} GB. Split it")
        # Opened by number, so that the decoder goes by the content and never by the name.
        return _Source(os.open(self._path, os.O_RDONLY | getattr(os, "O_BINARY", 0)))

    def _open_decoder(self) -> None:
        source = self._source
        if containers.is_cut_off(source):
            raise self._error(_CUT_OFF)
        source.unset_length_at = containers.find_unset_wav_length(source)
        states_length = containers.mp3_states_length(source)
        source.seek(0)
        self._decoder = _Decoder(source)
        self._length_is_guessed = self._decoder.format == "MP3" and not states_length
        if problem := _header_problem(self._decoder):
            self._decoder.close()
            raise self._error(problem)

    def _check_end(self) -> None:
        promised = self._decoder.frames
        if not self._frames_read:
            raise self._error("holds no audio")
        if self._length_is_guessed:
            size = os.fstat(self._source.fileno()).st_size
            if size - self._source.tell() > max(2048, size // 100):
                raise self._error("is an MP3 that does not state its length. Save it as WAV")
        elif self._frames_read + self.rate // 10 < promised < _UNKNOWN_LENGTH:
            raise self._error(_CUT_OFF)

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self._path} {problem}.")

    @contextmanager
    def _explained(self, decoding_problem: str) -> Iterator[None]:
        try:
            yield
        except soundfile.SoundFileError:
            raise self._error(decoding_problem) from None
        except OSError as error:
            raise self._error(f"cannot be read: {error.strerror}") from None


def _header_problem(decoder: _Decoder) -> str | None:
    if containers.log_shows_cut(decoder.extra_info):
        return _CUT_OFF
    if not decoder.frames:
        return "holds no audio"
    if decoder.samplerate not in _RATES:
        return f"has a rate of {decoder.samplerate} Hz, outside {_RATES[0]} to {_RATES[-1]} Hz"
    if decoder.channels > _MOST_CHANNELS:
        return f"has {decoder.channels} channels, and the limit is {_MOST_CHANNELS}"
    return None
