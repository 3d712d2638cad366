"""The boxes of a report's timeline."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from .._call import RecordedCall, RecordedSpeech, text_of
from .._explain import Decision
from .._measures import playout, sounds
from .._options import OptionsInForce
from .._reasons import because
from . import wording
from .wording import shown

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


def lanes(recorded: RecordedCall, decisions: Sequence[Decision]) -> dict[str, list[Box]]:
    speeches, options = recorded.speeches.values(), OptionsInForce(recorded.trace, {})
    marks = [each for each in decisions if each.kind in _MARKED]
    return {
        "Speech": list(_sounds(recorded)),
        "Transcripts": list(_transcripts(recorded)),
        "Decisions": [Box(d.t, d.t, f"mark {d.kind}", _MARKED[d.kind], d.text) for d in marks],
        "LLM": [box for speech in speeches for box in _requests(speech, recorded)],
        "Tools": list(_jobs(recorded)),
        "Playout": [box for speech in speeches for box in _playout(speech, recorded, options)],
    }


def _sounds(recorded: RecordedCall) -> Iterator[Box]:
    trace = recorded.trace
    verdicts = {each["start"]: each["verdict"] for each in trace.of_type("overlap_decided")}
    for start, end in sounds(recorded):
        verdict = verdicts.get(start, "").replace("none", "")
        yield Box(start, end, "caller", verdict, f"The caller makes a sound of {end - start:.2f} s")


def _transcripts(recorded: RecordedCall) -> Iterator[Box]:
    heard = [each for each in recorded.trace.of_type("transcript") if each["text"].strip()]
    finals = [each["t"] for each in reversed(heard) if each["final"]]
    for record in heard:
        now, text = record["t"], shown(record["text"], record["t"], recorded.trace)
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
    written = shown(text_of(speech.output, "speech_text"), speech.t, recorded.trace)
    detail = f"The LLM writes: {written}" if written else "The LLM writes no words"
    began = None
    for record in speech.of_type("llm_request", "llm_finished", "fault"):
        if record["type"] == "llm_request":
            began = record["t"]
        elif began is not None and record.get("stage") == "llm":
            yield Box(began, record["t"], "failed", "failed", wording.error(record))
            began = None
        elif began is not None and record["type"] == "llm_finished":
            stopped = record["t"]
    if began is not None:
        why = (
            f" (not used: {because(speech.cut['reason'], {})})" if speech.cut and is_unused else ""
        )
        yield Box(began, stopped, "llm unused" if is_unused else "llm", label, detail + why)


def _jobs(recorded: RecordedCall) -> Iterator[Box]:
    for job in recorded.jobs.values():
        start, end = job.start, job.end or {"t": recorded.trace.duration, "outcome": "unfinished"}
        if start["type"] == "tool_called":
            style = "failed" if end["outcome"] in wording.FAILURES else "tool"
            yield Box(job.t, end["t"], style, start["name"], wording.tool_outcome(job))
        elif start["hook"] == "turn":
            yield Box(job.t, end["t"], "tool unused", "turn hook", "on_user_turn_completed runs")


def _playout(
    speech: RecordedSpeech, recorded: RecordedCall, options: OptionsInForce
) -> Iterator[Box]:
    heard = shown(speech.heard or "", speech.t, recorded.trace)
    for index, each in enumerate(playout(speech, recorded.trace.duration)):
        if each.state == "paused":
            why = because(each.reason, options.at(each.start))
            yield Box(each.start, each.end, "paused", "paused", f"The agent pauses: {why}")
        elif each.state == "stalled":
            label = f"waits for the {wording.STAGE_NAMES[each.reason]}"
            yield Box(each.start, each.end, "stalled", label, wording.stall(each))
        else:
            label = "…" if index else heard
            yield Box(each.start, each.end, "agent", label, f"The agent speaks: {heard}")
