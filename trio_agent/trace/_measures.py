"""What a call was like for the caller: their waits, being cut off, and silences."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from attrs import define, field, frozen

from ..actors.messages.latency import LATENCY_PARTS, Wait, caller_wait
from ..actors.messages.reasons import Reason
from ._call import RecordedCall, RecordedSpeech
from ._fields import Record
from ._reader import Trace
from ._reasons import RAN_OUT

CUT_OFF_PAUSE = 1.5
"""A caller who goes on this soon after their turn's last word had not finished."""
_NOT_THE_CALLER = (Reason.APPLICATION, Reason.CLOSED, Reason.TTS_FAILED, RAN_OUT)
_NOTABLY_LATE = 0.5
_STALL_NOTICED = 0.3
"""Playout reports a stall this long after the audio ran dry."""


@frozen
class Latency:
    since: float
    t: float
    speech: str
    parts: Mapping[str, float]

    @property
    def seconds(self) -> float:
        return self.t - self.since


def latencies(records: Sequence[Record]) -> list[Latency]:
    """The caller's waits. `records` may be a replay's."""
    finder = _LatencyFinder()
    for record in records:
        finder.see(record)
    return list(finder.found.values())


@define
class _LatencyFinder:
    """Takes the engine's own figures where a message has them.

    A speech that was cut before a whole word has no message, and the first release lost a wait
    at a handoff or an error. Those are worked out from the records, by the engine's rule.
    """

    found: dict[str, Latency] = field(factory=dict)
    _wait: Wait | None = None
    _times: dict[str, dict[str, float]] = field(factory=dict)
    _heard: set[str] = field(factory=set)
    _hook: int | None = None

    def see(self, r: Record) -> None:
        match r["type"]:
            case "turn_committed":
                self._wait = Wait(r["t"] if r["end"] is None else min(r["end"], r["t"]), r["t"])
            case "speech_started":
                self._times[r["speech"]] = {"asked": r["t"]}
            case "milestone" if r["speech"] in self._times:
                self._times[r["speech"]].setdefault(r["name"], r["t"])
            case "playback" if r["state"] == "started":
                self._sound(r["speech"], r["t"])
            case "speech_played" if r["heard"]:
                self._sound(r["speech"], r["t"])
            case "item" if r["speech"] in self.found:
                self._take_metrics(self.found[r["speech"]], r["metrics"] or {})
            case _ if self._wait is not None:
                self._while_waiting(self._wait, r)

    def _while_waiting(self, wait: Wait, r: Record) -> None:
        match r["type"]:
            case "hook_started" if r["hook"] == "turn":
                wait.reviewed, self._hook = math.inf, r["job"]
            case "hook_finished" if r["job"] == self._hook:
                wait.reviewed = r["t"]
            case "hook_started" | "task_over":
                wait.handoff_began(r["t"])
            case "fault" if r["speech"] in self._times:
                wait.failed(r["stage"], self._times[r["speech"]], r["t"])

    def _sound(self, speech: str, t: float) -> None:
        if self._wait is not None and speech not in self._heard:
            parts = self._wait.metrics(self._times.get(speech, {"asked": t}), t)
            del parts["e2e_latency"]
            self.found[speech] = Latency(self._wait.user_ended, t, speech, parts)
            self._wait = None
        self._heard.add(speech)

    def _take_metrics(self, old: Latency, metrics: Record) -> None:
        is_sound = all(type(each) in (int, float) for each in metrics.values())
        if is_sound and (seconds := caller_wait(metrics)) is not None:
            parts = {name: metrics.get(name, 0.0) for name in LATENCY_PARTS}
            self.found[old.speech] = Latency(old.t - seconds, old.t, old.speech, parts)


def percentile(values: Sequence[float], share: float) -> float | None:
    return round(float(np.percentile(values, share)), 3) if values else None


def false_pauses(records: Sequence[Record]) -> Iterator[tuple[float, float]]:
    """When the agent paused for a sound that made no turn, and when it went on."""
    paused_at = 0.0
    for r in records:
        if r["type"] == "playback" and r["state"] == "paused":
            paused_at = r["t"]
        elif r["type"] == "playback" and r["state"] == "resumed":
            yield paused_at, r["t"]


def interruptions(records: Sequence[Record]) -> Iterator[Record]:
    """The ends of the speeches that the caller cut."""
    for r in records:
        if r["type"] == "playback" and r.get("interrupted") and r["reason"] not in _NOT_THE_CALLER:
            yield r


