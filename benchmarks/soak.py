"""Keep calls going through a real server on every transport, and look for lost turns and leaks.

    python benchmarks/soak.py --minutes 60

It needs Linux and the extra `dev`. It exits 1 on a lost turn, growth, or a call that never ends.
"""

import argparse
import itertools
import json
import logging
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import trio
from soak_lines import open_project, openers
from soak_verdict import LEAST_SAMPLES, TURNS, UNFINISHED, growth, judge, outcome, user_texts

from trio_agent import aio
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.errors import leaves
from trio_agent.server import Limits
from trio_agent.testing.carrier import open_carrier

LANES = (("websocket", "twilio"), ("telnyx", "plivo"), ("livekit", "webrtc"))
"""Each lane has one call at a time, on its transports in turn."""
PATIENCE = 90.0
"""Far longer than any deadline of the server's, so that a slow machine loses no turn."""
LONGEST_ROUND = 150.0
SETTLING = 12.0
"""Trio keeps an idle thread for ten seconds."""


async def until(condition: Callable[[], object], seconds: float = PATIENCE) -> bool:
    with trio.move_on_after(seconds):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.1)
    return bool(condition())


@dataclass
class Call:
    kind: str
    number: str
    events: list[dict] = field(default_factory=list)
    finished: list[tuple[str, int]] = field(default_factory=list)
    """The turns that the caller said whole and waited on, with the place of their first events."""
    has_ended: bool = False

    def is_speaking(self) -> bool:
        states = [
            each["new_state"] for each in self.events if each["type"] == "agent_state_changed"
        ]
        return not self.has_ended and states[-1:] == ["speaking"]


@dataclass
class Tally:
    transports: dict[str, Counter] = field(default_factory=lambda: defaultdict(Counter))
    staged: Counter = field(default_factory=Counter)
    endings: Counter = field(default_factory=Counter)
    samples: list[dict] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def fail(self, what: str, call: Call) -> None:
        self.failures.append(f"{call.kind} call {call.number}: {what}")
        print("FAILED", self.failures[-1], json.dumps(call.events), flush=True)

    def summary(self, *, is_final: bool) -> dict:
        failures = self.failures + growth(self.samples)
        if is_final:
            idle = [
                kind for lane in LANES for kind in lane if not self.transports[kind]["answered"]
            ]
            failures += [f"no turn was answered on {kind}" for kind in idle]
        return {
            "complete": is_final,
            "transports": self.transports,
            "staged": self.staged,
            "endings": self.endings,
            "growth_judged": len(self.samples) >= LEAST_SAMPLES,
            "samples": self.samples,
            "failures": failures,
        }


class Server:
    """The other process, and what it has reported."""

    def __init__(self, process: trio.Process, tally: Tally) -> None:
        self.url, self.cpu = "", 0.0
        self.calls: dict[str, Call] = {}
        self._process, self._tally = process, tally
        self._sampled, self._samples = trio.open_memory_channel(1)

    async def read(self) -> None:
        rest = b""
        async for data in self._process.stdout:
            *lines, rest = (rest + data).split(b"\n")
            for line in lines:
                self._take(json.loads(line))
        raise RuntimeError(f"the server exited with {await self._process.wait()}")

    async def sample(self) -> dict:
        """What it holds once its calls are over."""
        deadline = trio.current_time() + PATIENCE
        while True:
            await trio.sleep(SETTLING)
            await self._process.stdin.send_all(b"\n")
            with trio.fail_after(PATIENCE):
                report = await self._samples.receive()
            self.cpu = report["cpu"]
            if not report["calls"]:
                return report["held"]
            if trio.current_time() > deadline:
                self._tally.failures.append(f"{report['calls']} calls outlived their callers")
                return report["held"]

    def _take(self, report: dict) -> None:
        call = self.calls.get(report.get("caller"))
        match report["report"]:
            case "listening":
                self.url = report["url"]
            case "sample":
                self._sampled.send_nowait(report)
            case "fault":
                self._tally.staged[report["name"]] += 1
            case "event" if call:
                call.events.append(report["event"])
            case "ended" if call:
                call.has_ended = True
                self._tally.transports[call.kind]["recorded"] += bool(report["recorded_bytes"])
                if report["recorded_bytes"] == 0:
                    self._tally.fail("its recording is empty", call)


async def take_turn(call: Call, line, turn: str, chance: random.Random, staged: Counter) -> None:
    """Say it, wait for what comes of it, and return when the next turn is to begin."""
    start, stall = len(call.events), chance.uniform(1, 5) if chance.random() < 0.2 else 0
    staged["stall"] += bool(stall)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(line.say, turn)
        if stall and line.is_lossless:
            await trio.sleep(chance.uniform(0, 2.5))
            await line.stall(stall)
    call.finished.append((turn, start))
    await until(lambda: call.has_ended or outcome(turn, call.events[start:]))
    await trio.sleep(chance.uniform(0.3, 1.0))
    if stall and not line.is_lossless:
        # Words that the network loses never reach the server, so this stall comes between turns.
        await line.stall(stall)
        await trio.sleep(1)
    if chance.random() < 0.6:
        await until(lambda: not call.is_speaking())


