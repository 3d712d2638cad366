"""From a graph file, in TOML or Python, to the arguments of `Graph`."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from .._config.files import load_env, read_toml
from .._config.settings import blame, check_keys, is_secret
from .._config.user_code import load_module
from ..actors.errors import ConfigError
from ..actors.messages.options import check_options

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD_IN_URL = re.compile(r"\w+://[^/@\s]*:[^/@\s]+@")
# Elsewhere, as in a prompt, "${...}" is only text.
_EXPANDED_KEYS = ("base_url", "url", "headers", "env", "args")


def read_graph_file(path: Path, stages: Collection[str]) -> dict[str, Any]:
    table = read_toml(path, "graph")
    _load_env_for(path)
    with blame(path):
        table = {key: with_secrets(key, value, expand=False) for key, value in table.items()}
        _check_top_keys(table, [*stages, "realtime"])
        table |= _actors_by_edge(_tables(table.pop("actor", []), "actor"))
        if servers := _tables(table.pop("mcp", []), "mcp"):
            table["agent"] = _with_servers(table.get("agent", {}), servers)
    return table


def load_graph_module(path: Path) -> ModuleType:
    _load_env_for(path)
    return load_module(path)


def defined_in(module: ModuleType, name: str) -> object:
    """The value of a variable, or None. The line `import agent` does not define an agent."""
    value = getattr(module, name, None)
    return None if isinstance(value, ModuleType) else value


def only_agent_class(module: ModuleType) -> type | None:
    from ..agent import Agent

    classes = [each for each in vars(module).values() if isinstance(each, type)]
    agents = [each for each in dict.fromkeys(classes) if Agent in each.__mro__[1:]]
    agents = [each for each in agents if each.__module__ == module.__name__] or agents
    if len(agents) > 1:
        names = [each.__name__ for each in agents]
        raise ConfigError(
            f"there are several agents ({', '.join(names)}). "
            f"Say which one answers, with a line such as `agent = {names[0]}`."
        )
    return agents[0] if agents else None


def _load_env_for(path: Path) -> None:
    load_env(path.parent)
    load_env(Path())


def _check_top_keys(table: dict[str, Any], stages: Collection[str]) -> None:
    allowed = [*stages, "agent", "options", "actor", "mcp"]
    for key in table.keys() - allowed:
        if key in ("instructions", "greeting", "voicemail", "language", "tools"):
            raise ConfigError(f"the key {key!r} belongs under [agent]")
        if _is_option(key, table[key]):
            raise ConfigError(f"the key {key!r} belongs under [options]")
    check_keys(table, allowed)
    for section, inner in table.items():
        # A user's own provider may well wrap another, and take its stage's name as a key.
        if isinstance(inner, dict) and (section == "agent" or ":" not in str(inner.get("use"))):
            for key in inner.keys() & stages:
                raise ConfigError(
                    f"{section}: the key {key!r} belongs at the top, before any [table] line"
                )


def _is_option(key: str, value: object) -> bool:
    try:
        return bool(check_options({key: value}))
    except ConfigError:
        return False


def _tables(value: object, key: str) -> list[dict[str, Any]]:
    tables: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in tables):
        raise ConfigError(f"{key!r} must be written as [[{key}]] tables")
    return tables


def _actors_by_edge(tables: list[dict[str, Any]]) -> dict[str, dict[str, list[str]]]:
    found: dict[str, dict[str, list[str]]] = {"actors": {}, "watch": {}}
    for position, table in enumerate(tables, 1):
        with blame(f"actor {position}"):
            check_keys(table, ("use", "on", "watch"))
            if not isinstance(table.get("use"), str):
                raise ConfigError(
                    ''''use' must be given as text, as in use = "filters.py:redact"'''
                )
            for edge in _edges_of(table):
                kind = "watch" if "watch" in table else "actors"
                found[kind].setdefault(edge, []).append(table["use"])
    return found


def _edges_of(table: dict[str, Any]) -> list[str]:
    if "watch" not in table:
        if not isinstance(table.get("on"), str):
            raise ConfigError(
                """'on' must be given as text, as in on = "transcripts". """
                'An actor that only listens has watch = "transcripts" instead.'
            )
        return [table["on"]]
    if "on" in table:
        raise ConfigError("give 'on' or 'watch', not both")
    edges = table["watch"] if isinstance(table["watch"], list) else [table["watch"]]
    if not edges or not all(isinstance(each, str) for each in edges):
        raise ConfigError(''''watch' must name an edge or a list of them, as in watch = "voice"''')
    return edges


def _with_servers(agent: object, servers: list[dict[str, Any]]) -> dict[str, Any]:
    table = agent if isinstance(agent, dict) else {"use": agent}
    return table | {"mcp": _tables(table.get("mcp", []), "agent.mcp") + servers}


def with_secrets(name: str, value: Any, *, expand: bool) -> Any:
    """Refuse secrets that are written out, and fill in `${NAME}` from the environment."""
    key = name.rpartition(".")[2]
    expand = expand or key in _EXPANDED_KEYS or is_secret(key)
    if isinstance(value, dict):
        return {k: with_secrets(f"{name}.{k}", v, expand=expand) for k, v in value.items()}
    if isinstance(value, list):
        return [with_secrets(name, each, expand=expand) for each in value]
    if not (expand and isinstance(value, str)):
        return value
    if (is_secret(key) or _PASSWORD_IN_URL.match(value)) and not _VARIABLE.search(value):
        raise ConfigError(
            f"{name}: a secret must not be written in a graph file. Put it in the environment or "
            'in a .env file, and remove this line or refer to it as "${NAME}".'
        )
    return _VARIABLE.sub(lambda match: _variable(match[1], name), value)


def _variable(variable: str, key: str) -> str:
    if not os.environ.get(variable):
        raise ConfigError(f"{key}: {variable} is not set. Export it, or put it in a .env file.")
    return os.environ[variable]
