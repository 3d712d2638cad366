"""The caller's audio out of the SDK, and the agent's into it."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable

import numpy as np
from livekit import rtc

from ....actors.messages.audio import LISTENING_RATE, AudioFrame
from .._messages import OUTPUT_RATE
from .._playback import MAX_QUEUED

_FRAME_MS = 40
"""What a VAD reads at a time. Each frame crosses two threads, so shorter ones only cost more."""
_MAX_BACKLOG = 10_000 // _FRAME_MS
_SILENCE = AudioFrame(np.zeros(LISTENING_RATE * _FRAME_MS // 1000, np.int16), LISTENING_RATE)

_last_frame_at = -math.inf
"""When any call in the process last got a frame."""


def has_ever_heard() -> bool:
    return _last_frame_at > -math.inf


async def _fall_in_step() -> None:
    """Wait, for less than a frame, so that a new stream's frames come with the other calls'.

    One clock in the SDK drives every stream. Frames that come together share their wake-ups and
    one run of the VAD, which cost more than the audio does, and none is delayed for it.
    """
    period, since = _FRAME_MS / 1000, time.monotonic() - _last_frame_at
    if since < 2 * period:
        await asyncio.sleep(-since % period)


async def listen(track: rtc.Track | None, report: Callable[[AudioFrame], None]) -> None:
    """Report a track's audio. With no track the caller is silent, and their turn can end."""
    global _last_frame_at
    if track is not None:
        await _fall_in_step()
        stream = rtc.AudioStream(
            track, capacity=_MAX_BACKLOG, sample_rate=LISTENING_RATE, frame_size_ms=_FRAME_MS
        )
        try:
            async for event in stream:
                _last_frame_at = time.monotonic()
                report(AudioFrame(np.frombuffer(event.frame.data, np.int16), LISTENING_RATE))
        finally:
            await stream.aclose()
    loop = asyncio.get_running_loop()
    due = loop.time()
    while True:
        due += _SILENCE.duration
        await asyncio.sleep(due - loop.time())
        report(_SILENCE)


class Speaker:
    """The SDK takes one write at a time, and a clearing must not overtake one."""

    def __init__(self) -> None:
        self._source = rtc.AudioSource(OUTPUT_RATE, 1, queue_size_ms=MAX_QUEUED * 1000)
        self.track = rtc.LocalAudioTrack.create_audio_track("agent", self._source)
        self._writes = deque[bytes | None](maxlen=1024)
        self._has_writes = asyncio.Event()

    def write(self, pcm: bytes | None) -> None:
        """None drops all that has not been sent."""
        if pcm is None:
            self._writes.clear()
        self._writes.append(pcm)
        self._has_writes.set()

    async def run(self) -> None:
        try:
            while await self._has_writes.wait():
                self._has_writes.clear()
                while self._writes:
                    if (pcm := self._writes.popleft()) is None:
                        self._source.clear_queue()
                    elif pcm:
                        frame = rtc.AudioFrame(pcm, OUTPUT_RATE, 1, len(pcm) // 2)
                        await self._source.capture_frame(frame)
        finally:
            await self._source.aclose()
