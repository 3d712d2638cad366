"""The agent's side of an exported scenario: its replies and its voice."""

from collections.abc import Iterator

from ...actors.messages.reasons import Reason
from ...actors.text.words import split_words
from .._call import RecordedCall, RecordedSpeech, latest, samples_of, segments, text_of, words_of
from .._fields import Record
from .caller import seconds

WORDLESS = "audio"
"""The text of a recording that had none."""
_SLACK = 0.001
_MARGIN = 0.08
LONGER = 1.0
"""What was stopped before its end must last beyond that point."""


def _stopped_at(speech: RecordedSpeech, recorded: RecordedCall) -> float:
    return float(speech.cut["t"] if speech.cut else recorded.trace.duration)


def _first(records: list[Record], kind: str, default: float) -> float:
    return float(next((each["t"] for each in records if each["type"] == kind), default))


def _final_fault(speech: RecordedSpeech, stage: str) -> Record | None:
    faults = (each for each in speech.of_type("fault") if each["stage"] == stage and each["final"])
    return next(faults, None)


def _llm_times(speech: RecordedSpeech, recorded: RecordedCall) -> tuple[float, float]:
    """When the scripted LLM gives the text, and when it ends. Retries count as waiting."""
    never = _stopped_at(speech, recorded) + LONGER
    fault = _final_fault(speech, "llm")
    end = fault["t"] if fault else _first(speech.output, "llm_finished", never)
    audio = _first(speech.output, "tts_audio", never)
    token = next((each["t"] for each in speech.output if each.get("name") == "first_token"), end)
    # The scripted TTS waits for the text's end, where a real one may have begun.
    has_more = fault or speech.of_type("tool_calls")
    return min(token, audio), end if has_more else min(end, audio)


def _texts(speech: RecordedSpeech, recorded: RecordedCall) -> list[str]:
    texts = [text_of(each) for each in segments(speech)] or [text_of(speech.output, "speech_text")]
    if speech.start["kind"] == "say" and not any(texts) and samples_of(speech.output):
        return [WORDLESS] * len(texts)
    if len(texts) == 1 and not speech.of_type("segment_end"):
        texts = [max(texts[0], text_of(speech.output, "speech_text"), key=len)]
    speaks_first = _first(speech.output, "tts_audio", 1e9) < _llm_times(speech, recorded)[1]
    return [*texts, ""] if speaks_first and speech.start["kind"] != "say" else texts


def spoken_text(speech: RecordedSpeech) -> str:
    return text_of(speech.output, "speech_text") or text_of(speech.output)


def _context_changes(recorded: RecordedCall) -> list[Record]:
    """What the application did to the model's context, which a scenario cannot do."""
    records = recorded.trace.of_type("update_agent", "hook_finished")
    return [each for each in records if each.get("changed_context", True)]


def _lost_to_new_context(speech: RecordedSpeech, changes: list[Record]) -> bool:
    if speech.cut is None or speech.cut["reason"] != Reason.TURN_CHANGED:
        return False
    change = latest(changes, speech.cut["t"])
    return change is not None and bool(change["t"] >= speech.t)


def replies(recorded: RecordedCall) -> Iterator[Record]:
    changes = _context_changes(recorded)
    asked_early: dict[str, float] = {}
    for speech in recorded.speeches.values():
        if speech.start["kind"] not in ("reply", "follow_up"):
            continue
        asked = asked_early.pop(speech.start["prompt"], speech.t)
        if _lost_to_new_context(speech, changes):
            # In the scenario the early reply is kept, so it takes as long as both did.
            asked_early[speech.start["prompt"]] = asked
            continue
        (token, end), texts = _llm_times(speech, recorded), _texts(speech, recorded)
        fault, prompt = _final_fault(speech, "llm"), speech.start["prompt"].strip()
        yield {
            "on": prompt if prompt and not recorded.trace.private else "*",
            "times": 1,
            "text": texts if len(texts) > 1 else texts[0],
            "calls": [
                {"name": call["name"], "arguments": call["arguments"] or "{}"}
                for record in speech.of_type("tool_calls")
                for call in record["calls"]
            ],
            "ttft": seconds(token - asked),
            "duration": seconds(end - asked),
            "error": fault and "fatal",
            "fail_after_text": bool(fault and any(texts)),
        }


