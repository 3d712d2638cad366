"""Checks the user's own actors, and the edges that they name."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias

from .._config.settings import blame, check_keys
from .._config.user_code import load_object
from ..actors.errors import ConfigError
from ..actors.topology import EDGES

ActorFunction: TypeAlias = Callable[..., Awaitable[None]]
_ByEdge: TypeAlias = Mapping[str, tuple[ActorFunction, ...]]

ACTOR_PLACES = (*(name for name, edge in EDGES.items() if edge.in_line), "events")
"""An actor on `events` has an outbox like the others, but only watches."""
WATCHABLE = tuple(name for name, edge in EDGES.items() if edge.watchable)


def actor_name(actor: object) -> str:
    if isinstance(actor, partial):
        return actor_name(actor.func)
    return getattr(actor, "__name__", type(actor).__name__)


def wants_session(actor: ActorFunction) -> bool:
    return "session" in inspect.signature(actor).parameters


def with_session(actor: ActorFunction, session: object) -> ActorFunction:
    """The actor as a function of its channels alone, wherever its `session` parameter stands."""
    if not wants_session(actor):
        return actor
    place = list(inspect.signature(actor).parameters).index("session")

    def call(*channels: object) -> Awaitable[None]:
        if place < len(channels):
            return actor(*channels[:place], session, *channels[place:])
        return actor(*channels, session=session)

    return call


def build_in_line(given: Mapping[str, object], base: Path | None) -> _ByEdge:
    with blame("actor"):
        for edge in given:
            if edge in WATCHABLE and edge not in ACTOR_PLACES:
                raise ConfigError(f"no actor can stand on {edge!r}, but one can watch it")
        built = _build(given, ACTOR_PLACES, ("inbox", "outbox"), base)
    return MappingProxyType(dict.fromkeys(ACTOR_PLACES, ()) | built)


def build_watchers(given: Mapping[str, object], base: Path | None) -> _ByEdge:
    with blame("watch"):
        return MappingProxyType(_build(given, WATCHABLE, ("inbox",), base))


def _build(
    given: Mapping[str, object], edges: Sequence[str], channels: Sequence[str], base: Path | None
) -> dict[str, tuple[ActorFunction, ...]]:
    if not isinstance(given, Mapping):
        raise ConfigError('give actors by edge, as in {"transcripts": [function]}')
    check_keys(given, edges)
    return {
        edge: tuple(
            _checked(each, channels, base)
            for each in (members if isinstance(members, list | tuple) else [members])
        )
        for edge, members in given.items()
    }


def _checked(given: object, channels: Sequence[str], base: Path | None) -> ActorFunction:
    actor: Any = load_object(given, base) if isinstance(given, str) else given
    name = given if isinstance(given, str) else actor_name(given)
    problem = ConfigError(
        f"{name} must be a function like `async def name({', '.join(channels)})`. "
        "It may also take `session`."
    )
    if not any(map(inspect.iscoroutinefunction, (actor, type(actor).__call__))):
        raise problem
    signature = inspect.signature(actor)
    others = [each for each in signature.parameters.values() if each.name != "session"]
    try:
        signature.replace(parameters=others).bind(*channels)
    except TypeError:
        raise problem from None
    checked: ActorFunction = actor
    return checked
