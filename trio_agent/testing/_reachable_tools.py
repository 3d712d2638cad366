"""Finds the tools that a call might come to have, before any of its code has run."""

import inspect
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, ModuleType

from ..agent import Agent
from ..tools import FunctionTool, Toolset

_LIBRARIES = tuple(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib"))
_MOST_OBJECTS = 100_000


def reachable_tools(*roots: object) -> Iterator[FunctionTool | Toolset]:
    """Those that the roots hold, or that their code mentions, as in `return Billing()`."""
    seen: dict[int, object] = {}
    waiting = list(roots)
    while waiting and len(seen) < _MOST_OBJECTS:
        if id(value := waiting.pop()) not in seen:
            seen[id(value)] = value
            waiting += _mentioned_by(value)
            if isinstance(value, FunctionTool | Toolset):
                yield value


def _mentioned_by(value: object) -> list[object]:
    if isinstance(value, Mapping | list | tuple | set):
        return list(value.values() if isinstance(value, Mapping) else value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if inspect.ismethod(value):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return [] if _is_a_librarys(value) else _mentioned_in(value)
    kind = value if isinstance(value, type) else type(value)
    if _is_a_librarys(kind) and not issubclass(kind, Agent | FunctionTool | Toolset):
        return []
    related = kind.__bases__ if value is kind else (kind,)
    return [*related, *getattr(value, "__dict__", {}).values()]


def _mentioned_in(function: FunctionType) -> list[object]:
    names = set(_names(function.__code__))
    found: list[object] = [function.__globals__.get(name, sys.modules.get(name)) for name in names]
    for module in [each for each in found if isinstance(each, ModuleType)]:
        found += [vars(module).get(name) for name in names]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # It is not bound yet.
            found.append(cell.cell_contents)
    return [*found, function.__defaults__, vars(function)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _is_a_librarys(value: type | FunctionType) -> bool:
    module = sys.modules.get(value.__module__)
    if str(value.__module__).partition(".")[0] in ("trio_agent", "builtins"):
        return True
    return str(getattr(module, "__file__", None)).startswith(_LIBRARIES)
