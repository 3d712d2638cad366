"""`trio-agent simulate`: run scenarios, and check what they expect."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import trio

from .._config.settings import blame
from ..actors.core.clock import SkippingClock
from ..actors.errors import ConfigError
from ..graph._agent_factory import agent_factory
from ..testing import Result, Scenario, simulate
from .terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenarios", nargs="+", type=Path, metavar="SCENARIO", help="a file, or a folder of them")
    add("--agent", metavar="FILE:CLASS", help="your own agent, in place of the scenario's")
    add("--json", action="store_true", help="print only events, one per line")
    add("--out", type=Path, metavar="DIR", help="record each call in DIR/NAME/")
    add("--timeline", action="store_true", help="print the timeline of those that hold, too")


def run(args: argparse.Namespace) -> int:
    scenarios = {path: Scenario.load(path) for path in _files(args.scenarios)}
    if args.out is not None:
        _prepare_folders(args.out, list(scenarios))
    make_agent = agent_factory(args.agent, None) if args.agent else lambda: None
    if not args.agent:
        # Scripted faults are on the timeline. A traceback is of use only for the user's own code.
        logging.getLogger("trio_agent").addHandler(logging.NullHandler())
    held = 0
    for path, scenario in scenarios.items():
        folder = None if args.out is None else args.out / path.stem
        with blame(path):
            call = partial(simulate, scenario, make_agent(), record=folder)
            held += _report(path, trio.run(call, clock=SkippingClock()), args)
    if not args.json:
        unchecked = sum(each.expect.is_empty for each in scenarios.values())
        note = f" ({unchecked} with nothing in [expect])" if unchecked else ""
        print(f"{held} of {len(scenarios)} scenarios hold{note}")
    return 0 if held == len(scenarios) else 1


def _files(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
        elif found := sorted(p for p in path.rglob("[!.]*.[Tt][Oo][Mm][Ll]") if p.is_file()):
            files += found
        else:
            raise ConfigError(f"{path}: this folder has no .toml files")
    return files


def _prepare_folders(out: Path, paths: Sequence[Path]) -> None:
    first: dict[str, Path] = {}
    for path in paths:
        if (other := first.setdefault(path.stem.casefold(), path)) != path:
            raise ConfigError(f"{other} and {path} would both be recorded in {out / path.stem}")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(f"--out: cannot make the folder {out}: {error.strerror}") from None


def _report(path: Path, result: Result, args: argparse.Namespace) -> bool:
    differences, unchecked = result.differences(), result.scenario.expect.is_empty
    verdict = "FAIL" if differences else "ran " if unchecked else "ok  "
    lines = [f"{verdict} {path}", *(f"  {line}" for d in differences for line in d.splitlines())]
    if args.json:
        for event in result.events:
            print(json.dumps(event.to_dict()))
        if differences:
            print(*map(printable, lines), sep="\n", file=sys.stderr)
    else:
        if differences or unchecked or args.timeline:
            lines += ["", *result.timeline().splitlines(), ""]
        print(*map(printable, lines), sep="\n")
    return not differences
