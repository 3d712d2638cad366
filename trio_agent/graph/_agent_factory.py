"""From a graph's `agent` to a function that makes a new agent for each call."""

import copy
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._config.settings import blame, check_keys, construct
from .._config.user_code import load_object
from ..actors.errors import ConfigError, describe
from ..tools import FunctionTool, Toolset
from ..tools.toolset import as_tool

if TYPE_CHECKING:
    from ..agent import Agent

_TEXT_KEYS = ("instructions", "greeting", "voicemail", "language")
_AUDIO_KEYS = ("hold_audio", "background_audio")


def agent_factory(spec: object, base: Path | None) -> "Callable[[], Agent]":
    table = spec if isinstance(spec, Mapping) else {"use": spec}
    with blame("agent"):
        check_keys(table, (*_TEXT_KEYS, *_AUDIO_KEYS, "pronunciations", "use", "tools", "mcp"))
        settings: dict[str, object] = {
            key: _text(key, table[key]) for key in _TEXT_KEYS if key in table
        }
        settings |= {key: _audio_file(key, table[key], base) for key in _AUDIO_KEYS if key in table}
        if "pronunciations" in table:
            settings["pronunciations"] = _pronunciations(table["pronunciations"])
        tools = [*_tools(table.get("tools", []), base), *_servers(table.get("mcp", []), base)]
        make = _maker(table.get("use"), base)

    def make_agent() -> "Agent":
        agent = make()
        for key, value in settings.items():
            setattr(agent, key, value)
        if tools:
            agent.tools = (*agent.tools, *tools)
        return agent

    return make_agent


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise ConfigError(f"{key!r} must be text in quotes, not {value!r}")
    return value


def _audio_file(key: str, value: object, base: Path | None) -> Path:
    path = (base or Path()) / Path(_text(key, value)).expanduser()
    if not path.is_file():
        raise ConfigError(f"{key}: there is no file {path}")
    return path


def _pronunciations(given: object) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise ConfigError("""'pronunciations' must be a table, as in { Nguyen = "win" }""")
    return {word: _text(f"pronunciations.{word}", said) for word, said in given.items()}


def _tools(given: object, base: Path | None) -> list[FunctionTool | Toolset]:
    with blame("tools"):
        members = given if isinstance(given, list | tuple) else [given]
        found = [load_object(each, base) if isinstance(each, str) else each for each in members]
        groups = [each if isinstance(each, list | tuple) else [each] for each in found]
        return [as_tool(each) for group in groups for each in group]


def _servers(given: object, base: Path | None) -> list[Toolset]:
    servers: list[Toolset] = []
    for position, table in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        from ..tools.mcp import MCPToolset

        with blame(f"mcp {position}"):
            if not isinstance(table, Mapping):
                raise ConfigError("this must be a table with a 'command' or a 'url'")
            folder = {"cwd": base} if "command" in table else {}
            servers.append(construct(MCPToolset, {**folder, **table}, base))
    return servers


def _maker(use: Any, base: Path | None) -> "Callable[[], Agent]":
    if use is None:
        return _plain_agent
    from ..agent import Agent

    source = load_object(use, base) if isinstance(use, str) else use
    name = use if isinstance(use, str) else getattr(use, "__name__", repr(use))
    if isinstance(source, Agent):
        return lambda: _copy_of(source)
    if not callable(source) or (isinstance(source, type) and not issubclass(source, Agent)):
        raise ConfigError(f"{name} must be an Agent class, an Agent, or a function that makes one")
    try:
        inspect.signature(source).bind()
    except TypeError as error:
        raise ConfigError(f"{name} must work with no arguments: {error}") from None
    return lambda: _call(source, name)


def _plain_agent() -> "Agent":
    from ..agent import Agent

    return Agent()


def _call(make: Callable[[], object], name: str) -> "Agent":
    from ..agent import Agent

    try:
        agent = make()
    except Exception as error:
        raise ConfigError(f"{name} could not make an agent: {describe(error)}") from error
    if not isinstance(agent, Agent):
        raise ConfigError(f"{name} must return an Agent, not {type(agent).__name__}")
    return agent


def _copy_of(agent: "Agent") -> "Agent":
    """Its own lists, dicts and sets are copied too, so that calls do not see each other's."""
    clone = copy.copy(agent)
    for key, value in vars(agent).items():
        if isinstance(value, list | dict | set):
            vars(clone)[key] = copy.copy(value)
    return clone
