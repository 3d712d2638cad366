"""A busy worker reads its sockets in batches."""

from collections.abc import Callable

import trio

from ...actors.core.ticker import Ticker

_PAUSE = 0.03
"""The ticker rounds this up, to a read every 40 ms."""
_BACKLOG = 16384


class BatchedStream(trio.abc.Stream):
    """Waking for each 20 ms frame costs more than the frame does. While `is_busy`, reads wait for
    a shared tick instead, and find two frames there.
    """

    def __init__(
        self, stream: trio.abc.Stream, ticker: Ticker, is_busy: Callable[[], bool]
    ) -> None:
        self._stream, self._ticker, self._is_busy = stream, ticker, is_busy
        self._next_read: float | None = None

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        if self._next_read is not None and self._next_read > trio.current_time():
            await self._ticker.sleep_until(self._next_read)
        data = await self._stream.receive_some(max_bytes)
        can_wait = len(data) < _BACKLOG and self._is_busy()
        self._next_read = trio.current_time() + _PAUSE if can_wait else None
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()
