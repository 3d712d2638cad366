"""Says each decision, and its reason, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from attrs import define, field, frozen

from ..actors.messages.events import EVENTS
from ._fields import Record
from ._format import RECORDS
from ._options import OptionsInForce
from ._privacy import comparable
from ._reader import Trace
from ._reasons import because, ending

_VERDICTS = {"interruption": "an interruption", "backchannel": "a backchannel", "none": "undecided"}
_BROUGHT_BY_WORDS = ("user_words", "user_turn", "transcript", "real_words")


@frozen
class Decision:
    t: float
    kind: str
    """Such as `turn`, `start`, `pause`, `resume`, `cut`, `finish` or `drop`."""
    reason: str
    """The engine's name for it, as in events. Empty where there is only one."""
    text: str
    """The whole of it, as a sentence."""
    subject: str = field(default="", repr=False)
    """The words that it is about, in a form for comparing."""


def decisions_in(
    records: Sequence[Record], trace: Trace, settings: Mapping[str, Any] | None = None
) -> list[Decision]:
    """Those among `records`, which are the trace's own, or those of a replay with `settings`."""
    played = {r["speech"]: r["heard"] for r in records if r["type"] == "speech_played"}
    options = OptionsInForce(trace, settings or {})
    explainer = _Explainer(trace, options, played, trace.of_type("transcript")[::-1])
    return [decision for record in records for decision in explainer.tell(record)]


def describe_event(record: Record) -> str:
    """For an event that has no sentence of its own."""
    values = [(name, record[name]) for name in RECORDS[record["type"]].fields]
    details = ", ".join(f"{name} {value}" for name, value in values if value not in (None, ""))
    return f"{record['type'].replace('_', ' ').capitalize()}: {details}".removesuffix(": ")


@define
class _Explainer:
    _trace: Trace
    _options: OptionsInForce
    _played: dict[str, str]
    _to_come: list[Record]
    _last_words: str = ""
    _now: float = 0.0
    _has_agent: bool = False
    _started: dict[str, float] = field(factory=dict)
    """For each speech that has been heard, the seconds of its finished segments."""
    _early: set[str] = field(factory=set)

    def _quote(self, text: str, *, tail: bool = False) -> str:
        if self._trace._hides(self._now):
            return f"[{(count := comparable(text, private=True))} word{'s' * (count != '1')}]"
        text = text.strip()
        if tail and len(text) > 30:
            text = "…" + text[-30:].split(" ", 1)[-1]
        return f"“{text[:88]}…”" if len(text) > 90 else f"“{text}”"

    def _why(self, reason: str) -> str:
        has_words = reason in _BROUGHT_BY_WORDS and self._last_words
        sentence = because(reason, self._options.at(self._now))
        return sentence + (f": {self._quote(self._last_words)}" if has_words else "")

    def tell(self, record: Record) -> Iterator[Decision]:
        self._now = record["t"]
        while self._to_come and self._to_come[-1]["t"] <= record["t"] + 0.001:
            self._last_words = self._to_come.pop()["text"] or self._last_words
        told = self._about_the_caller(record) or self._about_the_agent(record)
        if told := told or self._about_an_event(record):
            kind, text = told
            subject = record["text"] if record["type"].startswith("turn_") else ""
            reason = record.get("reason") or record.get("verdict") or ""
            yield Decision(
                record["t"], kind, reason, text, comparable(subject, private=self._trace.private)
            )

    def _about_the_caller(self, r: Record) -> tuple[str, str] | None:
        match r["type"]:
            case "turn_committed":
                wait = "" if r["end"] is None else f", {r['t'] - r['end']:.2f} s after it ended"
                return "turn", f"The caller's turn is committed{wait}: {self._quote(r['text'])}"
            case "turn_amended":
                return "amend", f"Late words join the last turn: {self._quote(r['text'])}"
            case "turn_dropped":
                return "drop", f"{self._quote(r['text'])} is dropped: {self._why(r['reason'])}"
            case "overlap_decided":
                verdict = _VERDICTS.get(r["verdict"], r["verdict"])
                score = f"the detector gave {r['probability']:.2f}"
                return "overlap", f"The sound over the agent counts as {verdict} ({score})"
            case "closed":
                return "close", f"The call closes: {ending(r['reason'])}"
        return None

    def _about_the_agent(self, r: Record) -> tuple[str, str] | None:
        match r["type"]:
            case "speech_started" if r["preemptive"]:
                self._early.add(r["speech"])
            case "gate":
                self._early.discard(r["speech"])
                if r["state"] != "open" and r["speech"] not in self._started:
                    return "hold", f"The agent waits to speak: {self._why(r['reason'])}"
            case "cut" if r["speech"] in self._early:
                return "discard", f"An early reply is discarded: {self._why(r['reason'])}"
            case "cut" if r["speech"] not in self._started:
                return (
                    "discard",
                    f"A speech is dropped before it is heard: {self._why(r['reason'])}",
                )
            case "speech_played" if r["heard"] and r["speech"] not in self._started:
                return "write", f"The agent writes: {self._quote(r['heard'])}"
            case "playback":
                return self._about_playback(r)
            case "item" if r["kind"] == "call":
                return "tool", f"The agent calls {r['text']}"
            case "item" if r["kind"] == "error":
                said = "" if self._trace._hides(self._now) else f": {self._quote(r['text'])}"
                return "tool_error", f"A tool fails{said}"
            case "item" if r["kind"] == "agent":
                is_first, self._has_agent = not self._has_agent, True
                return None if is_first else ("handoff", f"{r['text']} takes over")
        return None

    def _about_an_event(self, r: Record) -> tuple[str, str] | None:
        match r["type"]:
            case "user_not_understood":
                sound = f"The caller spoke for {r['duration']:.1f} s"
                return "not_understood", f"{sound}, and the STT found no words"
            case "reply_skipped":
                return "no_reply", f"The turn gets no reply: {self._why(r['reason'])}"
            case "privacy_changed":
                return "privacy", f"A private task {'begins' if r['private'] else 'is over'}"
            case name if name in EVENTS and EVENTS[name].traced == "decision":
                return name, describe_event(r)
        return None

    def _about_playback(self, r: Record) -> tuple[str, str]:
        state, reason, heard = r["state"], r["reason"], self._played.get(r["speech"], "")
        if state == "started":
            is_first = r["speech"] not in self._started
            self._started.setdefault(r["speech"], 0.0)
            words = f": {self._quote(heard)}" if heard else ""
            return "start", f"The agent starts to speak{words}" if is_first else "The agent goes on"
        if state == "paused":
            return "pause", f"The agent pauses: {self._why(reason)}"
        if state == "resumed":
            return "resume", f"The agent resumes: {self._why(reason)}"
        self._started[r["speech"]] = self._started.get(r["speech"], 0.0) + (r["position"] or 0.0)
        length = f"after {self._started[r['speech']]:.2f} s"
        if not r["interrupted"]:
            return "finish", f"The agent finishes, {length}"
        reached = f"at {self._quote(heard, tail=True)}" if heard else "before a whole word"
        verb = "stops" if reason in ("tts_failed", "end_of_recording") else "is cut off"
        return "cut", f"The agent {verb} {length}, {reached}: {self._why(reason)}"
