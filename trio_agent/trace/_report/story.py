"""The rows of a report's story: what was said, and what was decided, in order."""

import json
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from ...actors.text.words import split_words, word_ends
from .._call import RecordedCall, RecordedSpeech, text_of
from .._explain import Decision
from .._reader import clock_time
from .lanes import shown

LATENCY_PARTS = {
    "end_of_turn_delay": "end of turn",
    "on_user_turn_completed_delay": "turn hook",
    "tool_delay": "tools",
    "llm_node_ttft": "first token",
    "first_sentence_delay": "first sentence",
    "tts_node_ttfb": "first audio",
    "playback_delay": "playback",
}
_LABELS = {
    "pause": "Pause",
    "resume": "Resume",
    "cut": "Cut",
    "drop": "Dropped",
    "hold": "Hold",
    "discard": "Unused",
    "amend": "Amended",
    "overlap": "Overlap",
    "tool": "Tool",
    "handoff": "Handoff",
    "close": "End",
}


def latencies(recorded: RecordedCall) -> dict[str, dict[str, float]]:
    """The parts of each heard reply's latency, by speech."""
    found = {}
    for item in recorded.trace.of_type("item"):
        speech, metrics = recorded.speeches.get(item["speech"]), item["metrics"] or {}
        if metrics and speech is not None and speech.start["kind"] in ("reply", "follow_up"):
            parts = {name: metrics.get(name) for name in LATENCY_PARTS}
            found[speech.id] = {k: v for k, v in parts.items() if isinstance(v, int | float)}
    return found


def story(recorded: RecordedCall, decisions: Sequence[Decision]) -> str:
    rows = [*_caller_rows(recorded), *_agent_rows(recorded), *_error_rows(recorded)]
    rows += _custom_rows(recorded)
    rows += [
        (d.t, d.kind, _LABELS[d.kind], escape(d.text), "")
        for d in decisions
        if d.kind in _LABELS and (d.kind, d.reason) != ("overlap", "interruption")
    ]
    return "\n".join(
        f'<li class="{kind}" data-t="{t:.3f}"><button>{clock_time(t)}</button>'
        f'<b>{label}</b><p dir="auto">{body}</p>{bar}</li>'
        for t, kind, label, body, bar in sorted(rows, key=lambda row: row[0])
    )


def _caller_rows(recorded: RecordedCall) -> Iterator[tuple[float, str, str, str, str]]:
    for turn in recorded.trace.of_type("turn_committed"):
        spoken_at = turn["t"] if turn["start"] is None else turn["start"]
        yield spoken_at, "caller", "Caller", escape(shown(turn["text"], recorded)), ""


def _error_rows(recorded: RecordedCall) -> Iterator[tuple[float, str, str, str, str]]:
    for record in recorded.trace.of_type("fault", "error"):
        source = record["stage"] if record["type"] == "fault" else record["source"]
        yield record["t"], "failed", "Error", escape(f"{source} failed. {record['message']}"), ""


def _custom_rows(recorded: RecordedCall) -> Iterator[tuple[float, str, str, str, str]]:
    for record in recorded.trace.of_type("custom"):
        text = record["name"]
        if record["data"] is not None:
            text += f": {json.dumps(record['data'], ensure_ascii=False)}"
        yield record["t"], "custom", "Event", escape(text[:300] + "…" * (len(text) > 300)), ""


def _agent_rows(recorded: RecordedCall) -> Iterator[tuple[float, str, str, str, str]]:
    delays = latencies(recorded)
    longest = max([1.0, *(sum(parts.values()) for parts in delays.values())])
    for speech in recorded.speeches.values():
        if speech.playback or speech.heard:
            t = speech.playback[0]["t"] if speech.playback else speech.t
            bar = _bar(delays[speech.id], longest) if speech.id in delays else ""
            yield t, "agent", "Agent", _words(speech, recorded), bar


def _words(speech: RecordedSpeech, recorded: RecordedCall) -> str:
    text = " ".join(each["text"].strip() for each in speech.of_type("speech_text"))
    text = text or text_of(speech.output)
    heard = text if speech.heard is None else speech.heard
    count, ends = len(split_words(heard)), word_ends(text)
    unheard = text[ends[count - 1] if count else 0 :] if count < len(ends) else ""
    words = f'<span class="heard">{escape(shown(heard, recorded))}</span>'
    if unheard := shown(unheard, recorded):
        words += f' <del class="unheard" title="Never heard">{escape(unheard)}</del>'
    return words


def _bar(parts: Mapping[str, float], longest: float) -> str:
    pieces = "".join(
        f'<i class="part{index}" style="width:{100 * seconds / longest:.2f}%" '
        f'title="{LATENCY_PARTS[name]}: {seconds:.2f} s"></i>'
        for index, name in enumerate(LATENCY_PARTS)
        if (seconds := parts.get(name, 0.0)) > 0.0005
    )
    return f'<div class="latency"><span>{sum(parts.values()):.2f} s</span><div>{pieces}</div></div>'
