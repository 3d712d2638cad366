"""The `trio-agent` command. Each subcommand is a module, imported only when it is used."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from ..actors.core.runtime import tuned_collector
from ..actors.errors import ConfigError, TrioAgentError, leaves, suggest
from .terminal import printable

_COMMANDS = (
    ("demo", "play a caller through the local models; needs no key and no sound card"),
    ("run", "talk to an agent by microphone, by typing, or from recordings"),
    ("simulate", "run scenarios and check what they expect"),
    ("graph", "check a graph and draw its actors and channels"),
    ("check", "try each stage of a graph against its real service"),
    ("eval", "let an LLM play callers, and check how each call went"),
    ("serve", "serve calls to browsers, phones, WebSocket clients and LiveKit rooms"),
    ("call", "ring a number, and talk to whoever answers"),
    ("replay", "decide recorded calls again, or try a setting on them"),
    ("report", "write a page about one call, or about a folder of them"),
    ("score", "measure turn taking and word errors on labelled recordings"),
    ("models", "list, download and remove local models"),
)
_INTERRUPTED = 130
_PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 if it failed, 2 for bad input."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BaseException as error:
        if not all(isinstance(each, _EXPECTED) for each in leaves(error)):
            raise
        return _report(leaves(error)[0])
    return status


_EXPECTED = (TrioAgentError, KeyboardInterrupt, BrokenPipeError)


def _dispatch(arguments: list[str]) -> int:
    commands = dict(_COMMANDS)
    if not arguments or arguments[0].startswith("-"):
        parser = _overview()
        parser.parse_args(arguments)
        parser.print_help(sys.stderr)
        return 2
    name = arguments[0]
    if name not in commands:
        raise ConfigError(f"unknown command {name!r}. {suggest(name, commands)}")
    command = importlib.import_module(f"{__name__}.{name}")
    parser = argparse.ArgumentParser(prog=f"trio-agent {name}", description=commands[name])
    command.add_arguments(parser)
    with tuned_collector():
        status: int = command.run(parser.parse_args(arguments[1:]))
    return status


def _overview() -> argparse.ArgumentParser:
    from importlib.metadata import version

    parser = argparse.ArgumentParser(
        prog="trio-agent",
        description="Run voice agents on Trio.",
        epilog="Start with `trio-agent demo`. Every command takes --help.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('trio-agent')}")
    subcommands = parser.add_subparsers(metavar="COMMAND")
    for name, summary in _COMMANDS:
        subcommands.add_parser(name, help=summary)
    return parser


def _report(error: BaseException) -> int:
    if isinstance(error, BrokenPipeError):
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    if isinstance(error, KeyboardInterrupt):
        return _INTERRUPTED
    lines = "\n".join(map(printable, str(error).splitlines()))
    print(f"trio-agent: {lines}", file=sys.stderr)
    return 2 if isinstance(error, ConfigError) else 1
