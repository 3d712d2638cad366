"""`trio-agent replay` for a folder of calls, or for several values of an option."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..actors.errors import ConfigError
from ..trace._fields import Record
from ..trace._folder import call_name
from ..trace._measures import CUT_OFF_PAUSE
from ..trace._reader import clock_time
from ..trace._replay.trial import WAYS, sum_up, try_settings
from ..trace._report.html import in_seconds
from .common import parse_settings
from .many_calls import plural, work_through
from .terminal import printable

_MOST_SETTINGS = 64
_MOST_LISTED = 10
_DECISIONS = {
    "turn": "A turn is committed",
    "amend": "Late words join a turn",
    "drop": "The caller's words are dropped",
    "overlap": "An overlap is judged",
    "start": "The agent starts to speak",
    "write": "The agent writes",
    "hold": "The agent waits to speak",
    "pause": "The agent pauses",
    "resume": "The agent resumes",
    "cut": "The agent is cut off",
    "finish": "The agent finishes",
    "discard": "A speech is discarded",
    "tool": "A tool is called",
    "tool_error": "A tool fails",
    "handoff": "Another agent takes over",
    "close": "The call closes",
    "no_reply": "A turn gets no reply",
    "history": "Only the history differs",
}
_CANNOT_KNOW = (
    "A replay cannot know how the callers would have reacted: they speak just as they were "
    "recorded.\nA turn that no call had gets no reply, so it is missing from the latency."
)


def settings_to_try(pairs: Sequence[str], *, last_wins: bool) -> list[dict[str, Any]]:
    """Every combination of the values, which are given as `KEY=A,B` or by repeating a key."""
    values: dict[str, list[Any]] = {}
    for pair in pairs:
        given: dict[str, list[Any]] = {}
        for options in _choices(pair):
            for key, value in options.items():
                given.setdefault(key, []).append(value)
        for key, own in given.items():
            joined = own if last_wins else [*values.get(key, ()), *own]
            values[key] = [each for n, each in enumerate(joined) if each not in joined[:n]]
    if (count := math.prod(map(len, values.values()))) > _MOST_SETTINGS:
        raise ConfigError(f"--set: these make {count} combinations. Give at most {_MOST_SETTINGS}.")
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def _choices(pair: str) -> list[dict[str, Any]]:
    try:
        return [parse_settings([pair])]  # A text may have commas of its own.
    except ConfigError:
        key, _, text = pair.partition("=")
        parts = [part for part in text.strip().strip("[]").split(",") if part.strip()]
        if "," not in text or not parts:
            raise
    return [parse_settings([f"{key}={part}"]) for part in parts]


def replay_many(
    folder: Path, paths: Sequence[Path], settings: Sequence[dict[str, Any]], *, as_json: bool
) -> int:
    trials, skipped = work_through("Replayed", partial(try_settings, settings), paths)
    report: Record = sum_up(folder, settings, trials) | {
        "warnings": {call_name(t.path, folder): t.warnings for t in trials if t.warnings},
        "left_out": [{"call": call_name(each.path, folder), "why": each.why} for each in skipped],
        "limits": _CANNOT_KNOW.replace("\n", " "),
    }
    print(json.dumps(report) if as_json else "\n".join(map(printable, _lines(report))))
    differing = {each["call"] for each in report["settings"][0]["calls_changed"]}
    return int(not any(settings) and bool(differing - report["warnings"].keys()))


def _lines(report: Record) -> Iterator[str]:
    tried, calls = report["settings"], report["calls"]
    yield (
        f"Replayed {plural(calls, 'call')}, {len(report['warnings']):,} of them unfinished or "
        f"incomplete; {plural(len(report['left_out']), 'trace')} left out."
    )
    if not tried[0]["options"]:
        yield from _changes(tried[0], "The replay", calls)
        return
    yield from ("", *_trade(report), "")
    yield f"A cut-off is a turn that was ended, though the caller went on within {CUT_OFF_PAUSE} s."
    if (best := report["best"]) is not None:
        name = _named(best) or "as recorded"
        yield f"The shortest wait with about the fewest cut-offs: {name}"
    for each in tried:
        if len(tried) <= 4 or each["options"] == best:
            yield from ("", *_changes(each, _named(each["options"]), calls))
    yield from ("", *_CANNOT_KNOW.splitlines())


def _value(value: object) -> str:
    return json.dumps(False if value is None else value, ensure_ascii=False)


def _named(options: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={_value(value)}" for key, value in options.items())


def _trade(report: Record) -> Iterator[str]:
    tried = report["settings"]
    head = ["cut-offs", "end of turn", "median latency", "false pauses", "interruptions"]
    rows = [[", ".join(tried[0]["options"]), *head, "calls changed", ""]]
    for each in (report["as_recorded"], *tried):
        options = each.get("options", {})
        rows.append(
            [
                ", ".join(map(_value, options.values())) or "as recorded",
                f"{each['cut_offs']:,}",
                in_seconds(each["end_of_turn_mean"]),
                in_seconds(each["latency_median"]),
                f"{each['false_pauses']:,}",
                f"{each['interruptions']:,}",
                f"{len(each['calls_changed']):,}" if options else "",
                "<- best" if options == report["best"] else "",
            ]
        )
    return _aligned(rows)


def _changes(tried: Record, name: str, calls: int) -> Iterator[str]:
    if not (changed := tried["calls_changed"]):
        yield f"{name} changes no decision."
        return
    decisions = plural(tried["decisions_changed"], "decision")
    yield f"{name} changes {decisions}, in {len(changed):,} of {plural(calls, 'call')}:"
    rows = [
        [
            f"  {_DECISIONS.get(kind) or kind.replace('_', ' ').capitalize()}",
            *(f"{ways[way]:,}" for way in WAYS),
        ]
        for kind, ways in tried["changes"].items()
    ]
    yield from _aligned([["", *WAYS], *rows])
    yield "  The calls that change most:"
    for each in changed[:_MOST_LISTED]:
        since = clock_time(each["first_at"])
        yield f"    {each['call']}: {plural(each['decisions'], 'decision')}, from {since}"
    if len(changed) > _MOST_LISTED:
        yield f"    and {len(changed) - _MOST_LISTED:,} more, which --json lists"


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *rest in rows:
        cells = (cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells]).rstrip()
