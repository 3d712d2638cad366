"""Stand-ins for an agent's tools. The model still sees the real schema, and is held to it."""

import copy
import difflib
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..actors.errors import ConfigError, ToolError, suggest
from ..actors.ports import replaces
from ..tools import FunctionTool, RunContext, Toolset
from ..tools.arguments import is_context
from ._reachable_tools import reachable_tools

_Swap = Callable[[FunctionTool], FunctionTool]


class Fakes(dict[str, _Swap]):
    """Notes the names that the session asks about, so that a mistyped one can be reported."""

    def __init__(self, fakes: Mapping[Any, object], *sources: object) -> None:
        """`sources` are the agent, and whatever else may lead to the call's later agents."""
        names = {getattr(key, "name", key): fake for key, fake in fakes.items()}
        super().__init__({name: partial(_FakedTool, fake=fake) for name, fake in names.items()})
        found = list(reachable_tools(*fakes, *fakes.values(), *sources)) if fakes else []
        self._real = {each.name for each in found if isinstance(each, FunctionTool)}
        self._refusal: ConfigError | None = None
        first = getattr(sources[0], "tools", ()) if sources else ()
        self._may_gain_tools = any(
            isinstance(each, Toolset) and replaces(each, Toolset, "open") and each not in first
            for each in found
        )

    def know(self, names: Iterable[str]) -> None:
        self._real.update(names)

    def __contains__(self, name: object) -> bool:
        """While a fake has no tool, every tool is wrapped: it may be the one that was meant."""
        self._real.add(str(name))
        return super().__contains__(name) or bool(self.keys() - self._real)

    def __missing__(self, name: str) -> _Swap:
        return partial(_GuardedTool, guard=self._refuse_real_tool)

    def _refuse_real_tool(self) -> None:
        self._refusal = self._refusal or self._mistake()
        if self._refusal is not None:
            raise ToolError(str(self._refusal))

    def _mistake(self) -> ConfigError | None:
        for name in sorted(self.keys() - self._real):
            others = self._real - self.keys()
            # A later agent's tool server has not named its tools, so then only a slip is caught.
            if not self._may_gain_tools or difflib.get_close_matches(name, others, 1, 0.85):
                advice = suggest(name, others) if others else "The agent has no other tool."
                return ConfigError(
                    f"no tool is named {name!r}, to be faked. {advice} For a tool that the "
                    "agent's code does not mention, make the tool itself the key."
                )
        return None

    @contextmanager
    def checking_names(self) -> Iterator[None]:
        """A refusal also takes the place of whatever failed because of it."""
        try:
            yield
        except Exception as error:
            if self._refusal is None:
                raise
            raise self._refusal from error
        if mistake := self._refusal or self._mistake():
            raise mistake


class _GuardedTool(FunctionTool):
    def __init__(self, real: FunctionTool, guard: Callable[[], None]) -> None:
        vars(self).update(vars(real))
        self._real, self._guard = real, guard

    def bind(self, arguments: str, context: RunContext) -> Callable[[], Awaitable[object]]:
        self._guard()
        return self._real.bind(arguments, context)


class _FakedTool(FunctionTool):
    def __init__(self, real: FunctionTool, fake: object) -> None:
        vars(self).update(vars(real))
        self._real, self._fake = real, fake

    def bind(self, arguments: str, context: RunContext) -> Callable[[], Awaitable[object]]:
        async def run(**keywords: Any) -> object:
            return await _call(self._fake, keywords, context)

        tool = copy.copy(self._real)
        tool._function = run
        return tool.bind(arguments, context)


async def _call(fake: object, keywords: dict[str, Any], context: RunContext) -> object:
    """A plain function runs on the loop, where it takes no simulated time."""
    if isinstance(fake, Exception):
        raise fake
    if not callable(fake):
        return fake
    parameters = inspect.signature(fake).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        keywords = {name: value for name, value in keywords.items() if name in parameters}
    keywords |= {name: context for name, each in parameters.items() if is_context(each.annotation)}
    result = fake(**keywords)
    return await result if inspect.isawaitable(result) else result
