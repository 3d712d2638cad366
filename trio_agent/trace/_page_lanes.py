"""The boxes of a report's timeline."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from ..actors.text.words import split_words
from ._explain import Decision, because
from ._script import Script, Speech, text_of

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


def shown(text: str, script: Script) -> str:
    """A private trace's placeholders would read as words."""
    return " ".join("▪" * len(split_words(text))) if script.trace.private else text.strip()


def lanes(script: Script, decisions: Sequence[Decision]) -> dict[str, list[Box]]:
    speeches = script.speeches.values()
    marks = [each for each in decisions if each.kind in _MARKED]
    return {
        "Speech": list(_sounds(script)),
        "Transcripts": list(_transcripts(script)),
        "Decisions": [Box(d.t, d.t, f"mark {d.kind}", _MARKED[d.kind], d.text) for d in marks],
        "LLM": [box for speech in speeches for box in _requests(speech, script)],
        "Tools": list(_jobs(script)),
        "Playout": [box for speech in speeches for box in _playout(speech, script)],
    }


def _sounds(script: Script) -> Iterator[Box]:
    trace = script.trace
    verdicts = {each["start"]: each["verdict"] for each in trace.of_type("overlap_decided")}
    ends = {each["start"]: each["end"] for each in trace.of_type("sound_ended")}
    starts = [each["start"] for each in trace.of_type("sound_started")]
    for start, following in zip(starts, [*starts[1:], trace.duration], strict=False):
        end, verdict = ends.get(start, following), verdicts.get(start, "").replace("none", "")
        yield Box(start, end, "caller", verdict, f"The caller makes a sound of {end - start:.2f} s")


def _transcripts(script: Script) -> Iterator[Box]:
    heard = [each for each in script.trace.of_type("transcript") if each["text"].strip()]
    finals = [each["t"] for each in reversed(heard) if each["final"]]
    for record in heard:
        now, text = record["t"], shown(record["text"], script)
        if record["final"]:
            finals.pop()
            until = min(finals[-1], now + 8) if finals else now + 8
            yield Box(now, until, "final", text, f"A final transcript arrives: {text}")
        else:
            yield Box(now, now, "interim", "", f"An interim transcript arrives: {text}")


def _requests(speech: Speech, script: Script) -> Iterator[Box]:
    stopped = speech.cut["t"] if speech.cut else script.trace.duration
    is_unused = speech.cut is not None and not speech.playback
    label = "early reply" if speech.start["preemptive"] else "reply"
    detail = f"The LLM writes: {shown(text_of(speech.output, 'speech_text'), script)}"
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


def _jobs(script: Script) -> Iterator[Box]:
    for job in script.jobs.values():
        start, end = job.start, job.end or {"t": script.trace.duration, "outcome": "unfinished"}
        if start["type"] == "tool_called":
            result = f"{end['outcome'].replace('_', ' ')} {end.get('output') or ''}"
            style = "tool" if end["outcome"] == "returned" else "failed"
            call = f"{start['name']}({start['arguments']}): {result}"
            yield Box(job.t, end["t"], style, start["name"], call)
        elif start["hook"] == "turn":
            yield Box(job.t, end["t"], "tool unused", "turn hook", "on_user_turn_completed runs")


def _playout(speech: Speech, script: Script) -> Iterator[Box]:
    ends = [each["t"] for each in speech.playback[1:]] + [script.trace.duration]
    heard = shown(speech.heard or "", script)
    for record, end in zip(speech.playback, ends, strict=False):
        if record["state"] == "paused":
            yield Box(record["t"], end, "paused", "paused", f"Paused: {because(record['reason'])}")
        elif record["state"] != "finished":
            label = heard if record is speech.playback[0] else "…"
            yield Box(record["t"], end, "agent", label, f"The agent speaks: {heard}")
