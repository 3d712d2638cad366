"""Decides a recorded call again, and compares the outcome."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import Any

from attrs import frozen

from ...actors.messages.events import Event
from ...actors.messages.options import Overrides, check_options
from .._call import RecordedCall, gather, within
from .._explain import Decision, decisions_in
from .._fields import Record
from .._format import RELEASE, TRACED_EVENTS
from .._privacy import comparable
from .._reader import Trace
from .context import Unknown
from .rerun import Rerun, rerun

TOLERANCE = 0.06
_LOOP_DELAY = 0.25
_AUDIBLE = ("start", "pause", "resume", "cut", "finish")
_PROVIDER_DEADLINES = (
    "timeouts.llm_first_token",
    "timeouts.tts_first_audio",
    "timeouts.stream_idle",
)


@frozen(eq=False)
class Replay:
    """Times are the same if they are within 0.06 s."""

    events: tuple[Event, ...]
    """Those of the replayed call. The last is `close`, with its history."""
    decisions: tuple[Decision, ...]
    added: tuple[Decision, ...]
    """Decisions that the original call did not make."""
    removed: tuple[Decision, ...]
    """The original call's decisions that the replay did not make."""
    same_history: bool
    unknowns: tuple[Unknown, ...]

    @property
    def same(self) -> bool:
        return self.same_history and not self.added and not self.removed


def replay(trace: Trace, options: Mapping[str, Any] | None = None) -> Replay:
    """Decide the call again, with `options` laid over all that it set.

    It runs no model and none of the application's code. It starts a Trio run of its own, so from
    async code call it in a thread.
    """
    return Replayer(trace).replay(check_options(options or {}))[0]


class Replayer:
    """Replays one call, with any number of settings."""

    def __init__(self, trace: Trace) -> None:
        self._recorded = gather(trace)

    @cached_property
    def unchanged(self) -> Sequence[Record]:
        """The decisions that settings are compared with.

        Those of another replay, so that neither the event loop's delays nor another release's
        rules count as changes. A simulated call of this release has neither.
        """
        trace = self._recorded.trace
        is_exact = trace.header["simulated"] and trace.header["release"] == RELEASE
        if is_exact and not trace.warnings:
            return trace.records
        return rerun(self._recorded, {}, 0.0).records

    def replay(self, settings: Overrides) -> tuple[Replay, Sequence[Record]]:
        """Also gives the records of the replay's decisions."""
        recorded = self._recorded
        after = rerun(recorded, settings, 0.0 if settings else _LOOP_DELAY)
        before = self.unchanged if settings else recorded.trace.records
        return _compare(recorded, settings, before, after), after.records


def _compare(
    recorded: RecordedCall, settings: Mapping[str, Any], before: Sequence[Record], after: Rerun
) -> Replay:
    trace = recorded.trace
    # An event that the call's release did not trace is no difference.
    untraced = () if settings else TRACED_EVENTS.keys() - (trace.header["events"] or ())
    known = [record for record in after.records if record["type"] not in untraced]
    decisions = decisions_in(known, trace, settings)
    added, removed = _differences(decisions, decisions_in(before, trace))
    if not settings and trace.header["release"] != RELEASE:
        # Releases settle an overlap at different times. What they do about it is still compared.
        added, removed = ([d for d in side if d.kind != "overlap"] for side in (added, removed))
    if not trace.complete:
        # Around the cut, a decision may be on one side only.
        added, removed = (
            [each for each in side if each.t < trace.duration - TOLERANCE]
            for side in (added, removed)
        )
    unknowns = [*after.unknowns, *_missed_deadlines(recorded, settings)]
    audible = [each.t for each in (*added, *removed) if each.kind in _AUDIBLE]
    if settings and audible:
        why = "the caller would have heard something else, but goes on as they did in the recording"
        unknowns.append(Unknown(min(audible), why))
    return Replay(
        events=tuple(after.events),
        decisions=tuple(decisions),
        added=tuple(added),
        removed=tuple(removed),
        same_history=_history(before, trace) == _history(after.records, trace),
        unknowns=tuple(sorted(unknowns, key=lambda each: each.t)),
    )


def _differences(new: list[Decision], old: list[Decision]) -> tuple[list[Decision], list[Decision]]:
    waiting: dict[tuple[str, str, str], list[Decision]] = {}
    for each in old:
        waiting.setdefault((each.kind, each.reason, each.subject), []).append(each)
    added = []
    for each in new:
        alike = waiting.get((each.kind, each.reason, each.subject), [])
        if twin := next(iter(within(alike, each.t, TOLERANCE)), None):
            del alike[bisect.bisect_left(alike, twin.t, key=attrgetter("t"))]
        else:
            added.append(each)
    removed = [each for alike in waiting.values() for each in alike]
    return added, sorted(removed, key=lambda each: each.t)


def _history(records: Sequence[Record], trace: Trace) -> list[tuple[str, str]]:
    if trace.complete:
        items = records[-1]["history"]
    else:
        until = trace.duration - TOLERANCE
        items = [each for each in records if each["type"] == "item" and each["t"] < until]
    if not trace.private:
        return [(item["kind"], item["text"]) for item in items]
    return [
        (kind, "" if kind in ("output", "error") else comparable(item["text"], private=True))
        for item in items
        for kind in [item["kind"]]
    ]


def _missed_deadlines(recorded: RecordedCall, settings: Mapping[str, Any]) -> Iterator[Unknown]:
    """A replay repeats the LLM's and the TTS's answers and faults, whatever the deadlines."""
    for key in (each for each in _PROVIDER_DEADLINES if each in settings):
        for speech in recorded.speeches.values():
            faults = speech.of_type("fault")
            if faults or _longest_wait(speech.output, key) > settings[key]:
                why = f"{key} might change this speech's retries, which are replayed as they were"
                yield Unknown(speech.t, why)
                break


def _longest_wait(output: list[Record], key: str) -> float:
    marks = {record.get("name", record["type"]): record["t"] for record in reversed(output)}
    if key == "timeouts.llm_first_token":
        times = [marks.get(name) for name in ("llm_request", "first_token")]
    elif key == "timeouts.tts_first_audio":
        times = [marks.get("synthesis_began", marks.get("tts_text")), marks.get("first_audio")]
    else:
        times = [each["t"] for each in output if each["type"] in ("speech_text", "tts_audio")]
    known = [time for time in times if time is not None]
    return max((b - a for a, b in pairwise(known)), default=0.0)
