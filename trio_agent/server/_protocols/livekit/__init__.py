"""Calls in LiveKit rooms: those that its server hands out, and those that we dial."""

import trio

from ....transports.livekit._connection import import_with_sdk, load_sdk
from ..._worker import Worker


async def take_jobs(
    worker: Worker, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
) -> None:
    """If the settings have a LiveKit account, register with its server and stay registered."""
    if (account := worker.settings.livekit) is None:
        return task_status.started()
    await load_sdk()
    dispatch = await import_with_sdk(".dispatch", __package__)
    await dispatch.Registration(worker, account).keep(task_status)
