"""One trial of calls in LiveKit rooms, on our worker or LiveKit's own. It prints a line of JSON.

The callers, on LiveKit's SDK, and the tests' stand-in server run in this process. Each speaks
for 2 s, with hiss between, and barges in on every other answer. Times are taken at the callers.
`--framework socket` holds the same calls over our WebSocket, for comparison.
"""

import argparse
import asyncio
import contextlib
import json
import logging
import math
import os
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import numpy as np
import workload as w

sys.path.append(str(w.ROOT / "tests" / "livekit"))

from frameworks import _PASSED_ON, _QUIET, LIVEKIT
from livekit_caller import Caller
from livekit_server import KEY, SECRET, StandIn, room_token
from meter import DEADLINE, pin

HERE = Path(__file__).parent
AGENTS = {
    "ours": (sys.executable, "room_ours.py"),
    "livekit": (LIVEKIT.python, "room_livekit.py"),
    "socket": (sys.executable, "room_ours.py"),
}
TURNS = (4.2, 6.5)
"""From one utterance's start to the next. The first one's answer is still playing then."""
SPEECH = w.TALK * w.FRAME


class SocketCaller:
    """A `/ws` client whose player has no delay, and obeys `drop_audio` at once."""

    def __init__(self) -> None:
        self.sounds: list[float] = []
        self._until = 0.0

    async def join(self, port: int) -> None:
        self._session = aiohttp.ClientSession()
        self._socket = await self._session.ws_connect(f"ws://127.0.0.1:{port}/ws?drop_audio=1")
        self._tasks = [asyncio.create_task(self._listen())]

    async def say(self, samples: np.ndarray) -> float:
        self._tasks.append(asyncio.create_task(self._send(samples, began := time.monotonic())))
        return began

    async def leave(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self._session.close()

    async def _send(self, samples: np.ndarray, began: float) -> None:
        for number, frame in enumerate(samples.reshape(-1, w.FRAME_SAMPLES), 1):
            await asyncio.sleep(began + number * w.FRAME - time.monotonic())
            await self._socket.send_bytes(frame.tobytes())

    async def _listen(self) -> None:
        async for message in self._socket:
            now = time.monotonic()
            if isinstance(message.data, bytes):
                start = max(self._until, now)
                self._until = start + len(message.data) / 2 / w.RATE_IN
                self.sounds += [*np.arange(start + w.FRAME, self._until, w.FRAME), self._until]
            elif json.loads(message.data)["type"] == "drop_audio":
                self._until, self.sounds = now, [*(t for t in self.sounds if t < now), now]


def usage(group: int) -> tuple[float, float]:
    """CPU seconds and megabytes of a process group. Shared pages are split among their users."""
    seconds = megabytes = 0.0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(process.name)) == group:
                stat = (process / "stat").read_text().rpartition(")")[2].split()
                seconds += (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")
                memory = (process / "smaps_rollup").read_text().split()
                megabytes += int(memory[memory.index("Pss:") + 1]) / 1000
    return seconds, megabytes


async def converse(caller, delay: float, cycles: int) -> list[float]:
    """Return when each utterance began."""
    sounds, starts = w.Sounds(w.VOICE, noise=True), []
    await asyncio.sleep(delay)
    for length in TURNS * cycles:
        # A little short, so that the next utterance finds the caller's queue empty.
        pcm = b"".join(map(sounds.frame, range(round(length / w.FRAME) - 2)))
        starts.append(await caller.say(np.frombuffer(pcm, np.int16)))
        await asyncio.sleep(length)
    return starts


def delays(sounds: list[float], starts: list[float]) -> tuple[list[float], list[float]]:
    """From each last word to the answer, and from each barge-in to silence."""
    replies, stops = [], []
    for number, start in enumerate(starts):
        end, next_start = start + SPEECH, start + TURNS[number % 2]
        if first := next((t for t in sounds if end < t < next_start), None):
            replies.append(first - end)
        if number % 2 and (during := [t for t in sounds if start < t < end]):
            stops.append(during[-1] - start)
    return replies, stops


@contextlib.asynccontextmanager
async def running(agent: str, url: str, core: int):
    python, script = AGENTS[agent]
    env = {key: value for key, value in os.environ.items() if key.startswith(_PASSED_ON)} | _QUIET
    env |= {"LIVEKIT_URL": url, "LIVEKIT_API_KEY": KEY, "LIVEKIT_API_SECRET": SECRET}
    process = await asyncio.create_subprocess_exec(
        *("taskset", "-c", str(core), python, HERE / script),
        env=env,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        yield process.pid, int(await asyncio.wait_for(process.stdout.readline(), 120))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def connect(agent: str, url: str, port: int, number: int):
    if agent == "socket":
        await (caller := SocketCaller()).join(port)
        return caller
    await (caller := Caller()).join(url, room_token(f"room-{number}", "caller"))
    async with asyncio.timeout(120):
        while caller.state != "listening":  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return caller


async def trial(agent: str, calls: int, cycles: int, core: int) -> dict:
    await (server := StandIn()).open()
    async with running(agent, server.url, core) as (group, port):
        idle_memory = usage(group)[1]
        callers = [await connect(agent, server.url, port, number) for number in range(calls)]
        await asyncio.sleep(2)  # LiveKit's worker starts a spare process meanwhile.
        talks = asyncio.gather(
            *(converse(each, n * TURNS[0] / calls, cycles) for n, each in enumerate(callers))
        )
        # Only while every caller is talking.
        await asyncio.sleep(TURNS[0])
        cpu_before, seconds = usage(group)[0], cycles * sum(TURNS) - TURNS[0]
        await asyncio.sleep(seconds)
        cpu, memory = usage(group)
        times = [delays(c.sounds, starts) for c, starts in zip(callers, await talks, strict=True)]
        for caller in callers:
            await caller.leave()
    await server.close()
    replies, stops = ([each for call in times for each in call[side]] for side in (0, 1))
    is_whole = len(replies) == 2 * len(stops) == 2 * cycles * calls
    return {
        "calls": calls,
        # The path through a room, both ways, takes up to half a second of its own.
        "holds": is_whole and float(max(replies + stops)) <= DEADLINE + 0.5,
        "cpu_ms": 1000 * (cpu - cpu_before) / seconds / calls,
        "memory_mb": (memory - idle_memory) / calls,
        "total_memory_mb": memory,
        "reply_ms": 1000 * statistics.median(replies) if replies else None,
        "barge_in_ms": 1000 * statistics.median(stops) if stops else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, cores = parser.add_argument, sorted(os.sched_getaffinity(0))
    add("--framework", choices=AGENTS, default="ours")
    add("--calls", type=w.positive(int), default=4)
    add("--seconds", type=w.positive(float), default=15.0, help="measured, at least")
    add("--core", type=int, default=cores[0], help="for all of the agent's processes")
    add("--callers-core", type=int, default=cores[-1])
    args = parser.parse_args()
    logging.getLogger("livekit").setLevel(logging.CRITICAL)
    if args.framework == "livekit":
        LIVEKIT.install()
    if not w.VOICE.exists():
        subprocess.run([sys.executable, HERE / "prepare.py"], check=True)
    pin(args.callers_core)
    cycles = math.ceil((args.seconds + TURNS[0]) / sum(TURNS))
    print(json.dumps(asyncio.run(trial(args.framework, args.calls, cycles, args.core))))


if __name__ == "__main__":
    main()
