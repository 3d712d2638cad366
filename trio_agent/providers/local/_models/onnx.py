"""onnxruntime, set up for several models on few cores."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# It is read once, when the library is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

Floats = NDArray[np.float32]
_FATAL_ONLY = 4
_MOST_THREADS = 4
_EXIT_TIMEOUT = 30


class Stopped(Exception):
    """The work was abandoned, as asked."""


class Stop:
    """Lets another thread end one piece of work, even in the middle of a model's step."""

    def __init__(self) -> None:
        self._requested = threading.Event()
        self.options = onnxruntime.RunOptions()
        self.options.log_severity_level = _FATAL_ONLY

    def request(self) -> None:
        self._requested.set()
        self.options.terminate = True

    def check(self) -> None:
        if self._requested.is_set():
            raise Stopped


class _ExitGuard:
    """Python aborts if it exits while an abandoned thread is inside onnxruntime, so wait for it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        self._exiting = False
        atexit.register(self._wait)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._changed:
            if self._exiting:
                raise Stopped
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify()

    def _wait(self) -> None:
        with self._changed:
            self._exiting = True
            self._changed.wait_for(lambda: not self._inside, _EXIT_TIMEOUT)


_delaying_exit = _ExitGuard()


class Network:
    """One loaded graph. Any number of threads may run it at once."""

    @_delaying_exit()
    def __init__(self, source: Path | bytes, threads: int | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or min(_usable_cores(), _MOST_THREADS)
        options.log_severity_level = 3
        # Otherwise an idle model's threads spin on the cores that the next model needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        self.output_names: list[str] = [output.name for output in self.session.get_outputs()]

    @_delaying_exit()
    def run(self, inputs: dict[str, Any], stop: Stop | None = None) -> list[Floats]:
        stop = stop or Stop()
        try:
            outputs: list[Floats] = self.session.run(self.output_names, inputs, stop.options)
        finally:
            stop.check()
        return outputs

    @_delaying_exit()
    def run_bound(self, binding: Any, stop: Stop) -> None:
        try:
            self.session.run_with_iobinding(binding, stop.options)
        finally:
            stop.check()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
