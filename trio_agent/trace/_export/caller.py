"""The caller's side of an exported scenario."""

import bisect
import statistics
from collections.abc import Iterator
from operator import itemgetter

from .._call import around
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
    answers = _Answers(trace)
    starts = {each["start"]: each["t"] for each in trace.of_type("sound_started")}
    user = [
        {
            **answers.utterance(sound["start"], sound["end"]),
            "vad_start_delay": seconds(starts.get(sound["start"], 0.0) - sound["start"]),
            "vad_end_delay": seconds(sound["t"] - sound["end"]),
            "interim": [],
        }
        for sound in trace.of_type("sound_ended")
    ]
    for heard in trace.of_type("transcript"):
        spoken_at = heard["t"] if heard["end"] is None else heard["end"]
        begun = bisect.bisect(user, spoken_at, key=itemgetter("start"))
        owner = user[begun - 1] if begun else None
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
    answers, spans = _Answers(trace), list(_voiced_spans(trace))
    ends = {end for _, end, _ in spans}
    unheard = {each["end"] for each in trace.of_type("turn_answer")} - ends
    spans += [(end, end, None) for end in unheard]
    return {
        "user": [
            {**answers.utterance(start, end, sound), "vad": bool(events)}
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


class _Answers:
    """What the turn model and the overlap detector said about each sound."""

    def __init__(self, trace: Trace) -> None:
        self._turns = sorted(trace.of_type("turn_answer"), key=itemgetter("end"))
        self._overlaps = {each["start"]: each for each in trace.of_type("overlap_answer")}
        self._delay = _usual_delay(trace)

    def utterance(self, start: float, end: float, sound: float | None = None) -> Record:
        return {
            "start": seconds(start),
            "end": seconds(max(start, end)),
            **self._about_the_turn(end),
            **self._about_the_overlap(start if sound is None else sound, start),
        }

    def _about_the_turn(self, end: float) -> Record:
        if not (answers := around(self._turns, "end", end, 1e-3)):
            return {}
        answer = max(answers, key=itemgetter("t"))
        shares = {"complete": answer["probability"], "patience": answer["patience"]}
        table = {key: min(seconds(v), 1.0) for key, v in shares.items() if v is not None}
        return {**table, "turn_model_delay": seconds(answer["t"] - answer["asked"]) or None}

    def _about_the_overlap(self, sound: float, start: float) -> Record:
        if (last := self._overlaps.get(sound)) is None:
            return {}
        if last["answer"] == "interruption" and not last["last"]:
            return {"overlap_delay": seconds(last["t"] - self._delay - start - _HALF_A_QUESTION)}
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
