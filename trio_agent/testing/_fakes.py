"""Stand-ins for an agent's tools. The model still sees the real schema, and is held to it."""

import copy
import difflib
import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from ..actors.errors import ConfigError
from ..tools import FunctionTool, RunContext
from ..tools.arguments import is_context

_Swap = Callable[[FunctionTool], FunctionTool]


class Fakes(dict[str, _Swap]):
    """Notes the names that the session asks about, so that a mistyped one can be reported."""

    def __init__(self, fakes: Mapping[str, object]) -> None:
        super().__init__({name: partial(_FakedTool, fake=fake) for name, fake in fakes.items()})
        self._real: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self._real.add(str(name))
        return super().__contains__(name)

    def check_names(self) -> None:
        """A name like no other passes: it may belong to an agent that this call never reached."""
        for name in sorted(self.keys() - self._real):
            for real in difflib.get_close_matches(name, self._real - self.keys(), 1, 0.85):
                raise ConfigError(f"no tool is named {name!r}, to be faked. Did you mean {real!r}?")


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
