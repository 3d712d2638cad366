"""The calls that every framework gets. It is imported in all three environments.

A caller follows a fixed timetable, counted in 20 ms frames, so no framework can slow its own load.
"""

import argparse
import itertools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

OFFLINE = {"ORT_DISABLE_TELEMETRY": "1"}
# Each side imports this before its framework, so a side that is run by hand is quiet too.
os.environ.update(OFFLINE)

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools" / "bench"
VOICE = TOOLS / "caller.pcm"

RATE_IN, RATE_OUT = 16000, 24000
FRAME = 0.02
FRAME_SAMPLES = 320
TALK = 100
TURN_LENGTHS = (300, 300, 200)
"""From one utterance's start to the next one's. The short turn's answer is barged in on."""
PHASES = 4
"""Calls' frames arrive at this many different points of the 20 ms."""
START_FRAMES = 6
"""Calls begin over this many frames, so that their buffers do not all fill at the same moment."""
WARM_UP = 5.5
"""After this many seconds the load is as if the calls had always been going."""

SILENCE = 0.5
MIN_SPEECH = 0.05
MIN_INTERRUPTION = 0.2
"""Pipecat's default. The others are set to it, so that none saves work by stopping later."""
LOUD = 0.01
TRANSCRIPT_AFTER = 10
ANSWER_SECONDS = 3.0
LEAD, REFILL = 0.12, 0.072
"""Output runs up to LEAD seconds ahead of the listener, and is topped up when REFILL is left."""

INSTRUCTIONS = "You take restaurant bookings."
QUESTION = "I would like to book a table for two tonight."
TOKENS = ("Of", " course", " we", " have", " a", " table", " free", " at", " eight.")

_TIMES = np.arange(round(ANSWER_SECONDS * RATE_OUT)) / RATE_OUT
_ANSWER = (8000 * np.sin(2 * np.pi * 220 * _TIMES)).astype("<i2").tobytes()
_ANSWER_CHUNK = 2 * RATE_OUT // 5
_NOISE_LEVEL = 33
"""60 dB under full scale."""


def answer_chunks() -> Iterator[bytes]:
    """The TTS's audio, in new buffers of 200 ms, as they would come from a socket."""
    for start in range(0, len(_ANSWER), _ANSWER_CHUNK):
        yield _ANSWER[start : start + _ANSWER_CHUNK]


class EnergyGate:
    """The peers' energy VAD: the same sum as in `EnergyVAD`, on the same 40 ms windows."""

    WINDOW = 0.04

    def __init__(self) -> None:
        self.speaking = False
        self.voiced = self.quiet = 0.0
        """How long the latest run of loud windows, or of quiet ones, has lasted."""
        self._pcm = b""

    def push(self, pcm: bytes | memoryview) -> bool:
        """True if a window was complete, and has been judged."""
        self._pcm += pcm
        if len(self._pcm) < 2 * self.WINDOW * RATE_IN:
            return False
        samples, self._pcm = np.frombuffer(self._pcm, "<i2").astype(np.float32), b""
        if float(samples.dot(samples)) > (LOUD * 32768) ** 2 * len(samples):
            self.voiced, self.quiet = self.voiced + self.WINDOW, 0.0
        else:
            self.voiced, self.quiet = 0.0, self.quiet + self.WINDOW
        self.speaking = self.quiet < SILENCE if self.speaking else self.voiced >= MIN_SPEECH
        return True


@dataclass(frozen=True)
class Turn:
    start: int
    length: int

    @property
    def end(self) -> int:
        return self.start + TALK

    @property
    def is_barged(self) -> bool:
        return self.length < max(TURN_LENGTHS)


def timetable(index: int, calls: int, frames: int) -> list[Turn]:
    """Calls are spread evenly over the cycle. Each is quiet until its next utterance is due."""
    start, turns = 10 - index * sum(TURN_LENGTHS) // calls, []
    lengths = itertools.cycle(TURN_LENGTHS)
    while start < frames:
        length = next(lengths)
        if start >= 10:
            turns.append(Turn(start, length))
        start += length
    return turns


class Sounds:
    """What a caller's microphone gives."""

    def __init__(self, voice: Path, noise: bool) -> None:
        speech = np.frombuffer(voice.read_bytes(), "<i2")
        if len(speech) != TALK * FRAME_SAMPLES:
            raise SystemExit(f"{voice} must hold 2 s of 16-bit mono audio at 16 kHz")
        hiss = np.random.default_rng(0).normal(0, _NOISE_LEVEL * noise, len(speech))
        self._speech, self._quiet = speech.tobytes(), hiss.astype("<i2").tobytes()

    def frame(self, step: int) -> bytes:
        """The frame that is `step` frames after the start of an utterance."""
        source = self._speech if 0 <= step < TALK else self._quiet
        start = step % TALK * 2 * FRAME_SAMPLES
        return source[start : start + 2 * FRAME_SAMPLES]


def positive(kind: type):
    def number(text: str):
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number


def trial_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--calls", type=positive(int), default=1)
    add("--vad", choices=["energy", "silero"], default="energy")
    add("--seconds", type=positive(float), default=8.0, help="measured, after the warm-up")
    add("--noise", action="store_true", help="hiss between utterances, not digital silence")
    add("--voice", type=Path, default=VOICE, help="2 s of raw 16 kHz speech")
    add("--core", type=int, help="pin the process to this core")
    add("--websockets", action="store_true", help="through the framework's server, on loopback")
    add("--callers-core", type=int, help="pin the callers of --websockets to this core")
    add("--keep-going", action="store_true", help="do not stop once the size has failed")
    return parser
