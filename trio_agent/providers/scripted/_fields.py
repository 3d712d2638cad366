"""Checked fields for a script's entries, so that files and Python get the same errors."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any, TypeVar

import attrs

from ..._config.settings import blame, check_keys
from ...actors.errors import ConfigError, suggest

T = TypeVar("T")

REQUIRED: Any = attrs.NOTHING
MAX_SECONDS = 86400


def is_number(value: object, most: float = MAX_SECONDS) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= most


def is_list(value: object, holds: Callable[[Any], bool]) -> bool:
    return isinstance(value, list | tuple) and all(map(holds, value))


def is_text(value: object) -> bool:
    return isinstance(value, str)


def _as_tuple(value: object) -> object:
    return tuple(map(_as_tuple, value)) if isinstance(value, list | tuple) else value


def checked(default: Any, rule: str, holds: Callable[[Any], bool]) -> Any:
    """A field that may be None only if that is its default."""

    def validate(_: object, attribute: "attrs.Attribute[Any]", value: object) -> None:
        if not (holds(value) or value is default is None):
            shown = list(value) if isinstance(value, tuple) else value
            raise ConfigError(f"{attribute.name!r} must be {rule}, not {shown!r:.80}")

    return attrs.field(default=default, validator=validate, converter=_as_tuple)


def seconds(default: float | None = REQUIRED) -> Any:
    return checked(default, f"a number of seconds, from 0 to {MAX_SECONDS}", is_number)


def moments() -> Any:
    return checked((), "a list of times in seconds", lambda value: is_list(value, is_number))


def share(default: float | None) -> Any:
    return checked(default, "a number from 0 to 1", lambda value: is_number(value, 1))


def count(default: int | None) -> Any:
    rule = "a whole number, 0 or more"
    return checked(default, rule, lambda value: type(value) is int and is_number(value, math.inf))


def string(default: str | None = REQUIRED) -> Any:
    return checked(default, "text", is_text)


def strings(default: tuple[str, ...] | None) -> Any:
    return checked(default, "a list of texts", lambda value: is_list(value, is_text))


def flag(default: bool | None) -> Any:
    return checked(default, "true or false", lambda value: isinstance(value, bool))


def choice(default: str | None, names: Iterable[str]) -> Any:
    allowed = tuple(names)

    def validate(_: object, attribute: "attrs.Attribute[Any]", value: object) -> None:
        if not (value in allowed or value is default is None):
            hint = suggest(str(value), allowed)
            raise ConfigError(f"{attribute.name!r} cannot be {value!r:.80}. {hint}")

    return attrs.field(default=default, validator=validate)


def as_table(value: object) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise ConfigError(f"this must be a table, not {value!r:.80}")
    return value


def entry(kind: type[T], given: object) -> T:
    """A script's entry, from the object or from a table of its fields."""
    if isinstance(given, kind):
        return given
    values, fields = as_table(given), attrs.fields_dict(kind)  # type: ignore[arg-type]
    check_keys(values, fields)
    for name, field in fields.items():
        if field.default is REQUIRED and name not in values:
            raise ConfigError(f"the key {name!r} is missing")
    return kind(**values)


def each_of(name: str, given: object, build: Callable[[Any], T]) -> tuple[T, ...]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise ConfigError(f"{name!r} must be a list of tables: write [[{name}]], or [{{ ... }}]")
    built = []
    for number, value in enumerate(given, 1):
        with blame(f"{name} {number}"):
            built.append(build(value))
    return tuple(built)


def entries(kind: type[T], name: str, given: object) -> tuple[T, ...]:
    return each_of(name, given, lambda value: entry(kind, value))


def field(default: object, convert: Callable[[Any], object]) -> Any:
    return attrs.field(default=default, converter=convert)


def tables(kind: type, name: str) -> Any:
    return field((), lambda given: entries(kind, name, given))


def converted(name: str, convert: Callable[[Any], object], default: object) -> Any:
    """A field whose errors are given under its name."""

    def run(given: object) -> object:
        with blame(name):
            return None if given is default is None else convert(given)

    return field(default, run)


def table(kind: type, name: str, *, optional: bool = False) -> Any:
    return converted(name, lambda given: entry(kind, given), None if optional else kind())


def _are_spans(value: Any) -> bool:
    if not is_list(value, lambda span: is_list(span, is_number) and len(span) == 2):
        return False
    return all(start <= end for start, end in value) and all(a <= b for a, b in pairwise(value))


def spans() -> Any:
    return checked((), "a list of [start, end] pairs, in order", _are_spans)
