"""The audio that `say(audio=...)` plays in place of the TTS's."""

import os
from collections.abc import AsyncIterable, AsyncIterator
from functools import partial
from typing import TypeAlias

import trio

from ..actors.core.clock import run_blocking
from ..actors.errors import ConfigError
from ..actors.messages.audio import AudioFrame

SayAudio: TypeAlias = str | os.PathLike[str] | AudioFrame | AsyncIterable[AudioFrame]

_BLOCK_SECONDS = 10


def as_recording(audio: SayAudio) -> AsyncIterable[AudioFrame]:
    if isinstance(audio, AudioFrame):
        return _in_blocks(audio)
    if isinstance(audio, str | os.PathLike):
        if not os.path.isfile(audio):
            raise ConfigError(f"say(): there is no audio file {os.fspath(audio)}")
        return _read_file(os.fspath(audio))
    if not isinstance(audio, AsyncIterable):
        raise ConfigError(
            "say(): audio must be a path, an AudioFrame or an async iterable of them, "
            f"not {type(audio).__name__}"
        )
    return audio


async def _in_blocks(frame: AudioFrame) -> AsyncIterator[AudioFrame]:
    """Converting a long recording at once would hold up every call."""
    from ..actors.audio.samples import playable

    frame = playable(frame)
    step = _BLOCK_SECONDS * frame.sample_rate
    for start in range(0, len(frame.samples), step):
        await trio.lowlevel.checkpoint()
        yield AudioFrame(frame.samples[start : start + step], frame.sample_rate)


async def _read_file(path: str) -> AsyncIterator[AudioFrame]:
    start = 0
    while len((block := await run_blocking(partial(_read_block, path, start))).samples):
        start += len(block.samples)
        yield block


def _read_block(path: str, start: int) -> AudioFrame:
    """The file is opened for each block, so that a cut never closes it under a reading thread."""
    import soundfile

    try:
        with soundfile.SoundFile(path) as file:
            file.seek(start)
            samples = file.read(_BLOCK_SECONDS * file.samplerate, "float32", always_2d=True)
            return AudioFrame.from_floats(samples.mean(axis=1), file.samplerate)
    except (OSError, RuntimeError) as error:
        raise ConfigError(f"{path} cannot be read as audio: {error}") from None
