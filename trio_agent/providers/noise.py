"""Noise suppression, as an actor to stand on `user_audio`. It needs the extra `audio`."""

import numpy as np
from trio.abc import ReceiveChannel, SendChannel

from ..actors.errors import ConfigError
from ..actors.messages.audio import LISTENING_RATE, AudioFrame

try:
    import pywebrtc_audio
except ImportError:
    # Raised here, so that a graph is refused when it is read, and no call turns deaf.
    raise ConfigError('noise suppression needs: pip install "trio-agent[audio]"') from None

__all__ = ["suppress_noise"]

_BLOCK = LISTENING_RATE // 100
_DELAY = 96
"""In samples: the overlap of the suppressor's windows."""


async def suppress_noise(
    inbox: ReceiveChannel[AudioFrame], outbox: SendChannel[AudioFrame], level: int = 1
) -> None:
    """Takes steady noise, such as a fan or a road, down by 6, 12, 18 or 21 dB for levels 0 to 3."""
    suppressor = pywebrtc_audio.NoiseSuppressor(LISTENING_RATE, level=level)
    rest = np.zeros(0, np.int16)
    async for frame in inbox:
        samples = np.concatenate([rest, frame.samples])
        whole, rest = np.split(samples, [len(samples) - len(samples) % _BLOCK])
        if len(whole):
            start = frame.end - (len(samples) + _DELAY) / LISTENING_RATE
            await outbox.send(AudioFrame(suppressor.process(whole), LISTENING_RATE, start))
