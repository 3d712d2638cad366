"""What settings would have changed: in one call, and summed over many."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

from attrs import frozen

from ...actors.messages.options import Overrides
from .. import _measures as measures
from .._call import nearest
from .._explain import Decision
from .._fields import Record
from .._folder import call_name
from .._reader import Trace
from .compare import Replay, Replayer

WAYS = ("gone", "new", "earlier", "later")
_SAME_DECISION = 10.0
"""A decision that goes, and one like it that comes within this time, are one that has moved."""
_GOOD_ENOUGH = 0.05
"""Of the cut-offs that the best value would save, a shorter wait is worth this share."""


@frozen
class Outcome:
    """One call under one set of options."""

    counts: Counter[str]
    turn_waits: list[float]
    latencies: list[float]
    changes: Counter[tuple[str, str]]
    """By kind of decision, and way."""
    first_change: float | None = None
    unknowns: int = 0


@frozen
class Trial:
    path: Path
    warnings: tuple[str, ...]
    outcomes: list[Outcome]
    """The call as it was, and then under each of the settings."""


def try_settings(settings: Sequence[Overrides], trace: Trace) -> Trial:
    replayer = Replayer(trace)
    outcomes = [_outcome(replayer.unchanged if any(settings) else trace.records)]
    for each in settings:
        result, records = replayer.replay(each)
        outcomes.append(_outcome(records, result))
    return Trial(trace.path, trace.warnings, outcomes)


def _outcome(records: Sequence[Record], result: Replay | None = None) -> Outcome:
    turns = [each for each in records if each["type"] == "turn_committed"]
    counts = Counter(
        turns=len(turns),
        cut_offs=len(list(measures.cut_offs(records))),
        false_pauses=len(list(measures.false_pauses(records))),
        interruptions=len(list(measures.interruptions(records))),
    )
    waits = [each["t"] - each["end"] for each in turns if each["end"] is not None]
    latencies = [each.seconds for each in measures.latencies(records)]
    if result is None or result.same:
        return Outcome(
            counts, waits, latencies, Counter(), None, len(result.unknowns) if result else 0
        )
    changes = Counter(_changes(result) if result.added or result.removed else [("history", "new")])
    first = min((each.t for each in (*result.added, *result.removed)), default=0.0)
    return Outcome(counts, waits, latencies, changes, first, len(result.unknowns))


def _changes(result: Replay) -> Iterator[tuple[str, str]]:
    gone: dict[tuple[str, str, str], list[Decision]] = defaultdict(list)
    for each in result.removed:
        gone[each.kind, each.reason, each.subject].append(each)
    for each in result.added:
        alike = gone[each.kind, each.reason, each.subject]
        if (old := nearest(alike, each.t)) and abs(each.t - old.t) <= _SAME_DECISION:
            alike.remove(old)
            yield each.kind, "later" if each.t > old.t else "earlier"
        else:
            yield each.kind, "new"
    yield from ((each.kind, "gone") for alike in gone.values() for each in alike)


def sum_up(folder: Path, settings: Sequence[Overrides], trials: Sequence[Trial]) -> Record:
    names = [call_name(each.path, folder) for each in trials]
    recorded, *tried = (
        _figures(dict(zip(names, outcomes, strict=True)))
        for outcomes in zip(*(each.outcomes for each in trials), strict=True)
    )
    tried = [{"options": dict(own), **each} for own, each in zip(settings, tried, strict=True)]
    return {
        "calls": len(trials),
        "as_recorded": {key: recorded[key] for key in recorded if key not in _OF_CHANGES},
        "settings": tried,
        "best": _best([{"options": {}, **recorded}, *tried]) if len(tried) > 1 else None,
    }


_OF_CHANGES = ("decisions_changed", "changes", "calls_changed", "calls_with_unknowns")


def _figures(outcomes: Mapping[str, Outcome]) -> Record:
    counts, changes = Counter[str](), Counter[tuple[str, str]]()
    for each in outcomes.values():
        counts.update(each.counts)
        changes.update(each.changes)
    waits = [seconds for each in outcomes.values() for seconds in each.turn_waits]
    latencies = [seconds for each in outcomes.values() for seconds in each.latencies]
    changed = [(name, each) for name, each in outcomes.items() if each.changes]
    return {
        **counts,
        "end_of_turn_mean": round(fmean(waits), 3) if waits else None,
        "latency_median": measures.percentile(latencies, 50),
        "latency_p90": measures.percentile(latencies, 90),
        "decisions_changed": changes.total(),
        "changes": {
            kind: {way: changes[kind, way] for way in WAYS}
            for (kind, _), _ in changes.most_common()
        },
        "calls_changed": [
            {
                "call": name,
                "decisions": each.changes.total(),
                "first_at": round(each.first_change or 0, 2),
            }
            for name, each in sorted(changed, key=lambda pair: _gravity(pair[1]), reverse=True)
        ],
        "calls_with_unknowns": sum(bool(each.unknowns) for each in outcomes.values()),
    }


def _gravity(outcome: Outcome) -> tuple[int, int]:
    """A decision that comes or goes matters more than one that only moves."""
    changes = outcome.changes
    return sum(n for (_, way), n in changes.items() if way in ("gone", "new")), changes.total()


def _best(rows: Sequence[Record]) -> Record | None:
    """The options with the shortest wait, of those with about the fewest cut-offs."""
    counts = [row["cut_offs"] for row in rows]
    if min(counts) == max(counts):
        return None
    enough = min(counts) + _GOOD_ENOUGH * (max(counts) - min(counts))
    good = [row for row in rows if row["cut_offs"] <= enough]
    return dict(min(good, key=lambda row: row["end_of_turn_mean"] or 0.0)["options"])
