"""One call, reduced to what a report on many calls needs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os.path import getmtime
from pathlib import Path

from attrs import frozen

from ...actors.errors import ConfigError
from ...actors.messages.latency import LATENCY_PARTS
from .. import _measures as measures
from .._call import Job, RecordedCall, RecordedSpeech, gather, samples_of, text_of, within
from .._measures import Latency
from .._reader import Trace
from .._reasons import ending
from . import wording
from .call_page import write_report

SLOW = 2.0
"""A reply is slow from this latency on."""
LONG_SILENCE = 5.0
UNFINISHED = "unfinished"


@frozen
class Finding:
    """A moment that may have gone badly."""

    t: float
    kind: str
    text: str
    weight: float
    """How bad it is. A call's score is the sum."""
    subject: str = ""
    """The provider, the tool, or what a slow reply waited for."""
    seconds: float = 0.0


@frozen
class CallSummary:
    path: Path
    page: Path | None
    facts: dict[str, object]
    ended: str
    duration: float
    warnings: tuple[str, ...]
    waits: list[tuple[float, float]]
    """When each began, and how long it was."""
    parts: Counter[str]
    slow_parts: Counter[str]
    findings: list[Finding]
    timings: dict[str, list[float]]
    """Each provider's times to its first token or audio."""
    tool_times: dict[str, list[float]]
    usage: dict[str, Counter[str]]
    """By provider, and under "" the call's totals."""

    @property
    def score(self) -> float:
        return round(sum(each.weight for each in self.findings), 1)

    @property
    def worst(self) -> Finding | None:
        troubles = (each for each in self.findings if each.weight)
        return max(troubles, key=lambda each: each.weight, default=None)


def summarise(trace: Trace, page: Path | None = None) -> CallSummary:
    """Also writes the call's own page, if it has none."""
    recorded, waits = gather(trace), measures.latencies(trace.records)
    recorded.require_a_start()
    turns = trace.of_type("turn_committed")
    first_words = wording.shown(turns[0]["text"], turns[0]["t"], trace) if turns else ""
    findings = [*_slow_replies(recorded, waits), *_turn_taking(recorded), *_errors(recorded)]
    tool_times = defaultdict(list)
    for job in recorded.tools:
        tool_times[job.start["name"]].append((job.end["t"] if job.end else trace.duration) - job.t)
    return CallSummary(
        path=trace.path,
        page=page or _page_of(trace),
        facts={
            "call_id": trace.header["call_id"],
            "started_at": trace.header["started_at"],
            "private": trace.private,
            "turns": len(turns),
            "first_words": wording.shortened(first_words, 80),
        },
        ended=trace.records[-1]["reason"] if trace.complete else UNFINISHED,
        duration=trace.duration,
        warnings=trace.warnings,
        waits=[(each.since, each.seconds) for each in waits],
        parts=_sum_of_parts(waits),
        slow_parts=_sum_of_parts([each for each in waits if is_slow(each.seconds)]),
        findings=sorted(findings, key=lambda each: each.t),
        timings=_timings(recorded),
        tool_times=dict(tool_times),
        usage=_usage(recorded),
    )


def is_slow(seconds: float) -> bool:
    return round(seconds, 3) >= SLOW


def _page_of(trace: Trace) -> Path | None:
    own = "report.html" if trace.path.name == "trace.jsonl" else f"{trace.path.stem}.report.html"
    page = trace.path.with_name(own)
    # The recorder writes the page when a call ends, so only an unfinished one can be out of date.
    if not page.is_file() or (not trace.complete and getmtime(page) <= getmtime(trace.path)):
        try:
            write_report(trace, page)
        except ConfigError:
            # A folder that is read-only still has its figures.
            return page if page.is_file() else None
    return page


def _sum_of_parts(waits: Sequence[Latency]) -> Counter[str]:
    total = Counter[str]()
    for each in waits:
        total.update(each.parts)
    return total


def _slow_replies(recorded: RecordedCall, waits: Sequence[Latency]) -> Iterator[Finding]:
    tools = recorded.tools
    for wait in (each for each in waits if is_slow(each.seconds)):
        causes = _causes(wait, recorded.speeches.get(wait.speech), tools)
        [(subject, seconds)] = causes.most_common(1)
        text = f"The caller waits {wait.seconds:.1f} s ({subject}: {seconds:.1f} s)"
        yield Finding(
            wait.since, "slow_replies", text, min(wait.seconds - 1, 6), subject, wait.seconds
        )


