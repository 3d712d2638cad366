"""The caller's side of an exported scenario."""

import statistics
from collections.abc import Iterator

from .._fields import Record
from .._reader import Trace

_KINDS = {
    "sound_started": "start",
    "sound_paused": "pause",
    "sound_continued": "continue",
    "sound_ended": "end",
}
_HALF_A_QUESTION = 0.05
_TOO_LATE = 2.0


def seconds(value: float) -> float:
    return max(round(value, 4), 0.0)


def as_utterances(trace: Trace) -> Record:
    """One `[[user]]` for each sound, which is easy to read and to edit, but not always exact."""
    starts = {each["start"]: each["t"] for each in trace.of_type("sound_started")}
    user = [
        {
            **_utterance(trace, sound["start"], sound["end"]),
            "vad_start_delay": seconds(starts.get(sound["start"], 0.0) - sound["start"]),
            "vad_end_delay": seconds(sound["t"] - sound["end"]),
            "interim": [],
        }
        for sound in trace.of_type("sound_ended")
    ]
    for heard in trace.of_type("transcript"):
        spoken_at = heard["t"] if heard["end"] is None else heard["end"]
        owner = next((each for each in reversed(user) if each["start"] <= spoken_at), None)
        if owner is None or not heard["text"].strip():
            continue
        if heard["final"]:
            owner["text"] = f"{owner.get('text', '')} {heard['text'].strip()}".strip()
            owner["stt_delay"] = seconds(heard["t"] - owner["end"])
        else:
            owner["interim"].append({"at": seconds(heard["t"]), "text": heard["text"].strip()})
    for each in user:
        each["interim"] = each["interim"] or False
    reports_noise = any(not each["text"] for each in trace.of_type("transcript"))
    return {"user": user, "stt": {"reports_noise": reports_noise}}


def as_exact_events(trace: Trace) -> Record:
    """Every message of the VAD and the STT. `[[user]]` then holds only the models' answers."""
    events = [
        {
            "at": seconds(each["t"]),
            "kind": _KINDS[each["type"]],
            "time": seconds(each["end"] if "end" in each else each["start"]),
        }
        for each in trace.of_type(*_KINDS)
    ]
    spans = list(_voiced_spans(trace))
    ends = {end for _, end, _ in spans}
    unheard = {each["end"] for each in trace.of_type("turn_answer")} - ends
    spans += [(end, end, None) for end in unheard]
    return {
        "user": [
            {**_utterance(trace, start, end, sound), "vad": bool(events)}
            for start, end, sound in sorted(spans, key=lambda span: span[0])
        ],
        "vad": {"events": events},
        "stt": {"transcripts": [_transcript(each) for each in trace.of_type("transcript")]},
    }


def _voiced_spans(trace: Trace) -> Iterator[tuple[float, float, float | None]]:
    """Each with the start of the sound that it is part of."""
    start = sound = None
    for record in trace.of_type(*_KINDS):
        if "end" not in record:
            start = record["start"]
            sound = start if record["type"] == "sound_started" else sound
        elif start is not None:
            yield start, record["end"], sound
            start = None
    if start is not None:
        yield start, trace.duration, sound


def _transcript(record: Record) -> Record:
    table = {key: record[key] for key in ("text", "more", "end_of_turn", "eager", "item_id")}
    table |= {key: seconds(record[key]) for key in ("start", "end") if record[key] is not None}
    words = [[text, seconds(start), seconds(end)] for text, start, end in record["words"]]
    return {"at": seconds(record["t"]), "is_final": record["final"], **table, "words": words}


def _utterance(trace: Trace, start: float, end: float, sound: float | None = None) -> Record:
    return {
        "start": seconds(start),
        "end": seconds(max(start, end)),
        **_turn_answer(trace, end),
        **_overlap_answer(trace, start if sound is None else sound, start),
    }


def _turn_answer(trace: Trace, end: float) -> Record:
    answers = [each for each in trace.of_type("turn_answer") if abs(each["end"] - end) < 1e-3]
    if not answers:
        return {}
    answer = answers[-1]
    shares = {"complete": answer["probability"], "patience": answer["patience"]}
    table = {key: min(seconds(value), 1.0) for key, value in shares.items() if value is not None}
    return {**table, "turn_model_delay": seconds(answer["t"] - answer["asked"]) or None}


def _overlap_answer(trace: Trace, sound: float, start: float) -> Record:
    answers = [each for each in trace.of_type("overlap_answer") if each["start"] == sound]
    if not answers:
        return {}
    last = answers[-1]
    if last["answer"] == "interruption" and not last["last"]:
        asked = last["t"] - _usual_delay(trace)
        return {"overlap_delay": seconds(asked - start - _HALF_A_QUESTION)}
    return {"overlap": "backchannel" if last["answer"] == "backchannel" else "undecided"}


def _usual_delay(trace: Trace) -> float:
    delays = [each["t"] - each["asked"] for each in trace.of_type("overlap_answer")]
    return float(statistics.median(delays or [0.0]))


def overlap_table(trace: Trace) -> Record:
    answers = trace.of_type("overlap_answer")
    failures = [seconds(each["asked"] - 0.001) for each in answers if each["answer"] == "failed"]
    always_late = bool(answers) and all(each["answer"] == "late" for each in answers)
    delay = _TOO_LATE if always_late else seconds(_usual_delay(trace))
    return {"delay": delay, "fail_at": min(failures, default=None)}
