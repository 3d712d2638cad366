"""The microphone and the speakers of this machine."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import trio

from trio_agent.actors.core.clock import real_time, run_blocking
from trio_agent.actors.core.runtime import CallContext
from trio_agent.actors.messages.audio import AudioFrame, Samples
from trio_agent.actors.messages.caller import CallerInput, HangUp
from trio_agent.actors.ports import Transport

from ._duplex import DuplexBuffer
from ._echo import EchoCanceller
from ._sound_card import Device, choose_rate, import_extra, start_stream

_POLL = 0.001
"""Rounded up to the next tick."""
_SILENT_DEVICE_TIMEOUT = 5.0
_CLOSE_TIMEOUT = 2.0


class LocalAudio(Transport):
    """A device is its number or a part of its name, as `python -m sounddevice` lists them.

    A missing package or device raises `ConfigError` here, before any model is loaded. A device
    that disappears in a call ends it with the reason `audio_device_lost`.
    """

    hears_itself = True
    # Queued audio can be taken back exactly, so a long lead costs nothing and rides out stalls.
    lead = 0.3

    def __init__(
        self,
        *,
        input_device: Device = None,
        output_device: Device = None,
        echo_cancellation: bool = True,
    ) -> None:
        self._devices = (input_device, output_device)
        self.sample_rate = choose_rate(input_device, output_device)
        self._webrtc = import_extra("pywebrtc_audio") if echo_cancellation else None
        self._latency = 0.0

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self._ticker = call.runtime.ticker
        self._buffer = DuplexBuffer(self.sample_rate)
        self._glitches = 0
        self._canceller = EchoCanceller(self._webrtc, self.sample_rate) if self._webrtc else None
        with real_time():
            self._stream = await trio.to_thread.run_sync(
                start_stream, self._devices, self.sample_rate, self._buffer.exchange
            )
            try:
                self._latency = float(self._stream.latency[1])
                yield self
                # The card still holds the last word.
                await trio.sleep(self._latency)
            finally:
                with trio.move_on_after(_CLOSE_TIMEOUT, shield=True):
                    await run_blocking(self._stream.close)

    async def receive(self) -> CallerInput:
        deadline = trio.current_time() + _SILENT_DEVICE_TIMEOUT
        while True:
            await self._ticker.sleep_until(trio.current_time() + _POLL)
            if captured := self._buffer.take_captured():
                break
            if not self._stream.active or trio.current_time() > deadline:
                return HangUp("audio_device_lost")
        return AudioFrame(self._without_echo(*captured), self.sample_rate)

    def _without_echo(self, heard: Samples, played: Samples) -> Samples:
        if self._canceller is None:
            return heard
        if self._glitches != self._buffer.glitches:
            self._glitches = self._buffer.glitches
            self._canceller.relearn()
        return self._canceller.process(heard, played)

    def play(self, frame: AudioFrame) -> None:
        self._buffer.queue(frame.samples)

    def retract(self, *, seamless: bool) -> float:
        return self._buffer.retract() / self.sample_rate

    @property
    def latency(self) -> float:
        return self._latency
