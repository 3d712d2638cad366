"""The arguments that several commands share."""

import argparse
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._config.files import load_env
from .._config.settings import blame
from ..actors.errors import ConfigError
from ..actors.messages.options import check_options
from ..graph import Graph

_GREETING = "Hello! Ask me something, such as why the sky is blue. Then try interrupting my answer."


def add_graph_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "graph",
        nargs="?",
        metavar="GRAPH",
        help="a graph file, in TOML or Python (default: the local models)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set an option, such as interruption.min_words=2; may be repeated",
    )


def load_graph(args: argparse.Namespace, *, greets: bool = True) -> Graph:
    """The graph that `add_graph_arguments` asked for, with its `--set` options.

    With no file, the agent tells a newcomer what to try, if it `greets`.
    """
    options = parse_settings(args.set)
    if args.graph is not None:
        return Graph.load(args.graph).with_options(options)
    load_env(Path())
    return Graph(options=options, agent={"greeting": _GREETING} if greets else None)


def parse_settings(pairs: Iterable[str] | None) -> dict[str, Any]:
    """Checked options from `KEY=VALUE` pairs. A value is TOML, or else plain text."""
    options: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, text = pair.partition("=")
        with blame("--set"):
            if not equals:
                raise ConfigError(f"{pair!r} must be KEY=VALUE, as in interruption.min_words=2")
            options |= check_options({key.strip().removeprefix("options."): _value(text.strip())})
    return options


def _value(text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    try:
        return tomllib.loads(f"value = {'0' if text.startswith('.') else ''}{text}")["value"]
    except (ValueError, RecursionError):
        return text
