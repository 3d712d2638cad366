"""The records of `trace.jsonl`, version 1.

A version is a promise: its records and fields keep their meaning for good. New ones may be added,
if they are optional, because readers pass over what they do not know.
"""

import math
from collections.abc import Mapping
from typing import Any, TypeAlias

from attrs import frozen

FORMAT = "trio-agent-trace"
VERSION = 1
LONGEST_CALL = 1e7

Record: TypeAlias = dict[str, Any]


@frozen
class Maybe:
    """A field that may be null or missing."""

    shape: object


_SPEECH = {"speech": str}
_CALLER = {"job": Maybe(int), "after": Maybe(str)}
_WORDS = [(str, float, float)]
_ITEM = {"kind": str, "text": str, "metrics": Maybe(dict)}
_TOOL = {"name": str, "timeout": Maybe(float), "cancellable": bool, "ignore_on_enter": bool}

SETUP: Mapping[str, Mapping[str, object]] = {
    "trace": {
        "call_id": str,
        "started_at": str,
        "sample_rate": int,
        "lead": float,
        "retracts": bool,
        "hears_itself": bool,
        "options": dict,
    },
    "agent": {
        "spec": int,
        "agent": int,
        "name": str,
        "options": dict,
        "stages": dict,
        "timed": bool,
        "detects_turns": bool,
        "realtime": bool,
        "overlap_uses_words": bool,
        "overlap_deadline": Maybe(float),
        "language": Maybe(str),
        "own_splitter": bool,
        "turn_hook": bool,
        "hold_audio": bool,
        "tools": [_TOOL],
    },
    "private": {},
    "alive": {},
    "lost": {"count": int},
}

HEARING: Mapping[str, Mapping[str, object]] = {
    "sound_started": {"start": float},
    "sound_paused": {"end": float},
    "sound_continued": {"start": float},
    "sound_ended": {"start": float, "end": float},
    "transcript": {
        "text": str,
        "final": bool,
        "start": Maybe(float),
        "end": Maybe(float),
        "words": _WORDS,
        "confidence": Maybe(float),
        "language": Maybe(str),
        "more": bool,
        "end_of_turn": bool,
        "eager": bool,
        "item_id": Maybe(str),
        "backchannels": [str],
        "split": Maybe([str]),
    },
    "key": {"digit": str},
    "turn_answer": {
        "asked": float,
        "end": float,
        "probability": Maybe(float),
        "patience": Maybe(float),
    },
    "overlap_answer": {
        "asked": float,
        "start": float,
        "last": bool,
        "answer": str,
        "probability": float,
    },
    "retracted": {"seamless": bool, "kept": float, "left": float},
    "latency": {"seconds": float},
    "fault": {"stage": str, "message": str, "final": bool, "speech": Maybe(str)},
    "stage_worked": {"stage": str},
}

SPEAKING: Mapping[str, Mapping[str, object]] = {
    "llm_request": {**_SPEECH, "tools": [str]},
    "milestone": {**_SPEECH, "name": str},
    "speech_text": {**_SPEECH, "text": str},
    "llm_finished": {**_SPEECH, "cancelled": bool, "prompt_tokens": int, "completion_tokens": int},
    "tool_calls": {**_SPEECH, "calls": [{"name": str, "arguments": str, "call_id": str}]},
    "reply_named": {**_SPEECH, "item_id": str},
    "tts_text": {**_SPEECH, "text": str, "silent": bool},
    "tts_audio": {**_SPEECH, "samples": int},
    "tts_words": {**_SPEECH, "words": _WORDS},
    "segment_end": _SPEECH,
    "speech_generated": _SPEECH,
}

