"""Frees what the SDK holds for a room, without making the other rooms deaf.

The SDK stops its one audio device with the last connection, and never starts it again for a room
that was connecting at that moment. That room, and all that overlap it, then get no audio.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from livekit import rtc

from .audio import has_ever_heard

_connecting: set[asyncio.Task[None]] = set()
_kept: list[object] = []
"""One closed connection, which keeps a device that is known to work going for good."""


def start_connecting(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    _connecting.add(task := asyncio.create_task(work))
    task.add_done_callback(_connecting.discard)
    return task


async def release(room: rtc.Room, *more: object) -> None:
    """Free the native threads and memory now. The SDK leaves that to a full garbage collection."""
    people = [*room.remote_participants.values(), *filter(None, [room._local_participant])]
    publications = [each for person in people for each in person.track_publications.values()]
    _dispose(*more, *(each.track for each in publications), *publications)
    if not _kept and room._local_participant and has_ever_heard():
        _kept.append(room._ffi_handle)
        return _dispose(*people)
    loop = asyncio.get_running_loop()
    while not _kept and (others := [each for each in _connecting if each.get_loop() is loop]):
        await asyncio.wait(others)
    _dispose(*people, room)


def _dispose(*owners: object) -> None:
    for owner in owners:
        if handle := getattr(owner, "_ffi_handle", None):
            with suppress(AssertionError):  # The native side has let go of it already.
                handle.dispose()
