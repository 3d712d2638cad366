"""Tools for an agent that finds its way through a menu. Neither is followed by a reply."""

from ..actors.errors import ConfigError, ToolError
from ..tools import RunContext, function_tool


@function_tool
async def send_dtmf(context: RunContext, keys: str) -> None:
    """Press keys on the phone's keypad, to choose from a menu or to enter a number. Say nothing.

    Args:
        keys: The keys in order, from 0-9, * and #. A w waits for half a second.
    """
    try:
        await context.session.send_dtmf(keys)
    except ConfigError as error:
        raise ToolError(str(error)) from None


@function_tool
async def keep_waiting() -> None:
    """Stay silent, because a recording asked you to hold or has not yet offered what you need."""
