"""A trace's records, gathered by the request that each one answers."""

import bisect
from collections.abc import Sequence
from operator import attrgetter, itemgetter
from typing import Protocol, TypeVar

from attrs import define, field

from ..actors.errors import ConfigError
from ._fields import Record
from ._format import JOBS, REQUESTS, SPEAKING
from ._reader import Trace


@define(eq=False)
class RecordedSpeech:
    start: Record
    go: float | None = None
    """When its TTS was allowed to begin."""
    cut: Record | None = None
    output: list[Record] = field(factory=list)
    """What its LLM and TTS gave, before any cut."""
    playback: list[Record] = field(factory=list)
    heard: str | None = None
    stalls: list[Record] = field(factory=list)
    providers: dict[str, str] = field(factory=dict)
    """The last that was tried, by stage."""

    @property
    def id(self) -> str:
        return str(self.start["speech"])

    @property
    def t(self) -> float:
        return float(self.start["t"])

    def of_type(self, *types: str) -> list[Record]:
        return [record for record in self.output if record["type"] in types]


@define(eq=False)
class Job:
    """One run of a hook or a tool."""

    start: Record
    began: bool = False
    """A tool's arguments were accepted."""
    requests: list[Record] = field(factory=list)
    end: Record | None = None

    @property
    def t(self) -> float:
        return float(self.start["t"])

    @property
    def crash(self) -> str | None:
        """The exception or the timeout that ended a tool. Empty in a private call."""
        errors = (r for r in self.requests if r["type"] == "error" and r["source"] == "tool")
        return next((each["message"] for each in errors), None)


@define
class RecordedCall:
    trace: Trace
    specs: dict[int, Record] = field(factory=dict)
    speeches: dict[str, RecordedSpeech] = field(factory=dict)
    jobs: dict[int, Job] = field(factory=dict)
    requests: list[Record] = field(factory=list)
    """Those made outside any hook or tool."""

    @property
    def tools(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.start["type"] == "tool_called"]

    @property
    def errors(self) -> list[Record]:
        """All but the crashes of tools, which their jobs hold."""
        crashes = {job.start["job"] for job in self.tools if job.crash is not None}
        return [r for r in self.trace.of_type("fault", "error") if r.get("job") not in crashes]

    def require_a_start(self) -> None:
        if not self.specs:
            raise ConfigError(f"{self.trace.path} ends before the call began")


def gather(trace: Trace) -> RecordedCall:
    recorded = RecordedCall(trace)
    for record in trace.records:
        kind = record["type"]
        if kind == "agent":
            recorded.specs[record["spec"]] = record
        elif kind == "speech_started":
            recorded.speeches[record["speech"]] = RecordedSpeech(record)
        elif kind in ("hook_started", "tool_called"):
            recorded.jobs[record["job"]] = Job(record)
        elif kind in JOBS or kind in REQUESTS:
            _add_to_job(recorded, record)
        elif speech := recorded.speeches.get(str(record.get("speech"))):
            _add_to_speech(speech, record)
    return recorded


def _add_to_job(recorded: RecordedCall, record: Record) -> None:
    job = recorded.jobs.get(record["job"])
    if record.get("spec") is not None and record["spec"] not in recorded.specs:
        raise ConfigError(f"{recorded.trace.path} is damaged: an agent's record is missing")
    if record["type"] in REQUESTS:
        (job.requests if job else recorded.requests).append(record)
    elif job and record["type"] == "tool_started":
        job.began = True
    elif job:
        job.end = record


def _add_to_speech(speech: RecordedSpeech, record: Record) -> None:
    match record["type"]:
        case "synthesis_started":
            speech.go = record["t"]
        case "cut":
            speech.cut = record
        case "playback":
            speech.playback.append(record)
        case "stalled":
            speech.stalls.append(record)
        case "llm_finished" | "tts_finished" if record["provider"]:
            speech.providers[record["type"].removesuffix("_finished")] = record["provider"]
            if record["type"] == "llm_finished" and speech.cut is None:
                speech.output.append(record)
        case "speech_played":
            speech.heard = record["heard"]
        case kind if kind in SPEAKING and speech.cut is None:
            speech.output.append(record)


def task_name(agent: int) -> str:
    """As in a record's `after`."""
    return f"task_{agent}"


def segments(speech: RecordedSpeech) -> list[list[Record]]:
    """What the TTS gave, a segment at a time."""
    found: list[list[Record]] = [[]]
    for record in speech.of_type("tts_text", "tts_audio", "tts_words", "segment_end"):
        found[-1].append(record)
        if record["type"] == "segment_end":
            found.append([])
    return [segment for segment in found if segment]


def words_of(segment: list[Record]) -> list[tuple[str, float, float]]:
    return [word for record in segment if record["type"] == "tts_words" for word in record["words"]]


def text_of(records: list[Record], kind: str = "tts_text") -> str:
    return "".join(record["text"] for record in records if record["type"] == kind)


def samples_of(records: list[Record]) -> int:
    return sum(record["samples"] for record in records if record["type"] == "tts_audio")


class _Timed(Protocol):
    @property
    def t(self) -> float: ...


T = TypeVar("T", bound=_Timed)


def nearest(candidates: Sequence[T], time: float) -> T | None:
    """`candidates` are in order of time. Of several that are as near, the first."""
    after = bisect.bisect_left(candidates, time, key=attrgetter("t"))
    before = after and bisect.bisect_left(candidates, candidates[after - 1].t, key=attrgetter("t"))
    close = [candidates[index] for index in (before, after) if index < len(candidates)]
    return min(close, key=lambda each: abs(each.t - time), default=None)


def within(candidates: Sequence[T], time: float, reach: float) -> Sequence[T]:
    """`candidates` are in order of time."""
    first = bisect.bisect_left(candidates, time - reach, key=attrgetter("t"))
    return candidates[first : bisect.bisect(candidates, time + reach, key=attrgetter("t"))]


def around(records: Sequence[Record], key: str, value: float, reach: float) -> Sequence[Record]:
    """`records` are in order of `key`."""
    first = bisect.bisect_left(records, value - reach, key=itemgetter(key))
    return records[first : bisect.bisect(records, value + reach, key=itemgetter(key))]


def latest(records: Sequence[Record], time: float) -> Record | None:
    """The last one up to that time."""
    index = bisect.bisect(records, time, key=itemgetter("t"))
    return records[index - 1] if index else None
