"""What the pages say about a call's words, tools, stalls and errors."""

from ...actors.text.words import split_words
from .._call import Job
from .._fields import Record
from .._measures import Stretch
from .._reader import Trace

STAGE_NAMES = {
    "vad": "VAD",
    "stt": "STT",
    "llm": "LLM",
    "tts": "TTS",
    "turn_model": "turn model",
    "overlap": "overlap detector",
}
FAILURES = ("failed", "timed_out")
_OUTCOMES = {
    "returned": "returns after",
    "failed": "fails after",
    "timed_out": "times out after",
    "cancelled": "is cancelled by the caller after",
    "aborted": "is stopped after",
}


def shown(text: str, t: float, trace: Trace) -> str:
    """A private trace's placeholders would read as words."""
    return " ".join("▪" * len(split_words(text))) if trace._hides(t) else text.strip()


def shortened(text: str, limit: int = 300) -> str:
    return text[:limit] + "…" * (len(text) > limit)


def provider_name(stage: str, provider: str | None) -> str:
    return STAGE_NAMES.get(stage, stage) + (f" {provider}" if provider else "")


def tool_outcome(job: Job) -> str:
    name, end = job.start["name"], job.end
    if end is None:
        return f"{name} has not finished when the trace ends"
    outcome = f"{name} {_OUTCOMES.get(end['outcome'], 'ends after')} {end['t'] - job.t:.2f} s"
    cause = (job.crash or end["output"]) if end["outcome"] == "failed" else ""
    return f"{outcome}: {shortened(cause.removeprefix(f'{name}: '))}" if cause else outcome


def stall(stretch: Stretch) -> str:
    cause = "the LLM's next words" if stretch.reason == "llm" else "the TTS's audio"
    return f"The agent falls silent for {stretch.end - stretch.start:.1f} s, waiting for {cause}"


def late_audio(start: float, end: float) -> str:
    return f"The caller's audio is late for {end - start:.1f} s"


def cut_off(turn: Record, following: Record) -> str:
    pause = max(following["start"] - turn["end"], 0.0)
    return f"The caller had not finished: they went on after a pause of {pause:.2f} s"


def error_source(record: Record) -> str:
    if record["type"] == "fault":
        return provider_name(record["stage"], record["provider"])
    return provider_name(record["source"], None)


def error(record: Record) -> str:
    """Of a `fault` or an `error`."""
    retry = ", and is tried again" if record.get("final") is False else ""
    cause = f": {shortened(record['message'])}" if record["message"] else ""
    return f"{error_source(record)} fails{retry}{cause}"