def cut_offs(records: Sequence[Record]) -> Iterator[tuple[Record, Record]]:
    """Each turn that was committed in a pause, and the turn with which the caller went on."""
    last, answered_at = None, math.inf
    for r in records:
        if r["type"] == "playback" and r["state"] == "finished" and not r["interrupted"]:
            answered_at = min(answered_at, r["t"])
        elif r["type"] == "turn_committed":
            is_spoken = r["start"] is not None and r["end"] is not None
            if last and is_spoken and r["start"] < min(last["end"] + CUT_OFF_PAUSE, answered_at):
                yield last, r
            last, answered_at = r if is_spoken else None, math.inf


def sounds(recorded: RecordedCall) -> Iterator[tuple[float, float]]:
    """The caller's."""
    trace = recorded.trace
    ends = {each["start"]: each["end"] for each in trace.of_type("sound_ended")}
    starts = [each["start"] for each in trace.of_type("sound_started")]
    for start, following in zip(starts, [*starts[1:], trace.duration], strict=False):
        yield start, ends.get(start, following)


def late_audio(trace: Trace) -> Iterator[tuple[float, float]]:
    """When the caller's audio stopped coming, and when it had caught up or was given up on."""
    since = None
    for record in [*trace.of_type("audio_late"), {"t": trace.duration, "heard_until": None}]:
        if since is None:
            since = record["heard_until"]
        elif record["heard_until"] is None:
            if record["t"] - since >= _NOTABLY_LATE:
                yield since, record["t"]
            since = None


@frozen
class Stretch:
    start: float
    end: float
    state: str
    """`playing`, `paused` or `stalled`."""
    reason: str = ""
    """The engine's for a pause. For a stall, `llm` or `tts`."""


def playout(speech: RecordedSpeech, duration: float) -> list[Stretch]:
    """A speech from its first sound to its last. A gap between two segments is a stall too."""
    marks = [(each["t"], each["state"], each["reason"]) for each in speech.playback]
    marks += [
        (each["t"] - _STALL_NOTICED * each["stalled"], "dry" if each["stalled"] else "flows", "")
        for each in speech.stalls
    ]
    marks.sort(key=lambda mark: mark[0])
    stretches, state, why = [], "finished", ""
    ends = [*(mark[0] for mark in marks[1:]), duration]
    for index, ((start, change, reason), end) in enumerate(zip(marks, ends, strict=False)):
        if change not in ("dry", "flows") or state not in ("paused", "finished"):
            state, why = change, reason
        is_gap = state == "finished" and index + 1 < len(marks) and end - start > _STALL_NOTICED
        if state == "dry" or is_gap:
            stretches.append(Stretch(start, end, "stalled", _stalled_by(speech, start, end)))
        elif state != "finished":
            stretches.append(Stretch(start, end, "paused" if state == "paused" else "playing", why))
    return stretches


def _stalled_by(speech: RecordedSpeech, start: float, end: float) -> str:
    """The LLM, if for most of the stall the TTS had nothing new to say."""
    if speech.start["kind"] not in ("reply", "follow_up"):
        return "tts"
    given = [each["t"] for each in speech.of_type("speech_text", "llm_finished")]
    if not speech.of_type("llm_finished"):
        given.append(end)
    return "llm" if next((t for t in given if t > start), start) > (start + end) / 2 else "tts"


def silences(recorded: RecordedCall, least: float) -> Iterator[tuple[float, float, bool]]:
    """When neither side was heard for `least` seconds, and whether the agent owed the next word."""
    trace = recorded.trace
    if not trace.of_type("sound_started", "playback"):
        return  # A typed call.
    spans = [(start, end, False) for start, end in sounds(recorded)]
    spans += [(each["t"], each["t"], False) for each in trace.of_type("key")]
    spans += [(each["t"], each["t"], True) for each in trace.of_type("turn_committed")]
    for speech in recorded.speeches.values():
        stretches, has_calls = (
            playout(speech, trace.duration),
            any(each["calls"] for each in speech.of_type("tool_calls")),
        )
        spans += [
            (each.start, each.end, has_calls or each is not stretches[-1])
            for each in stretches
            if each.state == "playing"
        ]
    reached, owes = 0.0, False
    for start, end, leaves_owing in [*sorted(spans), (trace.duration, trace.duration, False)]:
        if start - reached >= least:
            yield reached, start, owes
        if end >= reached:
            reached, owes = end, leaves_owing
