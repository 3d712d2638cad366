"""Turns a recorded call into a scenario that expects what happened in it."""

import os
import re
import statistics
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import trio

from ..._config.settings import blame
from ...actors.core.clock import SkippingClock
from ...actors.messages.options import Options, flatten
from ...actors.text.words import split_words
from .._call import RecordedCall, gather
from .._fields import Record
from .._format import REQUESTS
from .._measures import late_audio
from .._options import resolved
from .._output import write_beside
from .._reader import Trace
from . import agent as agent_side
from .application import REACTION, Application
from .caller import as_exact_events, as_utterances, overlap_table, seconds

_LEFT_OFF = {
    "recording.private": False,
    "voicemail.detect": False,
    "context.summarize": False,
    "not_understood_message": None,
}
"""What these did in the call is among its actions, or changes nothing that is expected."""
_CATCHING_UP = 0.34
"""Once late audio has come, the mic takes this long to be sure that there is no more."""
_PATIENT = 300.0
_SHORT_LIST = re.compile(r"\[\n((?: +(?:\".*\"|[\d.]+),\n)? +[\d.]+,\n +[\d.]+),\n +\]")
_LINES = {
    "user": "user",
    "assistant": "assistant",
    "interrupted": "assistant (interrupted)",
    "call": "call",
    "output": "output",
    "error": "error",
}


def export_scenario(trace: Trace, path: str | os.PathLike[str]) -> list[str]:
    """Write a scenario, and run it. Returns how it fails, which is nothing if it passes.

    Its expectations come from the recorded call, never from a replay. It starts a Trio run of its
    own, so from async code call it in a thread.
    """
    from ...testing import Scenario, simulate

    recorded = gather(trace)
    recorded.require_a_start()
    tables = _tables(recorded)
    for describe_caller in (as_utterances, as_exact_events):
        caller = describe_caller(trace)
        with blame(trace.path):
            table = {**tables, **caller, "stt": {**tables["stt"], **caller["stt"]}}
            scenario = Scenario.from_dict(_without_none(table))
            differences = trio.run(simulate, scenario, clock=SkippingClock()).differences()
        if not differences:
            break
    write_beside(trace, Path(path), _SHORT_LIST.sub(_on_one_line, scenario.to_toml()))
    return differences


def _on_one_line(found: re.Match[str]) -> str:
    return f"[{' '.join(line.strip() for line in found[1].splitlines())}]"


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_none, value)) if isinstance(value, list) else value


def _tables(recorded: RecordedCall) -> Record:
    trace, specs = recorded.trace, list(recorded.specs.values())
    application = Application(recorded)
    session = _options(recorded, specs[0], {})
    latencies = [each["seconds"] for each in trace.of_type("latency")]
    left = [each["left"] for each in trace.of_type("retracted") if not each["seamless"]]
    return {
        "about": f"Exported from the call {trace.header['call_id']}.",
        "until": seconds(trace.duration + (1.0 if trace.complete else 0.0)),
        "options": {
            **_changes(session, flatten(attrs.asdict(Options()))),
            **_more_patience(recorded),
        },
        "call": {
            "latency": seconds(statistics.median(latencies or [0.0])),
            "stalls": [[seconds(a), seconds(b - _CATCHING_UP)] for a, b in late_audio(trace)],
            **_line(trace.header, left),
        },
        "stt": {"aligned": specs[0]["timed"], "detects_turns": specs[0]["detects_turns"]},
        "overlap": overlap_table(trace) if any("overlap" in s["stages"] for s in specs) else None,
        "agent": _agent(recorded, application, specs[0]["agent"], session),
        "agents": {
            name: _agent(recorded, application, number, session)
            for number, name in application.names.items()
        },
        "tool": application.tools(),
        "reply": list(agent_side.replies(recorded)),
        "speech": list(agent_side.voice(recorded)),
        "action": list(_actions(recorded, application)),
        "expect": _expectations(trace),
    }


def _line(header: Record, left: list[float]) -> Record:
    retracts = statistics.median(left) < 0.02 if left else header["retracts"]
    return {} if retracts else {"retracts": False, "lead": min(max(header["lead"], 0.02), 5.0)}


def _options(recorded: RecordedCall, spec: Record, own: Mapping[str, Any]) -> dict[str, Any]:
    """Those in force, since the scripted providers recommend none."""
    values = resolved(recorded.trace.header, spec, own, {})
    # No scripted provider is a speech-to-speech model.
    detector = values["turn_detection"].replace("realtime", "vad")
    return {**values, "turn_detection": detector, **_LEFT_OFF}


