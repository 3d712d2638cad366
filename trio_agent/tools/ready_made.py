"""Tools that most agents want."""

from .context import RunContext
from .function import ToolFlag, function_tool


@function_tool(flags=ToolFlag.IGNORE_ON_ENTER)
async def end_call(context: RunContext) -> None:
    """Hang up. Use this only once the user is finished, and say goodbye in the same reply."""
    context.session.close(reason="agent_hang_up", drain=True)
