"""An eval file: its callers, and what must be true after each of their calls."""

# ruff: noqa: RUF009 - these calls make attrs fields

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from .._config.files import load_env, read_toml
from .._config.settings import blame, check_keys
from .._config.user_code import is_reference, load_object
from ..actors.errors import ConfigError, ToolError
from ..actors.messages.options import check_options, flatten
from ..graph._file import with_secrets
from ..providers.scripted import _fields as f

STATE_ROOTS = ("agent", "userdata")


def _positive(default: int) -> Any:
    return f.checked(default, "a whole number, 1 or more", lambda v: type(v) is int and v >= 1)


def _table(name: str) -> Any:
    return f.converted(name, lambda given: dict(f.as_table(given)), {})


def _state(given: object) -> dict[str, Any]:
    check_keys(f.as_table(given), STATE_ROOTS)
    return flatten(f.as_table(given))


def _arguments(given: object) -> Any:
    # A TOML date must match the text that a model writes for it.
    return json.loads(json.dumps(dict(f.as_table(given)), default=str))


@frozen(kw_only=True)
class ExpectedCall:
    name: str = f.string()
    arguments: Mapping[str, Any] = f.converted("arguments", _arguments, {})


@frozen(kw_only=True)
class Expectations:
    calls: Sequence[ExpectedCall] = f.tables(ExpectedCall, "calls")
    no_calls: Sequence[str] = f.strings(())
    state: Mapping[str, Any] = f.converted("state", _state, {})
    close_reason: str | None = f.string(None)
    criteria: Sequence[str] = f.strings(())


@frozen(kw_only=True)
class Caller:
    name: str = f.string()
    goal: str = f.string()
    manner: str = f.string("Polite and brief.")
    says: Sequence[str] = f.strings(())
    """Their first lines, word for word. The LLM takes over after them."""
    barge_in: float = f.share(0.25)
    userdata: Mapping[str, Any] = _table("userdata")
    fakes: Mapping[str, Any] = _table("fakes")
    expect: Expectations = f.table(Expectations, "expect")

    def __attrs_post_init__(self) -> None:
        if self.expect == Expectations():
            raise ConfigError("nothing would be checked: add a [caller.expect] table")


@frozen(kw_only=True)
class EvalFile:
    graph: str | None = f.string(None)
    agent: object = None
    llm: object = None
    caller_llm: object = None
    judge_llm: object = None
    caller_tts: object = "local/en_US-john-medium"
    runs: int = _positive(3)
    pass_rate: float = f.share(1.0)
    max_turns: int = _positive(20)
    options: Mapping[str, Any] = f.converted("options", lambda v: check_options(f.as_table(v)), {})
    fakes: Mapping[str, Any] = _table("fakes")
    caller: Sequence[Caller] = f.tables(Caller, "caller")

    def __attrs_post_init__(self) -> None:
        names = [each.name for each in self.caller]
        if not names:
            raise ConfigError("there is no caller: add a [[caller]] table")
        for name in (each for each in names if names.count(each) > 1):
            raise ConfigError(f"two callers are named {name!r}")


def read_eval_file(path: Path) -> EvalFile:
    table = read_toml(path, "eval")
    load_env(path.parent)
    load_env(Path())
    with blame(path):
        for key in table.keys() & {"llm", "caller_llm", "judge_llm", "caller_tts"}:
            table[key] = with_secrets(key, table[key], expand=False)
        return f.entry(EvalFile, table)


def build_fakes(given: Mapping[str, Any], base: Path) -> dict[str, object]:
    """A value is returned as it is. `{error = ...}` fails, and `{use = ...}` names a function."""

    def build(name: str, value: Any) -> object:
        keys = list(value) if isinstance(value, Mapping) else []
        if keys == ["error"]:
            return ToolError(str(value["error"]))
        if keys == ["use"] and is_reference(str(value["use"])):
            with blame(f"fakes.{name}"):
                return load_object(value["use"], base)
        return value

    return {name: build(name, value) for name, value in given.items()}
