"""`@function_tool`, and the tools that it makes."""

import copy
import enum
import functools
import inspect
import itertools
import math
import re
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, get_args, overload

from ..actors.core.clock import run_blocking
from ..actors.errors import ConfigError, ToolError, suggest
from ..actors.messages.chat import ToolSchema
from .arguments import Arguments
from .context import RunContext

_VALID_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_BETWEEN_FILLERS = 5.0

OnDuplicate: TypeAlias = Literal["allow", "reject", "reject_identical"]


class ToolFlag(enum.Flag):
    NONE = 0
    IGNORE_ON_ENTER = enum.auto()
    """Hidden from the replies that an agent starts in its own `on_enter`."""


class FunctionTool:
    """A function that the model may call. It can still be called as the function that it was."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        cancellable: bool = False,
        flags: ToolFlag = ToolFlag.NONE,
        filler: str | Sequence[str] | None = None,
        filler_delay: float = 1.0,
        filler_interval: float | None = None,
        on_duplicate: OnDuplicate = "allow",
        local_names: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(function, staticmethod):
            function = function.__func__
        functools.update_wrapper(self, function, updated=())
        self.name: str = name or getattr(function, "__name__", "")
        self.timeout = timeout
        self.cancellable = cancellable
        self.flags = flags
        self.filler = filler
        self.filler_delay = filler_delay
        self.filler_interval = filler_interval
        self.on_duplicate = on_duplicate
        self._function = function
        self._description = description
        self._arguments = Arguments(self.name, function, parameters, local_names or {})
        self._check()

    @property
    def ignore_on_enter(self) -> bool:
        return ToolFlag.IGNORE_ON_ENTER in self.flags

    @property
    def schema(self) -> ToolSchema:
        description = self._description or self._arguments.description
        return ToolSchema(self.name, description, self._arguments.schema)

    def fillers(self) -> Iterator[tuple[str, float]]:
        """What to say, each with the seconds of silence before it."""
        texts = [self.filler] if isinstance(self.filler, str) else self.filler or ()
        later = itertools.repeat(self.filler_interval or max(self.filler_delay, _BETWEEN_FILLERS))
        delays = itertools.chain([self.filler_delay], later)
        return zip(itertools.cycle(texts) if self.filler_interval else texts, delays, strict=False)

    def bind(self, arguments: str, context: RunContext) -> Callable[[], Awaitable[object]]:
        """Check the model's JSON, or raise `ToolError`. Await the result to run the tool."""
        try:
            keywords = self._arguments.parse(arguments, context)
        except ValueError as error:
            raise ToolError(f"Invalid arguments for {self.name}: {error}") from None
        return functools.partial(_run, functools.partial(self._function, **keywords))

    def with_flags(self, flags: ToolFlag) -> Self:
        """This tool with more flags."""
        tool = copy.copy(self)
        tool.flags |= flags
        return tool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if not self._arguments.takes_self or instance is None or inspect.ismethod(self._function):
            return self
        tool = copy.copy(self)
        tool._function = self._function.__get__(instance, owner)
        return tool

    def __repr__(self) -> str:
        return f"<FunctionTool {self.name}>"

    def _check(self) -> None:
        if not _VALID_NAME.fullmatch(self.name):
            raise ConfigError(
                f"{self.name!r} cannot name a tool. Give name= up to 64 letters, digits, _ or -."
            )
        if inspect.isgeneratorfunction(self._function) or inspect.isasyncgenfunction(
            self._function
        ):
            raise ConfigError(f"tool {self.name} must return its result, not yield it")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise ConfigError(f"tool {self.name}: timeout must be above 0, not {self.timeout}")
        if not 0 <= self.filler_delay < math.inf:
            raise ConfigError(f"tool {self.name}: filler_delay must be 0 or more")
        texts = self.filler if isinstance(self.filler, list | tuple) else [self.filler or ""]
        if not all(isinstance(text, str) for text in texts):
            raise ConfigError(f"tool {self.name}: filler must be text or a list of texts")
        if self.filler_interval is not None and not (self.filler and self.filler_interval > 0):
            raise ConfigError(f"tool {self.name}: filler_interval must be above 0, with a filler")
        if self.on_duplicate not in (choices := get_args(OnDuplicate)):
            hint = suggest(str(self.on_duplicate), choices)
            raise ConfigError(
                f"tool {self.name}: unknown on_duplicate {self.on_duplicate!r}. {hint}"
            )


async def _run(call: Callable[[], Any]) -> object:
    if inspect.iscoroutinefunction(call):
        return await call()
    # A plain wrapper around an async function gives a coroutine, which Trio refuses if it is bare.
    (result,) = await run_blocking(lambda: [call()])
    return await result if inspect.isawaitable(result) else result


@overload
def function_tool(function: Callable[..., Any], /, **settings: Any) -> FunctionTool: ...
@overload
def function_tool(
    *,
    name: str | None = None,
    description: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    timeout: float | None = None,
    cancellable: bool = False,
    flags: ToolFlag = ToolFlag.NONE,
    filler: str | Sequence[str] | None = None,
    filler_delay: float = 1.0,
    filler_interval: float | None = None,
    on_duplicate: OnDuplicate = "allow",
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def function_tool(
    function: Callable[..., Any] | None = None, /, **settings: Any
) -> FunctionTool | Callable[[Callable[..., Any]], FunctionTool]:
    """Make a function or a method into a tool, described by its type hints and its docstring.

    A plain `def` runs in a thread.

    Args:
        name: In place of the function's name.
        description: In place of the docstring.
        parameters: A JSON schema in place of the type hints. The arguments then arrive as
            keywords, or all together if the function takes `raw_arguments`.
        timeout: Seconds, in place of the option `timeouts.tool`.
        cancellable: A barge-in cancels the tool. Otherwise a started tool always finishes.
        flags: See `ToolFlag`.
        filler: What the agent says after `filler_delay` seconds of silence. A list is said in turn.
        filler_interval: Repeats the fillers, after this much silence each.
        on_duplicate: While it runs, `reject` refuses any other call to it, and `reject_identical`
            one with the same arguments.
    """
    # Hints are read late, when the names of an enclosing function or class are out of reach.
    frame = sys._getframe(1)
    local_names = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    if frame.f_back is not None and "__qualname__" in local_names:
        local_names = {**frame.f_back.f_locals, **local_names}

    def decorate(function: Callable[..., Any]) -> FunctionTool:
        if not callable(function):
            raise ConfigError("function_tool takes a function. Give a name as name=...")
        return FunctionTool(function, local_names=local_names, **settings)

    return decorate if function is None else decorate(function)


def tools_of(obj: object) -> list[FunctionTool]:
    """The decorated methods of `obj`, bound to it, in the order they were written."""
    members: dict[str, object] = {}
    for cls in reversed(type(obj).__mro__):
        members |= vars(cls)
    unwrapped = (m.__func__ if isinstance(m, staticmethod) else m for m in members.values())
    return [each.__get__(obj, type(obj)) for each in unwrapped if isinstance(each, FunctionTool)]
