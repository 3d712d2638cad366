"""How the time and the memory of a recorded call grow with its length.

    python benchmarks/recording_length.py [--minutes 3]

Each call runs in a new process, with scripted providers, on the clock that skips idle time. The
caller speaks every ten seconds, the agent answers, and the call is saved. The exit status is 1 if
ten times the length takes over 13 times the processor time, or over 1.15 times the peak memory.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import trio

from trio_agent import Agent, Graph, open_session
from trio_agent.actors.core.clock import SkippingClock
from trio_agent.providers.energy import EnergyVAD
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT, ScriptedTTS
from trio_agent.transports import Recording

RATE = 16000
TURNS_PER_MINUTE = 6


class Cost(NamedTuple):
    replies: int
    wall: float
    processor: float
    megabytes: float


def write_caller(path: Path, minutes: int) -> None:
    turn = np.zeros(60 // TURNS_PER_MINUTE * RATE)
    turn[RATE : 3 * RATE] = 0.3 * np.sin(2 * np.pi * 200 * np.arange(2 * RATE) / RATE)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for _ in range(minutes * TURNS_PER_MINUTE):
            file.write(turn)


async def count_replies(path: Path) -> int:
    graph = Graph(
        vad=EnergyVAD(),
        stt=ScriptedSTT(says=["What time is it?"]),
        llm=ScriptedLLM(replies=[{"on": "*", "text": "It is almost noon here."}]),
        tts=ScriptedTTS(),
        turn_model=None,
        overlap=None,
    )
    replies = 0
    async with open_session(Agent(), Recording(path), graph, record=path.parent / "out") as session:
        async for event in session.events():
            replies += event.type == "playback_finished"
    return replies


def measure(minutes: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "caller.wav")
        write_caller(path, minutes)
        wall, processor = time.perf_counter(), time.process_time()
        replies = trio.run(count_replies, path, clock=SkippingClock())
        wall, processor = time.perf_counter() - wall, time.process_time() - processor
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(replies, wall, processor, peak / (1e6 if sys.platform == "darwin" else 1e3))


def report(minutes: int) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        cost = pool.submit(measure, minutes).result()
    print(
        f"{minutes:4} min: {cost.replies:4} replies, {cost.wall:6.1f} s, "
        f"{cost.processor:6.1f} s of processor time, {cost.megabytes:5.1f} MB"
    )
    if cost.replies != minutes * TURNS_PER_MINUTE:
        sys.exit(f"Expected {minutes * TURNS_PER_MINUTE} replies.")
    return cost


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=int, default=3, help="the length of the shorter call")
    minutes = parser.parse_args().minutes
    short, long = report(minutes), report(10 * minutes)
    slower, larger = long.processor / short.processor, long.megabytes / short.megabytes
    print(f"10 x the length: {slower:.1f} x the processor time, {larger:.2f} x the memory")
    return int(slower > 13 or larger > 1.15)


if __name__ == "__main__":
    sys.exit(main())
