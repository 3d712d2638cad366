"""The far end of a call through the stand-in: what it says, presses and hears."""

import itertools
import secrets
from collections import deque
from collections.abc import Callable

import numpy as np
import trio

from ...actors.audio.resample import Resampler
from ...actors.messages.audio import AudioFrame, Samples
from ._tones import RATE, decode, encode

FRAME = RATE // 50
_PATIENCE = 30.0
_PAUSE, _LONGEST_RECORDING = 15, 600 * 50
"""In frames."""


class Phone:
    """`Carrier.call` returns one, and a script in `Carrier.numbers` is given one."""

    def __init__(self, number: str, our_number: str, status: str) -> None:
        self.sid = f"CA{secrets.token_hex(16)}"
        self.number, self.our_number = number, our_number
        self.status = status
        """As Twilio spells it, such as `ringing`, `in-progress`, `completed` or `no-answer`."""
        self.keys = ""
        """The keys that the agent has pressed."""
        self.joined_with: Phone | None = None
        """The other party of a warm transfer."""
        self.transferred_to: str | None = None
        """Where a cold transfer sent this phone."""
        self._ended = trio.Event()
        self._mouth: Samples = np.zeros(0, np.int16)
        self._pressed = deque[str]()
        self._ear = deque[Samples](maxlen=_LONGEST_RECORDING)
        self._unread = 0
        """How many of the last frames in `_ear` came after the last `listen`."""

    def __repr__(self) -> str:
        return f"<Phone {self.number} {self.status}>"

    @property
    def audio(self) -> AudioFrame:
        """All that this phone has heard, with its silences."""
        return self._last(len(self._ear))

    @property
    def heard(self) -> str:
        """All that `ToneTTS` has said to this phone."""
        return decode(self.audio)

    async def say(self, speech: str | AudioFrame) -> None:
        """Say text for `ToneSTT`, or play a recording. Returns once it has been said."""
        frame = encode(speech) if isinstance(speech, str) else speech
        padded = AudioFrame(np.pad(frame.samples, (0, frame.sample_rate // 10)), frame.sample_rate)
        samples = Resampler(RATE).push(padded)[: round(frame.duration * RATE)]
        self._mouth = np.concatenate([self._mouth, samples])
        await self._until(lambda: not len(self._mouth))

    async def beep(self, pitch: float = 1000.0, duration: float = 0.4) -> None:
        time = np.arange(round(duration * RATE)) / RATE
        await self.say(AudioFrame.from_floats(0.3 * np.sin(2 * np.pi * pitch * time), RATE))

    def press(self, keys: str) -> None:
        self._pressed.extend(keys)

    async def listen(self, until: str = "") -> str:
        """Wait for the agent to say something that contains `until`, and to stop. Return it.

        This returns what there is if the call ends, and raises `trio.TooSlowError` after 30 s.
        """
        with trio.fail_after(_PATIENCE):
            while True:
                await self._until(self._is_quiet)
                text = decode(self._last(self._unread))
                if self._ended.is_set() or (text and until in text):
                    self._unread = 0
                    return text
                await self._until(lambda: not self._is_quiet())

    def hang_up(self) -> None:
        self._end("completed")

    async def wait_ended(self) -> None:
        await self._ended.wait()

    def _end(self, status: str) -> None:
        if not self._ended.is_set():
            self.status = status
            self._ended.set()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self._ended.is_set() or condition()):  # noqa: ASYNC110
            await trio.sleep(FRAME / RATE)

    def _is_quiet(self) -> bool:
        return not any(frame.any() for frame in itertools.islice(reversed(self._ear), _PAUSE))

    def _last(self, frames: int) -> AudioFrame:
        kept = list(self._ear)[-frames:] if frames else []
        return AudioFrame(np.concatenate([np.zeros(0, np.int16), *kept]), RATE)

    def _exchange(self, heard: Samples) -> Samples:
        """One frame each way."""
        self._ear.append(np.pad(heard, (0, FRAME - len(heard))))
        self._unread += 1
        said, self._mouth = self._mouth[:FRAME], self._mouth[FRAME:]
        return np.pad(said, (0, FRAME - len(said)))
