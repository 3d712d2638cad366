"""Finds the traces under a folder, and works on them with every core."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from pathlib import Path
from typing import TypeVar

from attrs import frozen

from ..actors.errors import ConfigError, TrioAgentError, describe
from ._format import FORMAT
from ._reader import Trace, read_trace

T = TypeVar("T")

_CALL_FILES = frozenset({"trace.jsonl", "events.jsonl"})
_CALLS_PER_PROCESS = 20
"""Fewer do not repay the second that a process takes to start."""
_CHUNK = 4


@frozen
class Skipped:
    """A trace that nothing could be made of."""

    path: Path
    why: str


def holds_many_calls(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.lexists(path / "trace.jsonl")


def find_traces(folder: Path) -> list[Path]:
    """Each call's `trace.jsonl`, at any depth, and traces under other names that end in .jsonl."""
    found, seen = [], set()

    def note_unreadable(error: OSError) -> None:
        found.append(Path(error.filename, "trace.jsonl"))

    for parent, folders, names in os.walk(folder, onerror=note_unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        if _CALL_FILES.intersection(names):
            found.append(Path(parent, "trace.jsonl"))
        others = (Path(parent, name) for name in names if name not in _CALL_FILES)
        found += [path for path in others if path.suffix == ".jsonl" and _looks_like_a_trace(path)]
    if not found:
        raise ConfigError(
            f"cannot read any call in {folder}: there is no trace.jsonl in it or under it. "
            "Record calls with --out."
        )
    return sorted(found)


def _looks_like_a_trace(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return FORMAT.encode() in file.readline(4096)
    except OSError:
        return True  # So that it is named.


def call_name(path: Path, folder: Path) -> str:
    return (path.parent if path.name == "trace.jsonl" else path).relative_to(folder).as_posix()


def for_each_trace(work: Callable[[Trace], T], paths: Sequence[Path]) -> Iterator[T | Skipped]:
    """In order. `work` and its results must pickle, and only the results are kept in memory."""
    attempt = partial(_attempt, work)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    processes = min(cores or 1, len(paths) // _CALLS_PER_PROCESS)
    if processes < 2:
        yield from map(attempt, paths)
        return
    # Ctrl-C is for this process, which then stops the others.
    ignore = (signal.SIGINT, signal.SIG_IGN)
    pool = ProcessPoolExecutor(
        processes, multiprocessing.get_context("spawn"), signal.signal, ignore
    )
    try:
        yield from pool.map(attempt, paths, chunksize=_CHUNK)
    except BrokenProcessPool:
        raise TrioAgentError("a worker process was killed, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(work: Callable[[Trace], T], path: Path) -> T | Skipped:
    try:
        return work(read_trace(path))
    except ConfigError as error:
        return Skipped(path, str(error) if str(path) in str(error) else f"{path}: {error}")
    except Exception as error:
        # Records that are each well formed can still contradict one another.
        return Skipped(path, f"{path} could not be used: {describe(error)}")
