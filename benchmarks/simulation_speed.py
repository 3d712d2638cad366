"""How many times faster than real time a 60 s scenario simulates, not counting start-up.

The call has six rounds of a question, a tool, a reply and a barge-in. Exits 1 below 100 times.
"""

import argparse
import statistics
import sys
import time

import trio

from trio_agent import SkippingClock
from trio_agent.testing import Reply, Scenario, Tool, Utterance, simulate

SECONDS = 60
ROUND = 10
TARGET = 100


def scenario(*, audio: bool) -> Scenario:
    rounds = range(0, SECONDS, ROUND)
    questions = [Utterance(start=at + 0.5, end=at + 2, text="Is a table free?") for at in rounds]
    barge_ins = [Utterance(start=at + 6, end=at + 7, text="Eight, please.") for at in rounds]
    return Scenario(
        until=SECONDS,
        call={"audio": audio},
        tool=[Tool(name="look_up", returns="free", delay=0.3)],
        user=questions + barge_ins,
        reply=[
            Reply(on="Is*", text="One moment.", calls=[{"name": "look_up"}]),
            Reply(on="free", text="Yes, we have tables at six, at seven, at eight and at nine."),
            Reply(on="Eight*", text="Eight it is."),
        ],
        expect={"counts": {"tool_started": len(rounds), "playback_paused": len(rounds)}},
    )


def speed(script: Scenario) -> float:
    began = time.perf_counter()
    result = trio.run(simulate, script, clock=SkippingClock())
    took = time.perf_counter() - began
    return result.check().events[-1].t / took


def measure(name: str, script: Scenario, runs: int) -> float:
    speed(script)  # The first run pays for late imports.
    speeds = [speed(script) for _ in range(runs)]
    median = statistics.median(speeds)
    print(f"{name}: {median:.0f} times real time ({min(speeds):.0f} to {max(speeds):.0f})")
    return median


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = max(1, parser.parse_args().runs)
    plain = measure("as scenarios run", scenario(audio=False), runs)
    measure("with the caller's audio", scenario(audio=True), runs)
    return 0 if plain >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
