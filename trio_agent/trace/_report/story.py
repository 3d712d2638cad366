"""The rows of a report's story: what was said, and what was decided, in order."""

import json
from collections.abc import Iterator, Sequence
from html import escape
from operator import attrgetter

from attrs import frozen

from ...actors.messages.latency import LATENCY_PARTS
from ...actors.text.words import split_words, word_ends
from .._call import RecordedCall, RecordedSpeech, text_of
from .._explain import Decision, describe_event
from .._fields import Record
from .._format import REQUESTS, TRACED_EVENTS
from .._measures import Latency, cut_offs, late_audio, playout
from .._reader import Trace, clock_time
from . import wording
from .html import PART_STYLES
from .wording import shortened, shown

_LABELS = {
    "pause": "Pause",
    "resume": "Resume",
    "cut": "Cut",
    "drop": "Dropped",
    "hold": "Hold",
    "discard": "Unused",
    "amend": "Amended",
    "overlap": "Overlap",
    "handoff": "Handoff",
    "close": "End",
    "not_understood": "No words",
    "no_reply": "No reply",
    "privacy": "Private",
}
_HAVE_ROWS_OF_THEIR_OWN = ("turn", "start", "write", "finish", "tool", "tool_error")
_WHO = {
    "human": "A person answers",
    "machine": "A machine answers",
    "menu": "A phone menu answers",
    "screening": "A call screener answers",
}
_LONGEST_DETAIL = 20_000


@frozen
class _Row:
    """`body` and `more` are markup."""

    t: float
    style: str
    label: str
    body: str
    more: str = ""


def story(
    recorded: RecordedCall, decisions: Sequence[Decision], latencies: Sequence[Latency]
) -> str:
    rows = [*_instruction_rows(recorded), *_caller_rows(recorded.trace)]
    rows += [*_agent_rows(recorded, latencies), *_tool_rows(recorded), *_event_rows(recorded)]
    rows += [
        _Row(d.t, d.kind, _LABELS.get(d.kind, "Event"), escape(d.text))
        for d in decisions
        if d.kind not in _HAVE_ROWS_OF_THEIR_OWN
        and (d.kind, d.reason) != ("overlap", "interruption")
    ]
    return "\n".join(
        f'<li class="{row.style}" data-t="{row.t:.3f}"><button>{clock_time(row.t)}</button>'
        f'<b>{row.label}</b><p dir="auto">{row.body}</p>{row.more}</li>'
        for row in sorted(rows, key=attrgetter("t"))
    )


def _details(summary: str, *texts: tuple[str, str | None]) -> str:
    body = "".join(
        f"<pre>{heading}{escape(shortened(text, _LONGEST_DETAIL))}</pre>"
        for heading, text in texts
        if text
    )
    return body and f"<details><summary>{summary}</summary>{body}</details>"


def _instruction_rows(recorded: RecordedCall) -> Iterator[_Row]:
    known: dict[int, str] = {}
    for spec in recorded.specs.values():
        if (text := spec["instructions"]) and text != known.get(spec["agent"]):
            verb = "gets new" if spec["agent"] in known else "has its"
            known[spec["agent"]] = text
            body = escape(f"{spec['name']} {verb} instructions")
            yield _Row(spec["t"], "setup", "Prompt", body, _details("Instructions", ("", text)))


def _caller_rows(trace: Trace) -> Iterator[_Row]:
    for turn in trace.of_type("turn_committed"):
        spoken_at = turn["t"] if turn["start"] is None else turn["start"]
        yield _Row(spoken_at, "caller", "Caller", escape(shown(turn["text"], turn["t"], trace)))
    for start, end in late_audio(trace):
        yield _Row(start, "stalled", "Line", escape(wording.late_audio(start, end)))
    for turn, following in cut_offs(trace.records):
        yield _Row(turn["t"], "early", "Cut-off", wording.cut_off(turn, following))


def _tool_rows(recorded: RecordedCall) -> Iterator[_Row]:
    for job in recorded.tools:
        end = job.end or {}
        more = _details(
            "Arguments and output",
            ("Arguments: ", job.start["arguments"]),
            ("Output: ", end.get("output")),
            ("Error: ", job.crash),
        )
        has_failed = end.get("outcome") in wording.FAILURES
        style, label = ("tool failed", "Tool error") if has_failed else ("tool", "Tool")
        yield _Row(job.t, style, label, escape(wording.tool_outcome(job)), more)


def _event_rows(recorded: RecordedCall) -> Iterator[_Row]:
    for record in recorded.errors:
        is_long = len(record["message"]) > len(shortened(record["message"]))
        more = _details("The whole message", ("", record["message"])) if is_long else ""
        yield _Row(record["t"], "failed", "Error", escape(wording.error(record)), more)
    for record in recorded.trace.of_type(*(TRACED_EVENTS.keys() & REQUESTS) - {"error"}):
        text = shortened(_about_event(record, recorded.trace))
        yield _Row(record["t"], record["type"], "Event", escape(text))


def _about_event(r: Record, trace: Trace) -> str:
    match r["type"]:
        case "custom":
            data = "" if r["data"] is None else f": {json.dumps(r['data'], ensure_ascii=False)}"
            return f"{r['name']}{data}"
        case "tool_progress":
            return f"{r['name']} reports: {shown(r['text'], r['t'], trace)}"
        case "answered_by":
            return f"{_WHO.get(r['who'], 'It is not clear who answers')}: {r['reason']}"
    return describe_event(r)


def _agent_rows(recorded: RecordedCall, latencies: Sequence[Latency]) -> Iterator[_Row]:
    waits = {each.speech: each for each in latencies}
    longest = max([1.0, *(each.seconds for each in latencies)])
    for speech in recorded.speeches.values():
        if speech.playback or speech.heard:
            wait = waits.get(speech.id)
            t = speech.playback[0]["t"] if speech.playback else wait.t if wait else speech.t
            bar = _bar(wait, longest) if wait else ""
            yield _Row(t, "agent", "Agent", _words(speech, t, recorded.trace), bar)
        for each in playout(speech, recorded.trace.duration):
            if each.state == "stalled":
                yield _Row(each.start, "stalled", "Stall", escape(wording.stall(each)))


def _words(speech: RecordedSpeech, t: float, trace: Trace) -> str:
    text = " ".join(each["text"].strip() for each in speech.of_type("speech_text"))
    text = text or text_of(speech.output)
    heard = text if speech.heard is None else speech.heard
    count, ends = len(split_words(heard)), word_ends(text)
    unheard = text[ends[count - 1] if count else 0 :] if count < len(ends) else ""
    words = f'<span class="heard">{escape(shown(heard, t, trace))}</span>'
    if unheard := shown(unheard, t, trace):
        words += f' <del class="unheard" title="Never heard">{escape(unheard)}</del>'
    return words


def _bar(latency: Latency, longest: float) -> str:
    parts = [
        (PART_STYLES[key], latency.parts[key], f"{name}: {latency.parts[key]:.2f} s")
        for key, name in LATENCY_PARTS.items()
        if latency.parts[key] >= 0.005
    ]
    pieces = "".join(
        f'<i class="{style}" style="width:{100 * seconds / longest:.2f}%" title="{text}"></i>'
        for style, seconds, text in parts
    )
    listed = "".join(f'<span><i class="key {style}"></i>{text}</span>' for style, _, text in parts)
    return (
        f'<details class="latency"><summary><span>{latency.seconds:.2f} s</span>'
        f'<span class="bar">{pieces}</span></summary>{listed}</details>'
    )
