"""From what happened in each call to the figures for each kind of clip."""

import math
import re
from collections.abc import Sequence
from statistics import mean, median
from typing import Any

from ..actors.text.words import bare, split_words
from .calls import Outcome
from .labels import MUST_STOP, TURN

_UNANSWERED_WAIT = 3.0
"""What a turn that was never answered adds to the mean, so that losing it is no gain."""


def figures(outcomes: Sequence[Outcome]) -> dict[str, dict[str, Any]]:
    by_kind: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        by_kind.setdefault(outcome.kind, []).append(outcome)
    return {
        kind: {"clips": len(some), **(_turns(some) if kind == TURN else _overlaps(kind, some))}
        for kind, some in sorted(by_kind.items())
    }


def _turns(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    cut_off = [each.name for each in outcomes if any(at < each.speech_end for at, _ in each.turns)]
    waits = {
        each: min(
            (at - each.speech_end for at, _ in each.turns if at >= each.speech_end), default=None
        )
        for each in outcomes
    }
    unanswered = [each.name for each in outcomes if waits[each] is None]
    pairs = [(each.text, " ".join(text for _, text in each.turns)) for each in outcomes]
    # "Twenty" against "20" is no error of hearing.
    comparable = [
        (_words(truth), _words(heard))
        for truth, heard in pairs
        if truth and bool(re.search(r"\d", truth)) == bool(re.search(r"\d", heard))
    ]
    count = sum(len(truth) for truth, _ in comparable)
    errors = sum(edit_distance(truth, heard) for truth, heard in comparable)
    return {
        "cut_off": len(cut_off) / len(outcomes),
        "unanswered": len(unanswered) / len(outcomes),
        "mean_wait": mean(
            _UNANSWERED_WAIT if waits[o] is None else waits[o] or 0 for o in outcomes
        ),
        "word_errors": errors / count if count else None,
        "words": count,
        "wrong": list(dict.fromkeys(cut_off + unanswered)),
    }


def _overlaps(kind: str, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    must_stop = kind in MUST_STOP
    wrong = [each.name for each in outcomes if {each.was_cut, bool(each.turns)} != {must_stop}]
    silences = [math.inf if each.silent_at is None else each.silent_at for each in outcomes]
    result: dict[str, Any] = {"right": 1 - len(wrong) / len(outcomes)}
    if must_stop:
        result["silent_in"] = median(silences) if median(silences) < math.inf else None
    else:
        result["never_paused"] = silences.count(math.inf) / len(outcomes)
    return result | {"wrong": wrong}


def _words(text: str) -> list[str]:
    return [bare(word) for word in split_words(re.sub(r"[-.–—/]", " ", text))]


def edit_distance(truth: Sequence[str], heard: Sequence[str]) -> int:
    """The fewest words to add, drop or replace."""
    previous = list(range(len(truth) + 1))
    for word in heard:
        current = [previous[0] + 1]
        for index, wanted in enumerate(truth):
            replace = previous[index] + (word != wanted)
            current.append(min(replace, previous[index + 1] + 1, current[-1] + 1))
        previous = current
    return previous[-1]
