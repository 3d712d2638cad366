"""A recording as the caller."""

import os
from collections import deque
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import trio
from numpy.typing import NDArray

from trio_agent.actors.core.clock import real_time
from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame, Samples
from trio_agent.actors.messages.caller import CallerInput, EndOfInput
from trio_agent.actors.ports import Transport

from ._mixdown import Mixdown, plan_mixdown

if TYPE_CHECKING:
    from ._audio_file import AudioFile

_FRAMES_PER_SECOND = 50
_BLOCK_SECONDS = 2
_LINGER = 0.5
# The last few cannot be decoded. They are listed so that they get an error, not silence.
_SUFFIXES = (
    *(".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", ".w64", ".rf64"),
    *(".m4a", ".aac", ".webm", ".wma", ".amr"),
)


def find_recordings(path: str | os.PathLike[str]) -> list[Path]:
    """The file itself, or the audio files directly in a folder, by name. None is opened."""
    path = Path(path)
    try:
        found = sorted(filter(_looks_like_audio, path.iterdir()))
    except OSError as error:
        if os.path.isfile(path):
            return [path]
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    if not found:
        raise ConfigError(f"{path} holds no recordings: no .wav, .flac, .ogg or .mp3 file.")
    return found


def _looks_like_audio(path: Path) -> bool:
    # macOS leaves a "._" file of attributes beside each file that it copies.
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith("._") and not path.is_dir()


class Recording(Transport):
    """Plays a file to the agent in real time, then stays silent until the agent is done.

    The whole file is decoded once here, so that a bad one raises `ConfigError` before any call.
    That blocks: while other calls run, make a long recording with `trio.to_thread.run_sync`.
    """

    keeps_time = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._mixdown = _survey(self.path)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._call = call
        self._held: Samples = np.zeros(0, np.int16)
        self._sent = 0
        self._ended = False
        self._playing: deque[tuple[float, float]] = deque()
        with closing(_open_file(self.path)) as self._file:
            await self._refill()
            yield self

    async def receive(self) -> CallerInput:
        rate, call = self._file.rate, self._call
        if not len(self._held):
            if self._ended:
                self._held = np.zeros(rate, np.int16)
            elif not await self._refill():
                self._ended = True
                return EndOfInput(_LINGER)
        # A frame is complete once its last sample has been spoken. A late reader gets all of them.
        following = -(-(self._sent + 1) * _FRAMES_PER_SECOND // rate)
        await call.runtime.ticker.sleep_until(call.deadline(following / _FRAMES_PER_SECOND))
        complete = max(following, int(call.now() * _FRAMES_PER_SECOND))
        count = complete * rate // _FRAMES_PER_SECOND - self._sent
        frame = AudioFrame(self._held[:count], rate, self._sent / rate)
        self._held = self._held[count:]
        self._sent += len(frame.samples)
        return frame

    def play(self, frame: AudioFrame) -> None:
        now = self._call.now()
        while self._playing and self._playing[0][1] <= now:
            self._playing.popleft()
        self._playing.append((frame.start, frame.end))

    def retract(self, *, seamless: bool) -> float:
        now = self._call.now()
        unheard = sum(max(0.0, end - max(start, now)) for start, end in self._playing)
        self._playing.clear()
        return unheard

    async def _refill(self) -> bool:
        with real_time():
            self._held = await trio.to_thread.run_sync(self._read_block)
        return bool(len(self._held))

    def _read_block(self) -> Samples:
        block = self._file.read(_BLOCK_SECONDS * self._file.rate)
        return AudioFrame.from_floats(self._mixdown.apply(block), self._file.rate).samples


def _open_file(path: Path) -> "AudioFile":
    # Imported late, because it loads libsndfile.
    from ._audio_file import AudioFile

    return AudioFile(path)


def _survey(path: Path) -> Mixdown:
    def blocks() -> Iterator[NDArray[np.float32]]:
        while len(block := file.read(_BLOCK_SECONDS * file.rate)):
            yield block

    with closing(_open_file(path)) as file:
        return plan_mixdown(blocks(), file.rate, file.channels)
