"""The tool actor: runs one call, outside any speech's scope, and always gives it one output."""

import logging

import trio

from .core.attempts import user_deadline
from .core.mailbox import Outbox
from .errors import ToolError, leaves
from .messages.agents import ToolResult
from .messages.commands import RunTool, SupervisorInput, ToolFinished
from .messages.events import ToolStarted

logger = logging.getLogger("trio_agent")


async def tool(reports: Outbox[SupervisorInput], job: RunTool, barge_in: trio.CancelScope) -> None:
    reports = reports.ranked(reports.rank + job.order * 1e-9)
    call = job.call

    def failure(text: str, *, cancelled: bool = False) -> ToolFinished:
        return ToolFinished(call.call_id, ToolResult(text, cancelled=cancelled), is_error=True)

    if call.name not in job.available:
        names = ", ".join(job.available) or "none"
        return reports.post(failure(f"Unknown function: {call.name}. Available functions: {names}"))
    try:
        body = job.behaviour.bind_tool(call)
        reports.post(ToolStarted(call.name, call.call_id))
        with barge_in, user_deadline(job.timeout):
            return reports.post(ToolFinished(call.call_id, await body()))
    except Exception as error:
        return reports.post(failure(_for_the_model(error, call.name)))
    if barge_in.cancelled_caught:
        reports.post(failure(f"{call.name} was cancelled: the user interrupted.", cancelled=True))
    else:
        reports.post(
            failure(f"{call.name} timed out after {job.timeout:g} s; its outcome is unknown.")
        )


def _for_the_model(error: Exception, name: str) -> str:
    shown = [leaf for leaf in leaves(error) if isinstance(leaf, ToolError)]
    if len(shown) < len(leaves(error)):
        logger.error("the tool %s failed", name, exc_info=error)
    return str(shown[0]) if shown else "An internal error occurred"
