"""`trio-agent replay`: decide a recorded call again, or a folder of them."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from ..actors.errors import ConfigError
from ..trace import Replay, Trace, export_scenario, read_trace, replay
from ..trace._folder import find_traces, holds_many_calls
from ..trace._reader import clock_time
from .console import tell
from .replay_many import replay_many, settings_to_try
from .terminal import printable
from .views import JsonView


def add_trace_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace",
        type=Path,
        metavar="TRACE",
        help="a trace.jsonl, a call's folder, or a folder of many calls",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_trace_argument(parser)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="show what this option would change, such as interruption.min_words=2. "
        "Several values, as in endpointing.min_delay=0.3,0.6,0.9, give a table",
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="SCENARIO",
        help="write a scenario that expects what happened in the original call",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="print only events, one on each line; for a folder or a table, the figures",
    )


def open_trace(path: Path) -> Trace:
    trace = read_trace(path)
    for warning in trace.warnings:
        tell(f"trio-agent: warning: {warning}")
    return trace


def run(args: argparse.Namespace) -> int:
    is_folder = holds_many_calls(args.trace)
    choices = settings_to_try(args.set, last_wins=not is_folder)
    if is_folder or len(choices) > 1:
        if args.export is not None:
            raise ConfigError("--export takes one call, and one value for each option")
        paths = find_traces(args.trace) if is_folder else [read_trace(args.trace).path.absolute()]
        folder = args.trace if is_folder else paths[0].parent.parent
        return replay_many(folder, paths, choices, as_json=args.json)
    [settings], trace = choices, open_trace(args.trace)
    result = replay(trace, settings)
    if args.json:
        print("".join(map(JsonView().render, result.events)), end="")
        for unknown in result.unknowns:
            tell(f"From {clock_time(unknown.t)} the recording cannot tell: {unknown.why}")
        tell(_summary(result, bool(settings)))
    else:
        print(*map(printable, _lines(result)), "", _summary(result, bool(settings)), sep="\n")
    passes = args.export is None or _export(trace, args.export)
    return 0 if passes and (settings or result.same or trace.warnings) else 1


def _lines(result: Replay) -> Iterator[str]:
    added = set(result.added)
    rows = [(each.t, "-", each.text) for each in result.removed]
    rows += [(each.t, "+" if each in added else " ", each.text) for each in result.decisions]
    rows += [(each.t, "?", f"The recording cannot tell: {each.why}") for each in result.unknowns]
    for t, mark, text in sorted(rows, key=lambda row: round(row[0], 3)):
        yield f"{mark} {clock_time(t):>8}  {text}"


def _summary(result: Replay, has_settings: bool) -> str:
    if result.same:
        if has_settings:
            return "These options change no decision."
        return "The replay matches the call: the same history, and the same decisions."
    history = "is the same" if result.same_history else "differs"
    changes = (
        f"{len(result.removed)} of the call's decisions go (-), {len(result.added)} are new (+), "
        f"and the history {history}."
    )
    return f"With these options, {changes}" if has_settings else f"The replay differs: {changes}"


def _export(trace: Trace, path: Path) -> bool:
    differences = export_scenario(trace, path)
    tell(f"Wrote {path}")
    if differences:
        tell("trio-agent: a scenario cannot say all that this call did, so it does not pass yet:")
        for line in "\n".join(differences).splitlines():
            tell(f"  {line}")
    return not differences
