"""Groups of tools, which may hold a connection for the length of a call."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from ..actors.errors import ConfigError
from .function import FunctionTool, ToolFlag, tools_of


class Toolset:
    """Give it tools, or subclass it and decorate methods. Its flags apply to all of them.

    One toolset may serve many calls at once, so a call's own state belongs inside `open`.
    """

    tools: "Sequence[FunctionTool | Toolset]" = ()
    flags: ToolFlag = ToolFlag.NONE

    def __init__(
        self,
        tools: "Iterable[Callable[..., Any] | Toolset]" = (),
        *,
        flags: ToolFlag = ToolFlag.NONE,
    ) -> None:
        self.tools = (*self.tools, *map(as_tool, tools))
        self.flags |= flags

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sequence[FunctionTool]]:
        """Yield the tools for one call. The block lasts as long as they may be used."""
        async with AsyncExitStack() as stack:
            tools = tools_of(self)
            for each in map(as_tool, self.tools):
                if isinstance(each, Toolset):
                    tools += await stack.enter_async_context(each.open())
                else:
                    tools.append(each)
            yield [tool.with_flags(self.flags) for tool in tools]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


def as_tool(given: object) -> FunctionTool | Toolset:
    """Accept a plain function or a `Toolset` class where a tool is wanted."""
    if isinstance(given, FunctionTool | Toolset):
        return given
    if isinstance(given, type) and issubclass(given, Toolset):
        try:
            return given()
        except TypeError as error:
            raise ConfigError(f"{given.__name__} must work with no arguments: {error}") from None
    if callable(given) and not isinstance(given, type):
        return FunctionTool(given)
    raise ConfigError(f"a tool must be a function or a Toolset, not {type(given).__name__}")
