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
_RECENT, _YOUTH, _MEMORY = 10, 50, 80
"""In samples: what counts as now, how long a call is young, and how long a peak is remembered."""
_ENOUGH, _OUTLIERS = 2, 3
_SAME_SIZE = 1.05
"""Counts of calls that differ by less than this factor are taken as one."""
_MAX_LAG = 0.04
_MAX_CPU = 0.95
_FIRST_GUESS, _LEAST_COST = 0.08, 0.001
_DOUBT = 0.25
"""How much more a call is taken to cost until it has been measured."""
_REPLY_SHARE, _MAX_REPLY_COST = 0.4, 0.004
"""What replies add to the cost of listening. A young call may not have had one yet."""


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
    So the load is predicted from the calls that are in, and a burst is let in by stages. The loop's
    fixed work is charged to those calls too, so each stage errs on the safe side.
    """

    def __init__(self) -> None:
        self._samples = deque[Sample](maxlen=_MEMORY)
        self._steady = deque[Sample](maxlen=_MEMORY)
        """Those without the work of opening many calls, since the count last jumped."""
        self._cost = _FIRST_GUESS
        self._measured = self._mature = 0
        self._cpu = 0.0
        self.busy = self.lag = 0.0

    def add(self, sample: Sample) -> None:
        before = self._samples[-1].calls if self._samples else 0
        self._samples.append(sample)
        known = list(self._samples)
        recent = known[-_RECENT:]
        self.busy = statistics.fmean(each.busy for each in recent)
        self.lag = statistics.median_low(each.lag for each in recent)
        self._cpu = sum(each.cpu for each in known) / _MEMORY
        self._mature = min(each.calls for each in known[-_YOUTH:]) * (len(known) >= _YOUTH)
        self._measured = min(self._measured, sample.calls)
        if not sample.calls:
            self._cost = _FIRST_GUESS
        if not 0 < sample.calls <= before * _SAME_SIZE:
            self._steady.clear()
            return
        self._steady.append(sample)
        if len(self._steady) >= _ENOUGH:
            self._cost, self._measured = _cost_of_a_call(list(self._steady)), sample.calls

    def judge(self, calls: int, max_load: float) -> Verdict:
        if not calls:
            return Verdict.ADMIT
        unmeasured, young = max(0, calls - self._measured), max(0, calls + 1 - self._mature)
        load = self._cost * (calls + 1 + unmeasured * _DOUBT)
        load += young * min(self._cost * _REPLY_SHARE, _MAX_REPLY_COST)
        if load <= max_load and self.lag <= _MAX_LAG and self._cpu <= _MAX_CPU:
            return Verdict.ADMIT
        return Verdict.WAIT if calls > self._measured * _SAME_SIZE else Verdict.REFUSE


def _cost_of_a_call(samples: Sequence[Sample]) -> float:
    """The greater of the cost now and the cost lately, so that a lull is not taken for room."""
    # The dearest are one-off work, such as imports or the end of a stage's handshakes.
    now = statistics.median_low(each.busy / each.calls for each in samples[-_RECENT:])
    usual = sorted(samples, key=lambda each: each.busy / each.calls)[:-_OUTLIERS]
    lately = sum(each.busy for each in usual) / sum(each.calls for each in usual) if usual else 0.0
    return max(now, lately, _LEAST_COST)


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
