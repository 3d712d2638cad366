"""The entries of a script."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import attrs
from attrs import field, frozen

from ..._settings import blame, check_keys, construct
from ...actors.errors import ConfigError

T = TypeVar("T")


def is_time(_: object, attribute: "attrs.Attribute[Any]", value: float | None) -> None:
    if value is not None and not 0 <= value < math.inf:
        raise ConfigError(f"{attribute.name!r} must be a number of seconds, 0 or more, not {value}")


def matches(pattern: str, text: str) -> bool:
    """The whole text, with `*` for anything."""
    first, *rest = pattern.split("*")
    text = text.strip()
    if not rest:
        return text == first
    # Atomic groups keep a pattern with many stars from backtracking for ever.
    middle = "".join(f"(?>.*?{re.escape(part)})" for part in rest[:-1])
    return (
        re.fullmatch(f"{re.escape(first)}{middle}.*{re.escape(rest[-1])}", text, re.S) is not None
    )


def entries(kind: type[T], name: str, given: Iterable[T | Mapping[str, Any]]) -> tuple[T, ...]:
    """Script entries from objects or from tables."""
    built = []
    for number, entry in enumerate(given, 1):
        with blame(f"{name} {number}"):
            if not isinstance(entry, (kind, Mapping)):
                raise ConfigError(f"this must be a table, not {entry!r}")
            built.append(construct(kind, entry, None) if isinstance(entry, Mapping) else entry)
    return tuple(built)


@frozen(kw_only=True)
class Utterance:
    """One sound from the user. Without text it is noise."""

    start: float = field(validator=is_time)
    end: float = field(validator=is_time)
    text: str | None = None
    stt_delay: float = field(default=0.2, validator=is_time)
    interim: bool = True
    vad: bool = True
    complete: float = 1.0
    overlap: Literal["interruption", "backchannel"] = "interruption"

    def __attrs_post_init__(self) -> None:
        if self.end < self.start:
            raise ConfigError(f"'end' ({self.end}) is before 'start' ({self.start})")


@frozen(kw_only=True)
class Reply:
    """One answer from the LLM, used when `on` matches the newest input."""

    on: str = "*"
    text: str | Sequence[str] = ""
    calls: Sequence[Mapping[str, str]] = ()
    ttft: float = field(default=0.1, validator=is_time)
    duration: float = field(default=0.3, validator=is_time)
    error: Literal["retryable", "fatal", "stall"] | None = None
    times: int | None = None
    cancel_delay: float = field(default=0.0, validator=is_time)

    def __attrs_post_init__(self) -> None:
        for call in self.calls:
            with blame("calls"):
                check_keys(call, ("name", "arguments"))
                if "name" not in call:
                    raise ConfigError("the key 'name' is missing")
