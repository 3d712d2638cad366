"""The figures of many calls. The page, the JSON and the CSV are all made from these."""

import bisect
import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Any

from ...actors.messages.latency import LATENCY_PARTS
from .._fields import Record
from .._folder import Skipped, call_name
from .._measures import percentile
from .summary import SLOW, UNFINISHED, CallSummary, is_slow

COUNTED = {
    "slow_replies": "Slow replies",
    "cut_offs": "Cut-offs",
    "false_pauses": "False pauses",
    "interruptions": "Interruptions",
    "long_silences": "Long silences",
    "stalls": "Stalls",
    "late_audio": "Late audio",
    "not_understood": "Not understood",
    "provider_errors": "Provider errors",
    "tool_errors": "Tool errors",
    "other_errors": "Other errors",
}
_EDGES = (0.5, 0.75, 1, 1.5, 2, 3, 5)
RANGES = (
    f"under {_EDGES[0]} s",
    *(f"{low} to {high} s" for low, high in pairwise(_EDGES)),
    f"{_EDGES[-1]} s or more",
)
_STARTS_A_FORMULA = ("=", "+", "-", "@")


def latency_range(seconds: float) -> str:
    return RANGES[bisect.bisect(_EDGES, round(seconds, 3))]


def figures(folder: Path, calls: Sequence[CallSummary], skipped: Sequence[Skipped]) -> Record:
    return {
        "format": "trio-agent-report",
        "version": 1,
        "totals": {
            "calls": len(calls),
            "unfinished": sum(call.ended == UNFINISHED for call in calls),
            "damaged": len(skipped),
            "duration": round(sum(call.duration for call in calls), 3),
            "ended": dict(Counter(call.ended for call in calls).most_common()),
            "latency": _latency(calls),
            **{kind: _counted(kind, calls) for kind in COUNTED},
            "slow_replies": _slow_replies(calls),
            "providers": _spreads(call.timings for call in calls),
            "tools": _spreads(call.tool_times for call in calls),
            **_usage(calls),
        },
        "calls": [_row(folder, call) for call in calls],
        "damaged": [{"call": call_name(each.path, folder), "why": each.why} for each in skipped],
    }


def _spread(values: Sequence[float]) -> Record:
    shares = {"median": 50, "p90": 90, "p99": 99, "max": 100}
    return {"count": len(values), **{name: percentile(values, n) for name, n in shares.items()}}


def _spreads(tables: Iterable[Mapping[str, Sequence[float]]]) -> Record:
    joined: dict[str, list[float]] = defaultdict(list)
    for table in tables:
        for name, values in table.items():
            joined[name] += values
    return {name: _spread(joined[name]) for name in sorted(joined)}


def _latency(calls: Sequence[CallSummary]) -> Record:
    waits = [seconds for call in calls for _, seconds in call.waits]
    ranges, slow = Counter(map(latency_range, waits)), sum(map(is_slow, waits))

    def mean(tables: Sequence[Counter[str]], count: int) -> Record:
        return {k: round(sum(t[k] for t in tables) / max(count, 1), 3) for k in LATENCY_PARTS}

    return {
        **_spread(waits),
        "ranges": {name: ranges[name] for name in RANGES},
        "mean_parts": mean([call.parts for call in calls], len(waits)),
        "mean_parts_of_slow": mean([call.slow_parts for call in calls], slow),
    }


def _counted(kind: str, calls: Sequence[CallSummary]) -> Record:
    found = [[each.subject for each in call.findings if each.kind == kind] for call in calls]
    subjects = Counter(subject for own in found for subject in own if subject)
    counts = {"count": sum(map(len, found)), "calls": sum(map(bool, found))}
    return {**counts, "by": dict(subjects.most_common())}


def _slow_replies(calls: Sequence[CallSummary]) -> Record:
    """The cause that costs callers the most time comes first, not the one that is used most."""
    waits = defaultdict(list)
    for each in (each for call in calls for each in call.findings if each.kind == "slow_replies"):
        waits[each.subject].append(each.seconds)
    causes = sorted(waits, key=lambda name: sum(SLOW - seconds for seconds in waits[name]))
    return _counted("slow_replies", calls) | {
        "by": {name: len(waits[name]) for name in causes},
        "mean_latency": {name: round(fmean(waits[name]), 3) for name in causes},
    }


def _usage(calls: Sequence[CallSummary]) -> Record:
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        for name, table in call.usage.items():
            sums[name].update(table)
    tables = {name: {k: round(v, 3) for k, v in sums[name].items()} for name in sorted(sums)}
    return {"usage": tables.pop("", {}), "usage_by_provider": tables}


def _row(folder: Path, call: CallSummary) -> Record:
    waits, worst = [seconds for _, seconds in call.waits], call.worst
    counts = Counter(each.kind for each in call.findings)
    return {
        "call": call_name(call.path, folder),
        **call.facts,
        "duration": round(call.duration, 3),
        "ended": call.ended,
        "score": call.score,
        "worst": worst and worst.text,
        "worst_at": worst and round(worst.t, 2),
        "replies": len(waits),
        "latency_median": percentile(waits, 50),
        "latency_max": percentile(waits, 100),
        **{kind: counts[kind] for kind in COUNTED},
        **{key: round(value, 3) for key, value in call.usage[""].items()},
        "warnings": "; ".join(call.warnings),
    }


def calls_csv(report: Record) -> str:
    columns = list(dict.fromkeys(key for row in report["calls"] for key in row))
    return _csv([columns, *([row.get(key) for key in columns] for row in report["calls"])])


def totals_csv(report: Record) -> str:
    damaged = ((f"damaged.{each['call']}", each["why"]) for each in report["damaged"])
    return _csv([("figure", "value"), *_flattened(report["totals"]), *damaged])


def _flattened(table: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a caller's "=..." as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_STARTS_A_FORMULA)
    return f"'{cell}" if is_formula else cell
