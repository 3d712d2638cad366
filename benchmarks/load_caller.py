"""Callers for the load script. They use asyncio and `websockets`, and none of the server's code."""

import asyncio
import json
import random
import re
import time
from dataclasses import dataclass, field

import numpy as np
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.protocol import State

RATE = 16000
FRAME = 0.02
FRAMES_SPOKEN, FRAMES_IN_A_TURN = 50, 250
JITTER_BUFFER = 0.04
MALFORMED = (
    "{",
    "[]",
    '{"type": "text", "text": 7}',
    '{"type": "position", "sample": 1e999}',
    '{"type": "position", "sample": -5}',
    '{"type": "dtmf", "digit": "xx"}',
    '{"type": ["text"]}',
    "[" * 5000,
    b"",
    b"\0",
    bytes(300_000),
)


@dataclass
class Caller:
    """Speaks for one second in every five, and checks all that comes back."""

    tag: int
    outcome: str = "failed"
    """Or refused, dropped or completed."""
    call_id: str | None = None
    foreign: int = 0
    """Messages that held another caller's words or sound."""
    lateness: list[float] = field(default_factory=list)
    """For each audio message: how long a player would have waited for it."""
    reply_delays: list[float] = field(default_factory=list)
    answered_in: float = 0.0
    _spoke_at: float | None = None
    _plays_until: float | None = None

    async def call(self, port: int, behave, *args) -> None:
        began = time.monotonic()
        url = f"ws://127.0.0.1:{port}/ws?sample_rate={RATE}"
        try:
            socket = await connect(url, compression=None, ping_interval=None, proxy=None)
        except InvalidStatus as refusal:
            self.outcome = "refused" if refusal.response.status_code == 503 else "failed"
            return
        except (OSError, WebSocketException):
            return
        finally:
            self.answered_in = time.monotonic() - began
        listening = asyncio.create_task(self._listen(socket))
        try:
            await behave(self, socket, *args)
            self.outcome = "dropped" if listening.done() else "completed"
        except ConnectionClosed:
            self.outcome = "dropped"
        await socket.close()
        await listening

    async def converse(self, socket, stop: asyncio.Event, phase: float) -> None:
        """Start `phase` of the way through a turn's quiet part, and go on until `stop`."""
        sound = np.tile(np.repeat(np.array([self.tag, -self.tag], "<i2"), 40), 4).tobytes()
        count = FRAMES_IN_A_TURN - 10 - round(phase * (FRAMES_IN_A_TURN - FRAMES_SPOKEN - 10))
        due = time.monotonic()
        while not stop.is_set():
            step = count % FRAMES_IN_A_TURN
            await socket.send(sound if step < FRAMES_SPOKEN else bytes(len(sound)))
            if step == FRAMES_SPOKEN - 1:
                self._spoke_at = due
            count, due = count + 1, due + FRAME
            await asyncio.sleep(due - time.monotonic())

    async def misbehave(self, socket, rng: random.Random) -> None:
        """Ask for a reply, send some nonsense, and leave at any moment in any manner."""
        await socket.send(json.dumps({"type": "text", "text": f"I am tag{self.tag}."}))
        if rng.random() < 0.5:  # However busy the machine is, half leave during the reply.
            while not self.lateness and socket.close_code is None:  # noqa: ASYNC110
                await asyncio.sleep(FRAME)
        for _ in range(rng.randrange(12)):
            await socket.send(rng.choice(MALFORMED) if rng.random() < 0.15 else bytes(640))
            await asyncio.sleep(rng.random() * 2 * FRAME)
        manner = rng.choice(["close", "say so", "vanish", "garbage"])
        if manner == "say so":
            await socket.send('{"type": "hang_up"}')
        elif manner == "vanish":
            socket.transport.abort()
        elif manner == "garbage" and socket.state is State.OPEN:
            socket.transport.write(b"\xff" * 16)

    async def _listen(self, socket) -> None:
        try:
            async for message in socket:
                (self._hear if isinstance(message, bytes) else self._read)(message)
        except ConnectionClosed:
            pass

    def _read(self, message: str) -> None:
        self.foreign += any(int(tag) != self.tag for tag in re.findall(r"tag(\d+)", message))
        event = json.loads(message)
        if event["type"] == "call_started":
            self.call_id = event["call_id"]
        elif event["type"] in ("playback_finished", "playback_paused"):
            self._plays_until = None

    def _hear(self, message: bytes) -> None:
        now, samples = time.monotonic(), np.frombuffer(message, "<i2")
        least, most = np.abs(samples).min(), np.abs(samples).max()
        # Only a fade has more than one level.
        self.foreign += bool(most > self.tag or (least == most != self.tag and len(samples) > 1))
        if self._plays_until is None:
            self._plays_until = now + JITTER_BUFFER
            if self._spoke_at is not None:
                self.reply_delays.append(now - self._spoke_at)
        self.lateness.append(max(0.0, now - self._plays_until))
        self._plays_until = max(self._plays_until, now) + len(samples) / RATE