def _causes(wait: Latency, speech: RecordedSpeech | None, tools: Sequence[Job]) -> Counter[str]:
    """The parts of a wait, by the provider or the tool that took the time."""
    providers = speech.providers if speech else {}
    llm, tts = (wording.provider_name(stage, providers.get(stage)) for stage in ("llm", "tts"))
    names = {
        **LATENCY_PARTS,
        "llm_node_ttft": llm,
        "first_sentence_delay": llm,
        "tts_node_ttfb": tts,
    }
    causes: dict[str, float] = defaultdict(float)
    left = wait.parts["tool_delay"]
    # That part also holds the time in which the LLM wrote the calls, which is no tool's fault.
    for job in within(tools, (wait.since + wait.t) / 2, wait.seconds / 2):
        ran, name = min(job.end["t"] if job.end else wait.t, wait.t) - job.t, job.start["name"]
        causes[f"tool {name}"] += ran
        left, names["tool_delay"] = max(left - ran, 0.0), llm
    for part, seconds in {**wait.parts, "tool_delay": left}.items():
        causes[names[part]] += seconds
    return Counter(causes)


def _turn_taking(recorded: RecordedCall) -> Iterator[Finding]:
    trace = recorded.trace
    for turn, following in measures.cut_offs(trace.records):
        yield Finding(turn["t"], "cut_offs", wording.cut_off(turn, following), 3)
    for start, end in measures.false_pauses(trace.records):
        yield Finding(start, "false_pauses", f"The agent pauses {end - start:.1f} s for nothing", 1)
    for record in measures.interruptions(trace.records):
        yield Finding(record["t"], "interruptions", "The caller interrupts the agent", 0)
    for start, end, owes in measures.silences(recorded, LONG_SILENCE):
        text = f"The {'agent' if owes else 'caller'} is silent for {end - start:.1f} s"
        yield Finding(start, "long_silences", text, 3 if owes else 0.2)
    for start, end in measures.late_audio(trace):
        yield Finding(start, "late_audio", wording.late_audio(start, end), min(end - start, 3))
    for record in trace.of_type("user_not_understood"):
        yield Finding(record["t"], "not_understood", "The STT finds no words", 1)
    for speech in recorded.speeches.values():
        for each in measures.playout(speech, trace.duration):
            if each.state == "stalled":
                yield Finding(
                    each.start, "stalls", wording.stall(each), min(each.end - each.start, 4)
                )


def _errors(recorded: RecordedCall) -> Iterator[Finding]:
    trace = recorded.trace
    for record in recorded.errors:
        is_provider = (record.get("stage") or record["source"]) in (
            *wording.STAGE_NAMES,
            "realtime",
        )
        kind = "provider_errors" if is_provider else "other_errors"
        weight = 1 if record.get("final") is False else 7
        yield Finding(
            record["t"], kind, wording.error(record), weight, wording.error_source(record)
        )
    for job in recorded.tools:
        if job.end is not None and job.end["outcome"] in wording.FAILURES:
            yield Finding(job.t, "tool_errors", wording.tool_outcome(job), 5, job.start["name"])
    if not trace.complete:
        yield Finding(trace.duration, "ended", "The trace stops before the call closed", 4)
    elif trace.records[-1]["reason"] == "error":
        yield Finding(trace.duration, "ended", f"The call closes: {ending('error')}", 6.5)


def _timings(recorded: RecordedCall) -> dict[str, list[float]]:
    timings = defaultdict(list)
    for speech in recorded.speeches.values():
        marks: dict[str, float] = {}
        for record in speech.of_type("llm_request", "milestone", "fault"):
            marks.setdefault(record.get("name") or record["type"], record["t"])
        # A time that spans a retry may be that of two providers.
        for stage, asked, answered in (
            ("llm", "llm_request", "first_token"),
            ("tts", "synthesis_began", "first_audio"),
        ):
            if asked in marks and answered in marks and "fault" not in marks:
                name = wording.provider_name(stage, speech.providers.get(stage))
                timings[name].append(marks[answered] - marks[asked])
    return dict(timings)


def _usage(recorded: RecordedCall) -> dict[str, Counter[str]]:
    trace = recorded.trace
    if not (records := trace.of_type("usage")):
        # It is unfinished, or of the first release.
        spoken = trace.of_type("tts_text", "tts_audio")
        totals = {
            f"llm_{key}": sum(each[key] for each in trace.of_type("llm_finished"))
            for key in ("prompt_tokens", "completion_tokens")
        }
        totals["tts_characters"] = 0 if trace.private else len(text_of(spoken))
        totals["tts_audio_duration"] = samples_of(spoken) / trace.header["sample_rate"]
        return {"": Counter(totals)}
    totals = records[-1]["totals"]
    tables = {"": totals}
    for model in totals.get("models", ()):
        tables[wording.provider_name(model["stage"], model["provider"])] = model
    return {
        name: Counter({key: value for key, value in table.items() if type(value) in (int, float)})
        for name, table in tables.items()
    }
