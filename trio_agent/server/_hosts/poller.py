"""Reads all of a busy worker's sockets in one pass a tick."""

import selectors
import socket
from collections.abc import Callable

import trio

from ...actors.core.ticker import PERIOD, Ticker

_POLL_FROM = 8
"""From this many calls on the VADs read once a tick, just after this does, so it delays nothing."""


class Poller:
    """Waking a task for each 20 ms frame costs several times what the frame does."""

    def __init__(self, ticker: Ticker) -> None:
        self._ticker = ticker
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
            self._ticker.call_at(trio.current_time(), self._tick)
        selector, released = self._selector, trio.Event()
        selector.register(sock, selectors.EVENT_READ, (read_now, released))
        try:
            await released.wait()
        finally:
            selector.unregister(sock)

    def _tick(self) -> None:
        if (selector := self._selector) is None:
            return
        if not selector.get_map():
            self._selector = None
            return selector.close()
        for key, _ in selector.select(0):
            read_now, released = key.data
            if not read_now():
                released.set()
        if self._readers < _POLL_FROM:
            for key in selector.get_map().values():
                key.data[1].set()
        return self._ticker.call_at(trio.current_time() + PERIOD / 100, self._tick)
