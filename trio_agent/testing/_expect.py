"""What a scenario expects, and the checks that it could be true at all."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import attrs
from attrs import field, frozen

from .._config.settings import blame, check_keys
from ..actors.errors import ConfigError, suggest
from ..actors.messages.chat import ChatItem
from ..actors.messages.events import AgentState, UserState
from ..actors.messages.metrics import Metrics
from ..providers.scripted import _fields as f
from ..session._event_hub import event_class

_LINE_STARTS = ("user", "assistant", "assistant (interrupted)", "call", "output", "error")
_NESTED = {"item": get_args(ChatItem), "metrics": get_args(Metrics)}


def _check_event_type(kind: object) -> type:
    if not isinstance(kind, str):
        raise ConfigError("the key 'type' must name a type of event")
    return event_class(kind)


def event_pattern(given: object) -> dict[str, Any]:
    pattern = dict(f.as_table(given))
    kind = _check_event_type(pattern.get("type"))
    check_keys(pattern, ["type", "within", *attrs.fields_dict(kind)])
    for key in ("t", "within"):
        if not f.is_number(pattern.get(key, 0)):
            raise ConfigError(f"{key!r} must be a number of seconds, not {pattern[key]!r:.80}")
    for key in _NESTED.keys() & pattern.keys():
        with blame(key):
            _check_nested(f.as_table(pattern[key]), {each.type: each for each in _NESTED[key]})
    return pattern


def _check_nested(pattern: Mapping[str, Any], kinds: Mapping[str, type]) -> None:
    if "type" in pattern:
        if (name := str(pattern["type"])) not in kinds:
            raise ConfigError(f"unknown type {name!r}. {suggest(name, kinds)}")
        kinds = {name: kinds[name]}
    check_keys(pattern, {"type", *(key for k in kinds.values() for key in attrs.fields_dict(k))})


def _counts(given: object) -> dict[str, int]:
    for kind, count in f.as_table(given).items():
        _check_event_type(kind)
        if type(count) is not int or count < 0:
            raise ConfigError(f"{kind!r} must be a whole number, 0 or more, not {count!r:.80}")
    return dict(f.as_table(given))


def _check_names(key: str, given: Sequence[str] | None, names: Sequence[str]) -> None:
    for name in given or ():
        if name not in names and "*" not in name:
            raise ConfigError(f"{key}: {name!r} can never occur. {suggest(name, names)}")


def _check_lines(key: str, lines: Sequence[str] | None) -> None:
    _check_names(key, [line.partition(":")[0] for line in lines or ()], _LINE_STARTS)


@frozen(kw_only=True)
class ExpectedRequest:
    """What the LLM must have been sent. Only what is given is compared."""

    input: str | None = f.string(None)
    """The newest input, as a reply's `on` sees it."""
    history: Sequence[str] | None = f.strings(None)
    system: str | None = f.string(None)
    instructions: str | None = f.string(None)
    tools: Sequence[str] | None = f.strings(None)
    contains: Sequence[str] = f.strings(())
    lacks: Sequence[str] = f.strings(())

    def __attrs_post_init__(self) -> None:
        _check_lines("history", self.history)


def _events(name: str) -> Any:
    return field(default=(), converter=lambda given: f.each_of(name, given, event_pattern))


@frozen(kw_only=True)
class Expect:
    agent_states: Sequence[str] | None = f.strings(None)
    user_states: Sequence[str] | None = f.strings(None)
    history: Sequence[str] | None = f.strings(None)
    events: Sequence[Mapping[str, Any]] = _events("events")
    no_events: Sequence[Mapping[str, Any]] = _events("no_events")
    counts: Mapping[str, int] = f.converted("counts", _counts, {})
    requests: Sequence[ExpectedRequest] = f.tables(ExpectedRequest, "requests")
    within: float = f.seconds(0.06)
    """How far numbers may be off."""

    def __attrs_post_init__(self) -> None:
        _check_names("agent_states", self.agent_states, get_args(AgentState))
        _check_names("user_states", self.user_states, get_args(UserState))
        _check_lines("history", self.history)

    @property
    def is_empty(self) -> bool:
        return self == Expect(within=self.within)
