"""Keeps the disk from holding up a call."""

from collections.abc import Callable
from typing import Any

import trio

from ..actors.core.clock import is_simulated, real_time


async def off_the_loop(work: Callable[..., object], *args: Any, **settings: Any) -> None:
    """Run blocking work to its end, even if cancelled."""
    if is_simulated() and trio.current_time() == trio.current_time():
        # Time stands still, so nobody waits. A thread would start it, and spoil exact times.
        work(*args)
        return
    with trio.CancelScope(shield=True), real_time():
        await trio.to_thread.run_sync(work, *args, **settings)
