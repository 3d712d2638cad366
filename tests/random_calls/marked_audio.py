"""Audio in which every stretch can be told from every other, whatever its volume.

The signs of the samples follow one long random sequence, and each word takes its own part of it.
"""

from contextlib import asynccontextmanager
from functools import cache

import numpy as np
import trio

from trio_agent import TTS, AudioFrame, ProviderError, SynthesisBegan, Transport, Word
from trio_agent.providers.scripted._base import after_stalls

RATE = 4000
WORD = RATE // 4
WINDOW = 48
MOST_WORDS = 700


def _windows(bits):
    packed = np.zeros(max(len(bits) - WINDOW + 1, 0), np.uint64)
    for shift in range(WINDOW):
        packed = packed << np.uint64(1) | bits[shift : shift + len(packed)]
    return packed


@cache
def _sequence():
    bits = np.random.default_rng(0).integers(0, 2, MOST_WORDS * WORD).astype(np.uint64)
    windows = _windows(bits)
    order = np.argsort(windows)
    return np.where(bits, 30000, -30000).astype(np.int16), windows[order], order


class MarkedTTS(TTS):
    def __init__(self, ttfb, error, fail_after, times, floats=False):
        self.floats = floats
        self.ttfb, self.error, self.fail_after, self.times = ttfb, error, fail_after, times
        self.words = []

    async def synthesize(self, text, chunks, language):
        words = [word async for sentence in text for word in sentence.split()]
        self.times -= 1
        error = self.error if self.times >= 0 else None
        await chunks.send(SynthesisBegan())
        await trio.sleep(self.ttfb)
        for index, word in enumerate(words[: self.fail_after] if error else words):
            first = len(self.words) * WORD
            self.words.append(word)
            await chunks.send(Word(word, index * WORD / RATE, (index + 1) * WORD / RATE))
            samples = _sequence()[0][first : first + WORD]
            await chunks.send(AudioFrame(samples / 32768 if self.floats else samples, RATE))
        if error == "stall":
            await trio.sleep_forever()
        if error:
            raise ProviderError("a drawn fault", retryable=error == "retryable")


class Ear(Transport):
    """Keeps the samples that reach the listener."""

    sample_rate, keeps_time, stall_timeout = RATE, True, 5.5

    def __init__(self, can_retract):
        self.lead = 0.6 if can_retract else 0.12
        self.can_retract = can_retract
        self.send, self._inputs = trio.open_memory_channel(200)
        self.frames = []

    @asynccontextmanager
    async def open(self, call):
        self.call = call
        yield self

    async def receive(self):
        return await self._inputs.receive()

    async def send_audio(self, stalls, until):
        """Only its timing matters: the scripted listeners know the words."""
        silence = np.zeros(1600, np.int16)
        for tenths in range(round(until * 10)):
            await trio.sleep_until(self.call.deadline(after_stalls((tenths + 1) / 10, stalls)))
            await self.send.send(AudioFrame(silence, 16000, tenths / 10))

    def play(self, frame):
        self.frames.append((round(frame.start * RATE), frame.samples))

    def retract(self, *, seamless):
        return self.hang_up(self.call.now()) / RATE if self.can_retract else 0.0

    def hang_up(self, time):
        now, unheard = round(time * RATE), 0
        for index in range(len(self.frames) - 1, -1, -1):
            start, samples = self.frames[index]
            keep = max(now - start, 0)
            if keep >= len(samples) > 0:
                break
            unheard += len(samples) - keep if keep < len(samples) else 0
            self.frames[index] = (start, samples[:keep])
        return unheard

    def decode(self):
        """When each known stretch began to play, and its place in the sequence."""
        if not self.frames:
            return np.zeros(0), np.zeros(0, int)
        samples = np.concatenate([samples for _, samples in self.frames])
        times = np.concatenate([start + np.arange(len(part)) for start, part in self.frames])
        windows = _windows((samples > 0).astype(np.uint64))[::4]
        _, known, places = _sequence()
        found = np.minimum(np.searchsorted(known, windows), len(known) - 1)
        matches = known[found] == windows
        return times[::4][: len(windows)][matches] / RATE, places[found[matches]]