def voice(recorded: RecordedCall) -> Iterator[Record]:
    """A `[[speech]]` for each segment that the TTS began on."""
    for speech in recorded.speeches.values():
        is_reply = speech.start["kind"] in ("reply", "follow_up")
        token, end = _llm_times(speech, recorded) if is_reply else (speech.t, speech.t)
        texts, ready = _texts(speech, recorded), speech.go or speech.t
        for index, segment in enumerate(segments(speech)):
            ready = max(ready, end if index == len(texts) - 1 else token)
            if split_words(texts[index]):
                entry = _segment(speech, segment, ready, recorded)
                ready += entry["ttfb"]
                yield {"on": "*" if recorded.trace.private else _pattern(texts[index]), **entry}


def _pattern(text: str) -> str:
    """The TTS gets the text without its markup, so only the first word is named."""
    first = "".join(c if c.isalnum() else "*" for c in split_words(text)[0])
    return f"*{first.strip('*')}*"


def _segment(
    speech: RecordedSpeech, segment: list[Record], ready: float, recorded: RecordedCall
) -> Record:
    if any(record.get("silent") for record in segment):
        # The call had no TTS, but a scenario always has one.
        return {"times": 1, "ttfb": 0.0, "duration": _SLACK / 10}
    is_whole, stopped = segment[-1]["type"] == "segment_end", _stopped_at(speech, recorded)
    fault = None if is_whole else _final_fault(speech, "tts")
    first = _first(segment, "tts_audio", fault["t"] if fault else stopped + LONGER)
    rate, index = recorded.trace.header["sample_rate"], segments(speech).index(segment)
    length, stalls = samples_of(segment) / rate, list(_stalls(speech, segment, rate))

    def stalled(time: float) -> float:
        return time + sum(wait for offset, wait in stalls if offset < time - _SLACK)

    ends = [each for each in speech.playback if each["state"] == "finished"][index : index + 1]
    cut = stalled(ends[0]["position"]) if ends and ends[0]["interrupted"] and not fault else None
    spans = _word_times([(stalled(a), stalled(b)) for _, a, b in words_of(segment)], cut)
    entry = {"times": 1, "ttfb": seconds(first - ready), "word_times": spans}
    if fault:
        said = sum(end <= length + _SLACK for _, _, end in words_of(segment))
        return {**entry, "error": "fatal", "fail_after": said}
    duration = stalled(length + 2 * _SLACK) - 2 * _SLACK
    if not is_whole:
        duration = max(stopped - first, length) + LONGER
    step = duration / max(len(spans), 1)
    if all(abs(end - step * n) < _SLACK for n, (_, end) in enumerate(spans, 1)):
        del entry["word_times"]
    return {**entry, "duration": seconds(duration)}


def _word_times(spans: list[tuple[float, float]], cut: float | None) -> list[list[float]]:
    """No word ends close to the cut, so that history holds for any cut at the expected time."""
    times, reached = [], 0.0
    for start, end in spans:
        if cut is not None:
            end = min(end, cut - _MARGIN) if end <= cut + _SLACK else max(end, cut + _MARGIN)
        start = max(reached, min(start, end))
        reached = max(start, end)
        times.append([seconds(start), seconds(reached)])
    return times


def _stalls(
    speech: RecordedSpeech, segment: list[Record], rate: int
) -> Iterator[tuple[float, float]]:
    """Where playback waited for more audio, and how long. The scripted TTS gives it all at once."""
    starts = [each["t"] for each in speech.playback if each["state"] == "started"]
    index = segments(speech).index(segment)
    if index >= len(starts):
        return
    pauses = [each["t"] for each in speech.playback if each["state"] == "paused"]
    due, offset = starts[index], 0.0
    for record in segment:
        if record["type"] not in ("tts_audio", "segment_end"):
            continue
        if record["t"] > due + 0.01 and not any(pause < record["t"] for pause in pauses):
            yield offset, record["t"] - due
            due = record["t"]
        length = record.get("samples", 0) / rate
        due, offset = due + length, offset + length