JOBS: Mapping[str, Mapping[str, object]] = {
    "hook_started": {
        "job": int,
        "agent": int,
        "hook": str,
        "text": Maybe(str),
        "successor": Maybe(int),
    },
    "hook_finished": {
        "job": int,
        "after": Maybe(str),
        "text": Maybe(str),
        "reply": Maybe(bool),
        "changed_context": Maybe(bool),
        "spec": Maybe(int),
    },
    "tool_called": {"job": int, "agent": int, "name": str, "arguments": str, "call_id": str},
    "tool_started": {"job": int},
    "tool_finished": {
        "job": int,
        "after": Maybe(str),
        "outcome": str,
        "output": Maybe(str),
        "handoff": Maybe(int),
    },
}

REQUESTS: Mapping[str, Mapping[str, object]] = {
    name: {**_CALLER, **fields}
    for name, fields in dict[str, dict[str, object]](
        say={"handle": str, "text": Maybe(str), "protected": bool, "stored": bool, "origin": str},
        reply={
            "handle": str,
            "user_input": Maybe(str),
            "instructions": Maybe(str),
            "protected": bool,
            "origin": str,
        },
        interrupt={"force": bool, "handle": Maybe(str), "only_if_unheard": bool},
        typed_text={"text": str},
        commit_turn={"timeout": float},
        clear_turn={},
        input_enabled={"enabled": bool},
        update_options={"options": dict},
        update_agent={"spec": int},
        hand_off={"agent": int, "call_id": Maybe(str)},
        begin_task={"spec": int},
        end_task={"agent": int},
        end_of_input={"linger": float},
        close={"reason": str, "drain": bool},
        error={"source": str, "message": str, "recoverable": bool},
        custom={"name": str, "data": object},
    ).items()
}

DECISIONS: Mapping[str, Mapping[str, object]] = {
    "turn_committed": {"text": str, "source": str, "start": Maybe(float), "end": Maybe(float)},
    "turn_amended": {"text": str},
    "turn_dropped": {"text": str, "reason": str},
    "overlap_decided": {"start": float, "verdict": str, "probability": float},
    "speech_started": {**_SPEECH, "kind": str, "prompt": str, "preemptive": bool},
    "synthesis_started": _SPEECH,
    "gate": {**_SPEECH, "state": str, "reason": str},
    "cut": {**_SPEECH, "reason": str},
    "volume": {"volume": float},
    "playback": {
        **_SPEECH,
        "state": str,
        "reason": str,
        "position": Maybe(float),
        "interrupted": Maybe(bool),
    },
    "speech_played": {**_SPEECH, "heard": str, "complete": bool},
    "speech_done": {"handle": str, "outcome": str, "reason": str},
    "task_over": {"agent": int, "reason": str},
    "agent_state": {"state": str},
    "item": {**_ITEM, "speech": Maybe(str)},
    "closed": {"reason": str, "history": [_ITEM]},
}

RECORDS = {**SETUP, **HEARING, **SPEAKING, **JOBS, **REQUESTS, **DECISIONS}


def misfit(record: Record) -> str | None:
    """The first field of a known record that is not as it must be. Missing ones become None."""
    for name, shape in {"t": float, **RECORDS[record["type"]]}.items():
        if not _fits(record.setdefault(name, None), shape):
            return name
    return None


def _fits(value: Any, shape: Any) -> bool:
    if shape is float:
        return type(value) in (int, float) and abs(value) < LONGEST_CALL
    if shape is int:
        return type(value) is int and 0 <= value < 2**40
    if isinstance(shape, type):
        return isinstance(value, shape)
    if isinstance(shape, Maybe):
        return value is None or _fits(value, shape.shape)
    if isinstance(shape, dict):
        return isinstance(value, dict) and all(
            _fits(value.setdefault(name, None), inner) for name, inner in shape.items()
        )
    if not isinstance(value, list):
        return False
    if isinstance(shape, tuple):
        return len(value) == len(shape) and all(map(_fits, value, shape))
    return all(_fits(each, shape[0]) for each in value)


def number(value: float | None) -> float | None:
    """A provider's number as JSON can hold it."""
    if value is None:
        return None
    return 0.0 if math.isnan(value) else max(1 - LONGEST_CALL, min(float(value), LONGEST_CALL - 1))
