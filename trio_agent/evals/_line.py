"""The eval caller's end of a call: typed lines, or speech through a telephone channel."""

import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import numpy as np
import soundfile
import soxr
import trio

from ..actors.core.channels import CallbackChannel, open_service_nursery
from ..actors.core.runtime import CallContext
from ..actors.messages import events as e
from ..actors.messages.agents import PRIVATE_TEXT
from ..actors.messages.audio import AudioFrame, Samples
from ..actors.messages.caller import Keypress, TypedText
from ..actors.messages.chat import ChatMessage
from ..actors.ports import TTS
from ..transports import PushTransport

_RATE = 8000
_FRAME = _RATE // 25
_BAND = (300, 3400)
_HISS = 30
_POLL = 0.1
_AFTER_SPEECH = 0.8
"""An agent that has been listening this long has finished: one speech follows another sooner."""
_READ_BACK = " (The agent reads back what you gave it, correctly.) "


class EvalLine(PushTransport):
    """With a `voice`, it sends audio all through the call. The caller reads the captions."""

    def __init__(self, voice: TTS | None) -> None:
        super().__init__()
        self._voice = voice
        self._unsent: Samples = np.zeros(0, np.int16)
        self._heard = ""
        self._is_agent_busy = True
        self._has_reacted = False
        self._busy_until = 0.0
        self.is_closed = False

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._call = call
        async with open_service_nursery() as nursery:
            if self._voice is not None:
                await self._voice.prepare(call.runtime)
                nursery.start_soon(self._send_audio)
            yield self

    async def _send_audio(self) -> None:
        hiss, due = np.random.default_rng(0), trio.current_time()
        while True:
            await trio.sleep_until(due := due + _FRAME / _RATE)
            samples = hiss.normal(0, _HISS, _FRAME)
            speech, self._unsent = self._unsent[:_FRAME], self._unsent[_FRAME:]
            samples[: len(speech)] += speech
            self.push(AudioFrame.from_floats(samples / 32768, _RATE))

    def show(self, event: e.Event) -> None:
        match event:
            case e.AgentTranscript():
                self._heard += event.text
            case e.ConversationItemAdded(ChatMessage(role="assistant") as message):
                self._heard += _READ_BACK if message.text == PRIVATE_TEXT else " "
            case e.AgentStateChanged():
                self._is_agent_busy, self._busy_until = event.new_state != "listening", event.t
                self._has_reacted |= self._is_agent_busy
            case e.Closed():
                self.is_closed = True

    async def transfer(self, destination: str) -> None:
        """Nobody is rung. The call closes as `transferred`."""

    async def listen(self, patience: float, most_words: float) -> str:
        """What the agent says next: all of it, or `most_words`, for a caller who cuts in."""
        # What the agent said over the caller's own words is no cue to speak again.
        began, most_words = self._call.now(), most_words + len(self._heard.split())
        while not self.is_closed and len(self._heard.split()) < most_words:
            quiet = self._call.now() - max(began, self._busy_until)
            if not self._is_agent_busy and quiet > (
                _AFTER_SPEECH if self._has_reacted else patience
            ):
                break
            await trio.sleep(_POLL)
        heard, self._heard = " ".join(self._heard.split()), ""
        return heard

    async def say(self, text: str) -> None:
        if self._voice is None:
            self.push(TypedText(text))
        else:
            self._unsent = await self._synthesize(self._voice, text)
            while len(self._unsent) and not self.is_closed:  # noqa: ASYNC110
                await trio.sleep(_POLL)
        self._has_reacted = False

    def press(self, keys: str) -> None:
        for key in keys:
            self.push(Keypress(key))
        self._has_reacted = False

    async def _synthesize(self, voice: TTS, text: str) -> Samples:
        frames: list[AudioFrame] = []

        async def keep(chunk: object) -> None:
            if isinstance(chunk, AudioFrame):
                frames.append(chunk)

        sender, sentences = trio.open_memory_channel[str](1)
        with sender:
            sender.send_nowait(text)
        async with voice.open(self._call) as opened:
            await opened.synthesize(sentences, CallbackChannel(keep), None)
        return through_a_phone_line(frames) if frames else self._unsent


def through_a_phone_line(frames: list[AudioFrame]) -> Samples:
    """8 kHz, the telephone's band, and G.711."""
    wide = np.concatenate([frame.to_floats() for frame in frames])
    narrow = soxr.resample(wide, frames[0].sample_rate, _RATE)
    hertz = np.fft.rfftfreq(len(narrow), 1 / _RATE)
    above = (hertz / _BAND[0]) ** 8
    in_band = np.sqrt(above / (1 + above)) * (hertz <= _BAND[1])
    file = io.BytesIO()
    filtered = np.fft.irfft(np.fft.rfft(narrow) * in_band, len(narrow)).clip(-1, 1)
    soundfile.write(file, filtered, _RATE, "ULAW", format="WAV")
    samples: Samples = soundfile.read(io.BytesIO(file.getvalue()), dtype="int16")[0]
    return samples
