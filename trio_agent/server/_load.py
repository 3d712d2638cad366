"""Finds how many calls a worker can hold, by measuring what its live calls cost."""

import enum
import os
import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import trio
from attrs import frozen

PERIOD = 0.1
_RECENT, _SETTLING, _MEMORY = 10, 15, 80
"""In samples: what counts as now, how long a call is new, and how long a peak is remembered."""
_OUTLIERS = 3
_MAX_LAG = 0.04
_MAX_CPU = 0.95
_FIRST_GUESS, _GUESS_WEIGHT = 0.05, 2
"""What a call is taken to cost before any was measured, and how many samples that is worth."""
_NEW_CALL_COST = (0.003, 0.05)


@frozen
class Sample:
    busy: float
    """The share of the time in which the event loop was not waiting."""
    cpu: float
    """The share of its cores that the process used, with its models' threads."""
    lag: float
    calls: int


class Verdict(enum.Enum):
    ADMIT = enum.auto()
    WAIT = enum.auto()
    """There may be room, once the newest calls have been measured."""
    REFUSE = enum.auto()


class LoadModel:
    """Pure: samples go in, and verdicts come out.

    Lag alone shows an overload too late, as a burst is all inside before the first frame is late.
    So the load is predicted, and new calls count twice until they have shown what they cost.
    """

    def __init__(self) -> None:
        self._samples = deque[Sample](maxlen=_MEMORY)
        self._cost = _FIRST_GUESS
        self._settled = 0
        self._cpu = 0.0
        self.busy = self.lag = 0.0

    def add(self, sample: Sample) -> None:
        self._samples.append(sample)
        known = list(self._samples)
        recent = known[-_RECENT:]
        self.busy = statistics.fmean(each.busy for each in recent)
        self.lag = statistics.median_low(each.lag for each in recent)
        self._cpu = sum(each.cpu for each in known) / _MEMORY
        self._cost = max(_cost_of_a_call(recent), _cost_of_a_call(known))
        if len(known) >= _SETTLING:
            self._settled = min(each.calls for each in known[-_SETTLING:])

    def judge(self, calls: int, max_load: float) -> Verdict:
        if not calls:
            return Verdict.ADMIT
        new = max(0, calls - self._settled)
        reserve = min(max(self._cost, _NEW_CALL_COST[0]), _NEW_CALL_COST[1])
        load = self._cost * calls + reserve
        strained = self.lag > _MAX_LAG or self._cpu > _MAX_CPU
        if not strained and load + new * reserve <= max_load:
            return Verdict.ADMIT
        has_room = not strained and load <= max_load
        return Verdict.WAIT if has_room or new > calls / 2 else Verdict.REFUSE


def _cost_of_a_call(samples: Sequence[Sample]) -> float:
    # The dearest few are one-off work, such as imports or the handshakes of a burst.
    ranked = sorted((each for each in samples if each.calls), key=lambda s: s.busy / s.calls)
    usual = ranked[:-_OUTLIERS]
    busy = sum(each.busy for each in usual) + _FIRST_GUESS * _GUESS_WEIGHT
    return busy / (sum(each.calls for each in usual) + _GUESS_WEIGHT)


class _IdleTimer(trio.abc.Instrument):
    """Unlike CPU time, this also sees a loop that other threads or processes are starving."""

    def __init__(self) -> None:
        self.total = self._since = 0.0

    def before_io_wait(self, timeout: float) -> None:
        self._since = time.perf_counter()

    def after_io_wait(self, timeout: float) -> None:
        if timeout > 0 and self._since:
            self.total += min(timeout, time.perf_counter() - self._since)


async def measure(model: LoadModel, count_calls: Callable[[], int]) -> None:
    """Sample this event loop until cancelled."""
    idle, cores = _IdleTimer(), _usable_cores()
    trio.lowlevel.add_instrument(idle)
    try:
        while True:
            began, cpu, idle.total = time.perf_counter(), time.process_time(), 0.0
            await trio.sleep(PERIOD)
            elapsed = max(time.perf_counter() - began, PERIOD)
            used = (time.process_time() - cpu) / elapsed / cores
            model.add(Sample(1 - idle.total / elapsed, used, elapsed - PERIOD, count_calls()))
    finally:
        trio.lowlevel.remove_instrument(idle)


def _usable_cores() -> float:
    affinity = getattr(os, "sched_getaffinity", None)
    cores: float = len(affinity(0)) if affinity else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # No container, or one with no quota.
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, int(quota) / int(period))
    return cores
