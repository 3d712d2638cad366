"""The boxes of a report's timeline."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from ...actors.text.words import split_words
from .._call import RecordedCall, RecordedSpeech, text_of
from .._explain import Decision, because

_MARKED = {
    "turn": "turn",
    "pause": "pause",
    "resume": "resume",
    "cut": "cut",
    "drop": "dropped",
    "hold": "hold",
    "handoff": "handoff",
}


@frozen
class Box:
    start: float
    end: float
    style: str
    label: str = ""
    detail: str = ""


def shown(text: str, recorded: RecordedCall) -> str:
    """A private trace's placeholders would read as words."""
    return " ".join("▪" * len(split_words(text))) if recorded.trace.private else text.strip()


def lanes(recorded: RecordedCall, decisions: Sequence[Decision]) -> dict[str, list[Box]]:
    speeches = recorded.speeches.values()
    marks = [each for each in decisions if each.kind in _MARKED]
    return {
        "Speech": list(_sounds(recorded)),
        "Transcripts": list(_transcripts(recorded)),
        "Decisions": [Box(d.t, d.t, f"mark {d.kind}", _MARKED[d.kind], d.text) for d in marks],
        "LLM": [box for speech in speeches for box in _requests(speech, recorded)],
        "Tools": list(_jobs(recorded)),
        "Playout": [box for speech in speeches for box in _playout(speech, recorded)],
    }


def _sounds(recorded: RecordedCall) -> Iterator[Box]:
    trace = recorded.trace
    verdicts = {each["start"]: each["verdict"] for each in trace.of_type("overlap_decided")}
    ends = {each["start"]: each["end"] for each in trace.of_type("sound_ended")}
    starts = [each["start"] for each in trace.of_type("sound_started")]
    for start, following in zip(starts, [*starts[1:], trace.duration], strict=False):
        end, verdict = ends.get(start, following), verdicts.get(start, "").replace("none", "")
        yield Box(start, end, "caller", verdict, f"The caller makes a sound of {end - start:.2f} s")


def _transcripts(recorded: RecordedCall) -> Iterator[Box]:
    heard = [each for each in recorded.trace.of_type("transcript") if each["text"].strip()]
    finals = [each["t"] for each in reversed(heard) if each["final"]]
    for record in heard:
        now, text = record["t"], shown(record["text"], recorded)
        if record["final"]:
            finals.pop()
            until = min(finals[-1], now + 8) if finals else now + 8
            yield Box(now, until, "final", text, f"A final transcript arrives: {text}")
        else:
            yield Box(now, now, "interim", "", f"An interim transcript arrives: {text}")


def _requests(speech: RecordedSpeech, recorded: RecordedCall) -> Iterator[Box]:
    stopped = speech.cut["t"] if speech.cut else recorded.trace.duration
    is_unused = speech.cut is not None and not speech.playback
    label = "early reply" if speech.start["preemptive"] else "reply"
    detail = f"The LLM writes: {shown(text_of(speech.output, 'speech_text'), recorded)}"
    began = None
    for record in speech.of_type("llm_request", "llm_finished", "fault"):
        if record["type"] == "llm_request":
            began = record["t"]
        elif began is not None and record.get("stage") == "llm":
            yield Box(began, record["t"], "failed", "failed", f"The LLM fails: {record['message']}")
            began = None
        elif began is not None and record["type"] == "llm_finished":
            stopped = record["t"]
    if began is not None:
        why = f" (not used: {because(speech.cut['reason'])})" if speech.cut and is_unused else ""
        yield Box(began, stopped, "llm unused" if is_unused else "llm", label, detail + why)


def _jobs(recorded: RecordedCall) -> Iterator[Box]:
    for job in recorded.jobs.values():
        start, end = job.start, job.end or {"t": recorded.trace.duration, "outcome": "unfinished"}
        if start["type"] == "tool_called":
            result = f"{end['outcome'].replace('_', ' ')} {end.get('output') or ''}"
            style = "tool" if end["outcome"] == "returned" else "failed"
            call = f"{start['name']}({start['arguments']}): {result}"
            yield Box(job.t, end["t"], style, start["name"], call)
        elif start["hook"] == "turn":
            yield Box(job.t, end["t"], "tool unused", "turn hook", "on_user_turn_completed runs")


def _playout(speech: RecordedSpeech, recorded: RecordedCall) -> Iterator[Box]:
    ends = [each["t"] for each in speech.playback[1:]] + [recorded.trace.duration]
    heard = shown(speech.heard or "", recorded)
    for record, end in zip(speech.playback, ends, strict=False):
        if record["state"] == "paused":
            yield Box(record["t"], end, "paused", "paused", f"Paused: {because(record['reason'])}")
        elif record["state"] != "finished":
            label = heard if record is speech.playback[0] else "…"
            yield Box(record["t"], end, "agent", label, f"The agent speaks: {heard}")