def _changes(values: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """A turn model changes the default delays, so they are always given with one."""
    delays = ("endpointing.min_delay", "endpointing.max_delay")
    always = delays if values["turn_detection"] == "model" != base["turn_detection"] else ()
    changed = {k: v for k, v in values.items() if v != base[k] or k in always}
    return {key: False if value is None else value for key, value in changed.items()}


def _more_patience(recorded: RecordedCall) -> dict[str, float]:
    """Retries are exported as waiting, which must not run into a deadline."""
    has_retries = any(each["speech"] for each in recorded.trace.of_type("fault"))
    keys = ["llm_first_token", "tts_first_audio"] if has_retries else []
    return {f"timeouts.{key}": _PATIENT for key in keys}


def _agent(
    recorded: RecordedCall, application: Application, number: int, session: Mapping[str, Any]
) -> Record:
    spec, names = application.specs[number][0], application.tools_of(number)
    own = _options(recorded, spec, spec["options"])
    pinned = {key: False if own[key] is None else own[key] for key in spec["options"] if key in own}
    return {
        "instructions": spec["instructions"],
        "options": {**pinned, **_changes(own, session)},
        "language": spec["language"],
        "tools": None if names == application.tool_names else sorted(names),
        **application.behaviour(number),
    }


def _actions(recorded: RecordedCall, application: Application) -> Iterator[Record]:
    trace, names = recorded.trace, application.names
    scripted = (recorded.specs[min(recorded.specs)]["agent"], *names)
    in_scripts = {id(application.greeting(agent)) for agent in scripted}
    in_scripts |= {id(application.referral(job)) for job in recorded.jobs.values()}
    for record in (each for each in trace.of_type(*REQUESTS, "key") if id(each) not in in_scripts):
        is_reaction = record.get("job") is not None or record.get("after") is not None
        if action := _speech_action(record, recorded, application) or _call_action(record, names):
            yield {"at": seconds(record["t"] + REACTION * is_reaction), **action}
    if trace.complete and (reason := trace.records[-1]["reason"]) == "end_of_input":
        yield {"at": seconds(trace.duration), "do": "close", "reason": reason}


def _speech_action(r: Record, recorded: RecordedCall, application: Application) -> Record | None:
    match r["type"]:
        case "say":
            speech = recorded.speeches.get(r["handle"])
            text = r["text"] or (agent_side.spoken_text(speech) if speech else "")
            how = {"unstored": not r["stored"], "public": application.is_public(r)}
            if r["recording"] and not text.strip():
                text, how["unstored"] = agent_side.WORDLESS, True
            action = {"do": "say", "text": text, "protected": r["protected"], **how}
            return action if text.strip() else None
        case "reply":
            asked = {"text": r["user_input"], "instructions": r["instructions"]}
            return {
                "do": "generate_reply",
                **asked,
                **{key: r[key] for key in ("protected", "tool_choice")},
            }
        case "interrupt":
            speech = recorded.speeches.get(r["handle"])
            cut_it = speech and speech.cut and speech.cut["reason"] == "application"
            return {"do": "interrupt", "force": r["force"]} if cut_it or not r["handle"] else None
        case "typed_text" if r["text"].strip():
            return {"do": "text", "text": r["text"]}
        case "key":
            return {"do": "keys", "text": r["digit"].replace("x", "0")}
    return None


def _call_action(r: Record, names: dict[int, str]) -> Record | None:
    match r["type"]:
        case "commit_turn":
            return {"do": "commit", "timeout": r["timeout"]}
        case "clear_turn":
            return {"do": "clear"}
        case "input_enabled":
            return {"do": "input_on" if r["enabled"] else "input_off"}
        case "update_options" if r["options"]:
            given = {key: _LEFT_OFF.get(key, value) for key, value in r["options"].items()}
            options = {key: False if value is None else value for key, value in given.items()}
            return {"do": "update_options", "options": options}
        case "hand_off" if r["agent"] in names:
            return {"do": "handoff", "agent": names[r["agent"]]}
        case "close":
            return {"do": "close" if r["drain"] else "hang_up", "reason": r["reason"]}
    return None


def _expectations(trace: Trace) -> Record:
    events = [
        {
            "t": round(each["t"], 3),
            "type": f"playback_{each['state']}",
            **({"interrupted": each["interrupted"]} if each["state"] == "finished" else {}),
        }
        for each in trace.of_type("playback")
    ]
    if not trace.complete:
        return {"events": events}
    kinds = [f"playback_{state}" for state in ("started", "paused", "resumed", "finished")]
    if any(each["silent"] for each in trace.of_type("tts_text")):
        kinds = []
    history = trace.records[-1]["history"]
    return {
        "history": [_line_for(item, trace) for item in history if item["kind"] in _LINES],
        "events": events,
        "counts": {kind: sum(each["type"] == kind for each in events) for kind in kinds},
    }


def _line_for(item: Record, trace: Trace) -> str:
    text = item["text"].strip() or "(empty)"
    if trace.private and item["kind"] in ("output", "error"):
        text = "*"
    elif trace.private and item["kind"] != "call":
        text = " ".join("*" * len(split_words(item["text"]))) or "*"
    return f"{_LINES[item['kind']]}: {text}"
