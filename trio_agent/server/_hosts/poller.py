"""Reads all of a busy worker's sockets in one pass."""

import selectors
import socket
from collections.abc import Callable
from functools import partial

import trio

from ...actors.core.runtime import Runtime

_POLL_FROM = 8
_PERIOD = 0.005
"""From one pass's start to the next, and so the most that polling adds to the age of a frame."""


class Poller:
    """Waking a task for each 20 ms frame costs several times what the frame does."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._readers = 0
        self._selector: selectors.BaseSelector | None = None

    async def read(self, sock: socket.socket, read_now: Callable[[], bool]) -> None:
        """Call `read_now`, which must not raise, when there is input, until it is False."""
        self._readers += 1
        try:
            goes_on = True
            while goes_on:
                if self._readers >= _POLL_FROM:
                    await self._poll(sock, read_now)
                else:
                    await trio.lowlevel.wait_readable(sock)
                goes_on = read_now()
        finally:
            self._readers -= 1

    async def _poll(self, sock: socket.socket, read_now: Callable[[], bool]) -> None:
        if self._selector is None:
            self._selector = selectors.DefaultSelector()
            self._runtime.start_soon(partial(self._run, self._selector))
        selector, released = self._selector, trio.Event()
        selector.register(sock, selectors.EVENT_READ, (read_now, released))
        try:
            await released.wait()
        finally:
            selector.unregister(sock)

    async def _run(self, selector: selectors.BaseSelector) -> None:
        while selector.get_map():
            began = trio.current_time()
            for key, _ in selector.select(0):
                read_now, released = key.data
                if not read_now():
                    released.set()
            if self._readers < _POLL_FROM:
                for key in selector.get_map().values():
                    key.data[1].set()
            await trio.sleep_until(began + _PERIOD)
        self._selector = None
        selector.close()
