"""Load real workers over loopback, and check scale-out, leaks and overload.

python benchmarks/load.py            about three minutes; needs two quiet cores
python benchmarks/load.py --small    for CI; it prints timings but does not judge them
"""

import argparse
import asyncio
import itertools
import random
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
from load_caller import Caller
from load_cluster import open_haproxy, open_worker, until

LATE = 0.01
"""Calls are held while under this share of audio messages comes late, and..."""
SLOWER = 0.25
"""...the 95th percentile of the reply delay is within this many seconds of an idle worker's."""
KEEPS = 0.85
"""The share of what it can hold that an overloaded worker must keep."""
SMALL_CALL_COST = 0.08


class Run:
    def __init__(self, small: bool, seed: int, extra_work: float = 0.0) -> None:
        self.extra_work = extra_work
        self.small, self.rng, self.failures = small, random.Random(seed), 0
        self._tags = itertools.count()

    def callers(self, count: int) -> list[Caller]:
        return [Caller(4000 + next(self._tags) % 20000) for _ in range(count)]

    def check(self, holds: object, claim: str) -> None:
        self.failures += not holds
        print(f"  {'ok  ' if holds else 'FAIL'}  {claim}", flush=True)


class CallerGroup:
    """Callers who all dial at once, and talk until told to stop."""

    def __init__(self, run: Run, port: int, count: int) -> None:
        self.callers, self._stop = run.callers(count), asyncio.Event()
        phases = [0.0 if run.small else run.rng.random() for _ in self.callers]
        calls = zip(self.callers, phases, strict=True)
        self._calls = asyncio.gather(
            *(c.call(port, Caller.converse, self._stop, p) for c, p in calls)
        )

    async def is_answered(self) -> bool:
        return all(each.call_id or each.outcome == "refused" for each in self.callers)

    async def hear_more(self) -> None:
        """Wait until every live call has been sent more of the agent's audio."""
        before = [(each, len(each.lateness)) for each in self.callers if each.call_id]

        async def heard() -> bool:
            return all(len(c.lateness) > count or c.outcome == "dropped" for c, count in before)

        await until(heard, "every call to hear a reply")

    async def hang_up(self) -> Counter:
        self._stop.set()
        await self._calls
        return Counter(each.outcome for each in self.callers)

    def on(self, worker) -> list[Caller]:
        ids = worker.call_ids()
        return [each for each in self.callers if each.call_id in ids]


async def dial(run: Run, port: int, count: int) -> CallerGroup:
    group = CallerGroup(run, port, count)
    await until(group.is_answered, "the calls to be answered")
    return group


def all_completed(callers: list[Caller]) -> bool:
    return bool(callers) and all(c.outcome == "completed" and not c.foreign for c in callers)


