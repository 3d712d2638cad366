"""The tool actor: runs one call, outside any speech's scope, and always gives it one output."""

import logging

import trio
from attrs import evolve

from .core.attempts import user_deadline
from .core.mailbox import Outbox
from .errors import ToolError, describe, leaves
from .messages.agents import ToolResult
from .messages.commands import RunTool, SupervisorInput, ToolFinished
from .messages.events import ErrorOccurred, ToolStarted
from .policy.tokens import shorten

_LONGEST_ERROR = 2000
logger = logging.getLogger("trio_agent")


async def tool(reports: Outbox[SupervisorInput], job: RunTool, barge_in: trio.CancelScope) -> None:
    reports = reports.ranked(reports.rank + job.order * 1e-9)
    call = job.call

    def finish(result: ToolResult, *, is_error: bool, timed_out: bool = False) -> None:
        output = result.output and shorten(result.output, job.max_output)
        reports.post(ToolFinished(call.call_id, evolve(result, output=output), is_error, timed_out))

    def fail(text: str, *, cancelled: bool = False) -> None:
        finish(ToolResult(text, cancelled=cancelled), is_error=True)

    def report(message: str) -> None:
        reports.post(ErrorOccurred("tool", f"{call.name}: {message}", recoverable=True))

    if call.name not in job.available:
        names = ", ".join(job.available) or "none"
        return fail(f"Unknown function: {call.name}. Available functions: {names}")
    try:
        body = job.behaviour.bind_tool(call)
        reports.post(ToolStarted(call.name, call.call_id))
        with barge_in, user_deadline(job.timeout):
            return finish(await body(), is_error=False)
    except Exception as error:
        shown = [leaf for leaf in leaves(error) if isinstance(leaf, ToolError)]
        if crashes := [leaf for leaf in leaves(error) if not isinstance(leaf, ToolError)]:
            logger.error("the tool %s failed", call.name, exc_info=error)
            report(shorten(describe(crashes[0]), _LONGEST_ERROR))
        return fail(str(shown[0]) if shown else "An internal error occurred")
    if barge_in.cancelled_caught:
        fail(f"{call.name} was cancelled: the user interrupted.", cancelled=True)
    else:
        report(f"it took over {job.timeout:g} s")
        text = f"{call.name} timed out after {job.timeout:g} s; its outcome is unknown."
        finish(ToolResult(text), is_error=True, timed_out=True)