async def converse(call: Call, line, chance: random.Random, tally: Tally) -> None:
    await until(lambda: call.events)
    await trio.sleep(1)
    for turn in TURNS[: chance.randint(2, len(TURNS))]:
        if call.has_ended or not call.events:
            return
        tally.staged["barge-in"] += call.is_speaking()
        await take_turn(call, line, turn, chance, tally.staged)
    played = sum(each.get("playback_position", 0) for each in call.events)
    if played > 2 and not await until(line.has_heard, 10):
        tally.fail("the caller heard nothing", call)
    if chance.random() < 0.2 and not call.has_ended:
        tally.staged["vanished"] += 1
        with trio.move_on_after(chance.uniform(0, 0.8)):
            await line.say(UNFINISHED)
        await line.vanish(silently=chance.random() < 0.2)
        await until(lambda: call.has_ended)


async def place_call(call: Call, open_line, chance: random.Random, tally: Tally) -> None:
    counts, must_be_whole = tally.transports[call.kind], False
    try:
        async with open_line(call.number) as line:
            await converse(call, line, chance, tally)
            # A slow machine can stretch a stall until the server rightly takes it for silence.
            must_be_whole = line.is_lossless and line.longest_gap < Limits().stall_timeout - 0.3
    except Exception as error:
        counts["caller errors"] += 1
        print(f"{call.kind} caller {call.number}: {leaves(error)[0]!r}", flush=True)
        await trio.sleep(1)
    if not call.events:
        counts["not connected"] += 1
        return
    counts["calls"] += 1
    if not await until(lambda: call.has_ended):
        tally.fail("it never ended", call)
        return
    tally.endings[f"{call.kind} {call.events[-1]['reason']}"] += 1
    texts = user_texts(call.events)
    for turn, start in call.finished:
        verdict = judge(turn, call.events[start:], must_be_whole=must_be_whole)
        counts.update(["turns", verdict])
        if must_be_whole and not any(turn in text for text in texts):
            counts["inexact"] += 1
            print(f"{call.kind} call {call.number}: {turn!r} is inexact in {texts}", flush=True)
        if verdict.startswith("lost"):
            tally.fail(f"{turn!r} was {verdict}", call)


async def soak(server: Server, project, tally: Tally, arguments: argparse.Namespace) -> None:
    lines, numbers = openers(server.url, project), itertools.count(1)
    lanes, began = [itertools.cycle(lane) for lane in LANES], trio.current_time()
    end = began + 60 * arguments.minutes

    async def keep_calling(kinds: Iterator[str], stop: float) -> None:
        while trio.current_time() < stop:
            call = Call(next(kinds), str(next(numbers)))
            server.calls[call.number] = call
            chance = random.Random(f"{arguments.seed} {call.number}")
            await place_call(call, lines[call.kind], chance, tally)
            del server.calls[call.number]

    while trio.current_time() < end:
        stop = min(end, trio.current_time() + min(LONGEST_ROUND, 15 * arguments.minutes))
        async with trio.open_nursery() as nursery:
            for lane in lanes:
                nursery.start_soon(keep_calling, lane, stop)
        for room in list(project.stand_in.rooms):
            await aio.run(project.stand_in.delete_room, room)
        tally.samples.append(await server.sample())
        write_summary(tally, arguments.out, is_final=False)
        elapsed, total = trio.current_time() - began, sum(tally.transports.values(), Counter())
        print(
            f"{elapsed / 60:.1f} min: {total['calls']} calls, {total['turns']} turns,",
            f"{len(tally.failures)} failures; {listed(tally.samples[-1])};",
            f"cores: server {server.cpu / elapsed:.2f},",
            f"callers {time.process_time() / elapsed:.2f}",
            flush=True,
        )


async def run(tally: Tally, arguments: argparse.Namespace) -> None:
    command = [sys.executable, Path(__file__).with_name("soak_server.py"), str(arguments.seed)]
    async with open_project(staged=True) as project, open_carrier() as carrier:
        environment = project.environment() | carrier.environment
        process = await trio.lowlevel.open_process(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        try:
            async with open_service_nursery() as nursery:
                nursery.start_soon((server := Server(process, tally)).read)
                if not await until(lambda: server.url and project.stand_in.workers):
                    raise RuntimeError("the server did not start")
                await soak(server, project, tally, arguments)
        finally:
            with trio.move_on_after(20, shield=True):
                await process.stdin.aclose()
                await process.wait()
            process.kill()


def listed(counts: dict) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))


def write_summary(tally: Tally, path: Path | None, *, is_final: bool) -> dict:
    summary = tally.summary(is_final=is_final)
    if path is not None:
        path.write_text(json.dumps(summary, indent=1))
    return summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=60, help="no call begins after this")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a JSON summary, rewritten at each sample")
    arguments, tally = parser.parse_args(), Tally()
    logging.getLogger("livekit").setLevel(logging.CRITICAL)
    write_summary(tally, arguments.out, is_final=False)
    trio.run(run, tally, arguments)
    summary = write_summary(tally, arguments.out, is_final=True)
    rows = {**tally.transports, "staged": tally.staged, "endings": tally.endings}
    if tally.samples:
        rows |= {"first sample": tally.samples[0], "last sample": tally.samples[-1]}
    for name, counts in rows.items():
        print(f"{name}: {listed(counts)}")
    if not summary["growth_judged"]:
        print(f"Growth was not judged, which takes {LEAST_SAMPLES} samples.")
    print(*summary["failures"] or ["No failures."], sep="\n")
    return int(bool(summary["failures"]))


if __name__ == "__main__":
    sys.exit(main())
