"""Runs the agent's hooks. Whatever one does, it is reported and the call goes on."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager

from .core.attempts import user_deadline
from .core.mailbox import Outbox
from .core.probe import probe
from .errors import describe
from .messages import commands as c
from .messages.agents import TurnReview
from .messages.events import ErrorOccurred
from .messages.speech import Probe

_TRUNCATE_DEADLINE = 5.0
logger = logging.getLogger("trio_agent")


@contextmanager
def _guarded(name: str, timeout: float, reports: Outbox[c.SupervisorInput]) -> Iterator[None]:
    try:
        with user_deadline(timeout) as scope:
            yield
    except Exception as error:
        logger.error("%s failed", name, exc_info=error)
        reports.post(ErrorOccurred(name, describe(error), recoverable=True))
    else:
        if scope.cancelled_caught:
            reports.post(ErrorOccurred(name, f"it took over {timeout:g} s", recoverable=True))


async def hook(
    reports: Outbox[c.SupervisorInput],
    job: c.RunTurnHook | c.RunEnter | c.RunExit | c.Truncate | Probe,
) -> None:
    match job:
        case c.RunTurnHook(behaviour, context, message, timeout):
            review = TurnReview(message.text)
            with _guarded("on_user_turn_completed", timeout, reports):
                review = await behaviour.on_turn(context, message)
            reports.post(c.TurnReviewed(behaviour, message.id, review))
        case c.RunEnter(behaviour):
            with _guarded("on_enter", math.inf, reports):
                await behaviour.on_enter()
            reports.post(c.Entered(behaviour))
        case c.RunExit():
            await _exit(job, reports)
        case c.Truncate(model, item_id, heard):
            with _guarded("realtime", _TRUNCATE_DEADLINE, reports):
                await model.truncate(item_id, heard)
        case Probe():
            await probe(reports, job)


async def _exit(job: c.RunExit, reports: Outbox[c.SupervisorInput]) -> None:
    successor = None
    if job.successor is not None:
        with _guarded("handoff", job.timeout, reports):
            successor = await job.successor.prepare()
    # An agent whose successor cannot start stays in charge.
    if successor is not None or job.successor is None:
        with _guarded("on_exit", job.timeout, reports):
            await job.behaviour.on_exit()
    reports.post(c.Exited(successor))