async def check_scale_out(run: Run) -> None:
    print("Two workers behind HAProxy")
    count, flags = (6, ["--max-load", "0"]) if run.small else (30, [])
    async with open_worker(*flags) as a, open_worker(*flags) as b, open_haproxy(a, b) as port:
        first = await dial(run, port, count)
        shares = [len(first.on(each)) for each in (a, b)]
        run.check(min(shares) >= count / 3 and sum(shares) == count, f"calls are shared: {shares}")

        async def is_draining() -> bool:
            return not await a.is_ready()

        a.process.terminate()
        await until(is_draining, "the drain to begin")
        second = await dial(run, port, count // 2)
        await first.hear_more()
        await asyncio.gather(first.hang_up(), second.hang_up())
        await until(a.has_exited, "the drained worker to exit")
        run.check(all_completed(first.callers + second.callers), "a drain drops and refuses none")
        run.check(second.on(b) == second.callers, "new calls go to the other worker")
        run.check(a.process.returncode == 0, "the drained worker exits with 0")
        async with open_worker(*flags, port=a.port) as replacement:
            await asyncio.sleep(1.5)  # For HAProxy's next health check.
            await check_kill(run, port, count, replacement, b)


async def check_kill(run: Run, port: int, count: int, survivor, victim) -> None:
    group = await dial(run, port, count)
    victim.process.kill()
    later = await dial(run, port, count // 2)
    await group.hear_more()
    await asyncio.gather(group.hang_up(), later.hang_up())
    lost = [each for each in group.callers if each.outcome == "dropped"]
    claim = f"a killed worker loses only its own calls: {len(lost)} of {count}"
    run.check(lost and lost == group.on(victim) and all_completed(group.on(survivor)), claim)
    run.check(all_completed(later.callers), "calls made straight after the kill are answered")


async def short_calls(run: Run, worker, count: int) -> tuple[list[Caller], dict[str, float]]:
    callers, lines = run.callers(count), asyncio.Semaphore(12)

    async def call(caller: Caller, rng: random.Random) -> None:
        async with lines:
            await caller.call(worker.port, Caller.misbehave, rng)

    await asyncio.gather(*(call(each, random.Random(run.rng.random())) for each in callers))
    await until(worker.is_empty, "the calls to end")
    await asyncio.sleep(1.2)  # A socket whose client has vanished takes up to a second to close.
    return callers, await worker.metrics()


async def check_leaks(run: Run) -> None:
    count = 100 if run.small else 1000
    print(f"{count} short calls, with sudden hang-ups and malformed messages")
    async with open_worker("--max-load", "0") as worker:
        before = await worker.metrics()
        early, warm = await short_calls(run, worker, count * 3 // 10)
        late, after = await short_calls(run, worker, count - len(early))
        errors = [line for line in worker.logged() if line["level"] == "error"]
    callers = early + late
    heard = sum(bool(each.lateness) for each in callers)
    run.check(not any(c.outcome in ("failed", "refused") for c in callers), "all were answered")
    for what, name in (("tasks", "trio_agent_tasks"), ("sockets and files", "process_open_fds")):
        run.check(after[name] == before[name], f"{what}: {before[name]:g}, then {after[name]:g}")
    sizes = [each["process_resident_memory_bytes"] / 2**20 for each in (warm, after)]
    claim = f"memory: {sizes[0]:.1f} MB after {len(early)} calls, {sizes[1]:.1f} MB after {count}"
    run.check(sizes[1] - sizes[0] < (10 if run.small else 5), claim)
    claim = f"no call heard or saw another's data; {heard} got as far as the agent's audio"
    run.check(heard > count / 3 and not any(each.foreign for each in callers), claim)
    run.check(not errors, f"errors logged: {errors[:1] or 'none'}")


@dataclass
class Quality:
    taken: int
    late: float
    delay: float
    is_whole: bool

    @classmethod
    def of(cls, group: CallerGroup) -> "Quality":
        taken = [each for each in group.callers if each.outcome != "refused"]
        late = [value > 0 for each in taken for value in each.lateness] or [True]
        delays = [value for each in taken for value in each.reply_delays] or [99.0]
        is_whole = all_completed(taken) and all(each.lateness for each in taken)
        return cls(len(taken), float(np.mean(late)), float(np.percentile(delays, 95)), is_whole)

    def is_good(self, idle: "Quality") -> bool:
        return self.is_whole and self.late < LATE and self.delay < idle.delay + SLOWER

    def __str__(self) -> str:
        return f"{self.taken} calls: {self.late:.2%} of audio late, p95 reply {self.delay:.2f} s"


async def offer(run: Run, worker, count: int, seconds: float) -> CallerGroup:
    group = await dial(run, worker.port, count)
    await (group.hear_more() if run.small else asyncio.sleep(seconds))
    await group.hang_up()
    await until(worker.is_empty, "the calls to end")
    return group


async def measure_capacity(run: Run) -> tuple[int, Quality]:
    """Search for the most calls that a worker holds with its load shedding turned off."""
    async with open_worker("--max-load", "0", extra_work=run.extra_work) as worker:
        idle = Quality.of(await offer(run, worker, 4, 7))
        print(f"        {idle}")
        held, too_many = 4, None
        for _ in range(6):
            count = (held + too_many) // 2 if too_many else max(2 * held, 48)
            # One stall of the machine would otherwise end the search far too low.
            for _ in range(2):
                quality = Quality.of(await offer(run, worker, count, 10))
                print(f"        {quality}", flush=True)
                if quality.is_good(idle):
                    break
            held, too_many = (count, too_many) if quality.is_good(idle) else (held, count)
    return held, idle


async def check_overload(run: Run) -> None:
    print("Twice the calls that a worker can hold, all at once, with no limit set")
    held, idle = (int(1 / SMALL_CALL_COST), None) if run.small else await measure_capacity(run)
    async with open_worker(extra_work=SMALL_CALL_COST if run.small else run.extra_work) as worker:
        group = await offer(run, worker, 2 * held, 25)
        await until(worker.is_ready, "the worker to be ready again")
    quality = Quality.of(group)
    waits = [each.answered_in for each in group.callers if each.outcome == "refused"]
    slowest = max(waits, default=0)
    claim = f"it holds {held}; of {2 * held} it refused {len(waits)}, within {slowest:.1f} s"
    run.check(len(waits) >= held and quality.taken >= (1 if run.small else KEEPS * held), claim)
    run.check(quality.is_good(idle) if idle else quality.is_whole, f"it kept {quality}")


CHECKS = {"scale-out": check_scale_out, "leaks": check_leaks, "overload": check_overload}


def main() -> int:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--only", choices=CHECKS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--extra-work",
        type=float,
        default=0.0,
        help="the overload check's STT spins for this share",
    )
    args = parser.parse_args()
    run = Run(args.small, args.seed, args.extra_work)
    for name in [args.only] if args.only else CHECKS:
        asyncio.run(CHECKS[name](run))
    return 1 if run.failures else 0


if __name__ == "__main__":
    sys.exit(main())
