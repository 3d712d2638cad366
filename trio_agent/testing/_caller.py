"""The simulated caller: sends what a scenario scripts, and keeps what they would hear."""

import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Self

import numpy as np
import trio
from attrs import evolve

from ..actors.core.runtime import CallContext
from ..actors.messages.audio import LISTENING_RATE, AudioFrame
from ..actors.messages.caller import CallerInput
from ..actors.ports import Transport
from ..providers.scripted import Utterance
from ..providers.scripted._base import after_stalls
from ._tables import CallSettings

_FRAME = LISTENING_RATE // 50
_PITCH = 330


class Caller(Transport):
    keeps_time = True
    stall_timeout = 5.5
    call: CallContext

    def __init__(self, settings: CallSettings) -> None:
        self.lead, self.hears_itself = settings.lead, settings.hears_itself
        self.played: list[AudioFrame] = []
        self.transfers: list[str] = []
        self._settings = settings
        self.inputs, self._inputs = trio.open_memory_channel[CallerInput](0)

    @asynccontextmanager
    async def open(self, call: CallContext) -> AsyncIterator[Self]:
        self.call = call
        yield self

    async def receive(self) -> CallerInput:
        return await self._inputs.receive()

    def play(self, frame: AudioFrame) -> None:
        self.played.append(frame)

    def retract(self, *, seamless: bool) -> float:
        now, unheard = self.call.now(), 0.0
        while self._settings.retracts and self.played and self.played[-1].end > now:
            frame = self.played.pop()
            kept = max(0, round((now - frame.start) * frame.sample_rate))
            unheard += (len(frame.samples) - kept) / frame.sample_rate
            if kept:
                self.played.append(evolve(frame, samples=frame.samples[:kept]))
                break
        return unheard

    @property
    def latency(self) -> float:
        return self._settings.latency

    async def transfer(self, destination: str) -> None:
        self.transfers.append(destination)

    async def sleep_until(self, time: float) -> None:
        await trio.sleep_until(self.call.deadline(time))

    async def send_audio(self, *utterances: Utterance) -> None:
        coming, sounding = deque(sorted(utterances, key=lambda each: each.start)), list[Utterance]()
        for first in itertools.count(0, _FRAME):
            times = np.arange(first, first + _FRAME) / LISTENING_RATE
            loud = np.zeros(_FRAME, bool)
            while coming and coming[0].start <= times[-1]:
                sounding.append(coming.popleft())
            for each in (sounding := [each for each in sounding if each.end >= times[0]]):
                loud |= (each.start <= times) & (times < each.end)
            tone = 0.25 * np.sin(2 * np.pi * _PITCH * times) * loud
            frame = AudioFrame.from_floats(tone, LISTENING_RATE, first / LISTENING_RATE)
            await self.sleep_until(after_stalls(frame.end, self._settings.stalls))
            await self.inputs.send(frame)
