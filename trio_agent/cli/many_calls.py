"""What `report` and `replay` share for a folder of calls: progress, and naming the bad traces."""

import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeVar

from ..actors.errors import ConfigError
from ..trace import Trace
from ..trace._folder import Skipped, for_each_trace
from .console import tell

_MOST_NAMED = 20


class _Result(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def warnings(self) -> tuple[str, ...]: ...


T = TypeVar("T", bound=_Result)


def work_through(
    verb: str, work: Callable[[Trace], T], paths: Sequence[Path]
) -> tuple[list[T], list[Skipped]]:
    results: list[T] = []
    skipped: list[Skipped] = []
    progress = _Progress(verb, len(paths))
    for done, result in enumerate(for_each_trace(work, paths), 1):
        if isinstance(result, Skipped):
            skipped.append(result)
        else:
            results.append(result)
        progress.show(done)
    _name([f"left out: {each.why}" for each in skipped])
    _name([f"{each.path}: {'; '.join(each.warnings)}" for each in results if each.warnings])
    if not results:
        raise ConfigError(f"none of the {plural(len(paths), 'trace')} could be used")
    return results, skipped


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _name(lines: Sequence[str]) -> None:
    for line in lines[:_MOST_NAMED]:
        tell(f"trio-agent: warning: {line}")
    if len(lines) > _MOST_NAMED:
        tell(f"trio-agent: warning: and {len(lines) - _MOST_NAMED:,} more, which --json lists")


class _Progress:
    """One line that changes on a terminal, and a line now and then in a log."""

    def __init__(self, verb: str, total: int) -> None:
        self._verb, self._total, self._is_live = verb, total, sys.stderr.isatty()
        self._due = time.monotonic() + (0.2 if self._is_live else 2)
        self._first_at = 0.0

    def show(self, done: int) -> None:
        now = time.monotonic()
        # The time until the first result goes on starting processes, and says nothing of the pace.
        self._first_at = self._first_at or now
        if done == self._total and self._is_live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        elif now >= self._due:
            self._due = now + (0.2 if self._is_live else 5)
            line = f"{self._verb} {done:,} of {self._total:,} calls"
            if (spent := now - self._first_at) >= 1:
                line += f", about {spent / (done - 1) * (self._total - done):.0f} s to go"
            text = f"\r{line}\x1b[K" if self._is_live else f"{line}\n"
            print(text, end="", file=sys.stderr, flush=True)
