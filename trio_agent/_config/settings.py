"""Checking a table of settings against the constructor that takes them."""

import datetime
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

from ..actors.errors import ConfigError, describe, suggest

T = TypeVar("T")

_SECRET = re.compile(
    r"(?i)(^|[_-])(api[_-]?key|key|token|secret|password|passwd|authorization|cookie)$"
)
_PLAIN_NAMES = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    Path: "a path",
}


def is_secret(key: str) -> bool:
    return _SECRET.search(key) is not None


@contextmanager
def blame(where: object) -> Iterator[None]:
    """Put a file or a key in front of any `ConfigError` from the block."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from error.__cause__


def check_keys(table: Mapping[str, Any], allowed: Collection[str]) -> None:
    for key in table:
        if key not in allowed:
            hint = suggest(str(key), allowed) if allowed else "No settings are taken here."
            raise ConfigError(f"unknown key {key!r}. {hint}")


def construct(make: Callable[..., T], settings: Mapping[str, Any], base: Path | None) -> T:
    """Call `make` with the settings as keywords, once their names and types are checked."""
    parameters = _parameters(make)
    named = {p.name: p for p in parameters if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
    if not any(p.kind is p.VAR_KEYWORD for p in parameters):
        check_keys(settings, named)
    for name, parameter in named.items():
        if parameter.default is parameter.empty and name not in settings:
            raise ConfigError(f"the key {name!r} is missing")
    checked = {
        key: _checked(key, value, named[key].annotation, base) if key in named else value
        for key, value in settings.items()
    }
    try:
        return make(**checked)
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(describe(error)) from error


def _parameters(make: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(make, eval_str=True).parameters.values())
    except (NameError, AttributeError, TypeError):
        # Hints that exist only for type checkers stay strings, and go unchecked.
        return list(inspect.signature(make).parameters.values())


def _checked(key: str, value: object, hint: Any, base: Path | None) -> object:
    if hint is inspect.Parameter.empty or isinstance(hint, str):
        return value
    if type(value) in _members(hint):
        return value
    if isinstance(value, str) and Path in _members(hint):
        return (base or Path()) / Path(value).expanduser()
    import pydantic

    try:
        text = json.dumps(value, default=_date_as_table)
        config = pydantic.ConfigDict(arbitrary_types_allowed=True)
        adapter = pydantic.TypeAdapter(hint, config=config)
    except (TypeError, ValueError, pydantic.PydanticUserError):
        return value
    try:
        converted = adapter.validate_json(text, strict=True)
    except pydantic.ValidationError:
        shown = "" if is_secret(key) or isinstance(value, dict | list) else f", not {value!r}"
        raise ConfigError(f"{key!r} must be {_in_words(hint)}{shown}") from None
    return converted if isinstance(converted, tuple | Enum) else value


def _date_as_table(value: object) -> object:
    """TOML has dates and JSON has none. Other objects come from Python, and go unchecked."""
    if isinstance(value, datetime.date | datetime.time):
        return {"date": value.isoformat()}
    raise TypeError


def _members(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def _in_words(hint: Any) -> str:
    names = [_one_in_words(each) for each in _members(hint) if each is not type(None)]
    return " or ".join(dict.fromkeys(names))


def _one_in_words(hint: Any) -> str:
    origin, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Literal:
        return f"one of {', '.join(map(repr, inner))}"
    if origin in _PLAIN_NAMES or not isinstance(origin, type):
        return _PLAIN_NAMES.get(origin, str(hint))
    if issubclass(origin, Mapping):
        return "a table" + (f" whose values are {_in_words(inner[1])}" if inner else "")
    if inner and issubclass(origin, Collection):
        return f"a list in which each item is {_in_words(inner[0])}"
    return "anything" if hint is Any or hint is object else f"a {origin.__name__}"
