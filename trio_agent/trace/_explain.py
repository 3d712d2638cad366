"""Says each decision, and its reason, in plain words."""

from collections.abc import Iterator, Sequence

from attrs import define, field, frozen

from ._fields import Record
from ._privacy import comparable
from ._reader import Trace

_REASONS = {
    "user_speech": "the caller's sound lasted interruption.min_duration",
    "transcript": "the STT heard words",
    "overlap_detector": "the overlap detector judged the sound an interruption",
    "real_words": "the caller said three words that are not backchannels",
    "overlap_too_long": "the sound outlasted interruption.max_backchannel_duration",
    "user_words": "a final transcript had words",
    "user_turn": "the caller's turn was committed",
    "user_speaking": "the caller may be speaking",
    "user_silent": "the caller fell silent",
    "false_interruption": "no turn came of the sound",
    "keypad": "the caller pressed a key",
    "typed_text": "the caller typed a message",
    "turn_amended": "late words changed the turn that it answered",
    "application": "the application interrupted it",
    "closed": "the call was closed",
    "tts_failed": "the TTS failed",
    "end_of_recording": "the recording holds no more of it",
    "backchannel": "it was a backchannel",
    "too_few_words": "it had fewer words than interruption.min_words",
    "protected": "it was said over a protected speech, with interruption.discard_if_protected",
    "cleared": "the application cleared the turn",
    "queue_full": "too many turns were waiting",
    "more_words": "the caller said more",
    "turn_ended": "the turn was not committed",
    "turn_changed": "the turn, the history or the tools changed",
    "no_reply": "the turn gets no reply",
}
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


def because(reason: str) -> str:
    return f"{_REASONS[reason]} ({reason})" if reason in _REASONS else reason


def decisions_in(records: Sequence[Record], trace: Trace) -> list[Decision]:
    """Those among `records`, which are the trace's own or those of its replay."""
    played = {r["speech"]: r["heard"] for r in records if r["type"] == "speech_played"}
    explainer = _Explainer(trace.private, played, trace.of_type("transcript")[::-1])
    return [decision for record in records for decision in explainer.tell(record)]


@define
class _Explainer:
    _private: bool
    _played: dict[str, str]
    _to_come: list[Record]
    _last_words: str = ""
    _has_agent: bool = False
    _started: set[str] = field(factory=set)
    _early: set[str] = field(factory=set)

    def _quote(self, text: str, *, ending: bool = False) -> str:
        if self._private:
            return f"[{(count := comparable(text, private=True))} word{'s' * (count != '1')}]"
        text = text.strip()
        if ending and len(text) > 30:
            text = "…" + text[-30:].split(" ", 1)[-1]
        return f"“{text[:88]}…”" if len(text) > 90 else f"“{text}”"

    def _why(self, reason: str) -> str:
        has_words = reason in _BROUGHT_BY_WORDS and self._last_words
        return because(reason) + (f": {self._quote(self._last_words)}" if has_words else "")

    def tell(self, record: Record) -> Iterator[Decision]:
        while self._to_come and self._to_come[-1]["t"] <= record["t"] + 0.001:
            self._last_words = self._to_come.pop()["text"] or self._last_words
        if told := self._about_the_caller(record) or self._about_the_agent(record):
            kind, text = told
            subject = record["text"] if record["type"].startswith("turn_") else ""
            reason = record.get("reason") or record.get("verdict") or ""
            yield Decision(
                record["t"], kind, reason, text, comparable(subject, private=self._private)
            )

    def _about_the_caller(self, r: Record) -> tuple[str, str] | None:
        match r["type"]:
            case "turn_committed":
                wait = "" if r["end"] is None else f", {r['t'] - r['end']:.2f} s after it ended"
                return "turn", f"The caller's turn is committed{wait}: {self._quote(r['text'])}"
            case "turn_amended":
                return "amend", f"Late words join the last turn: {self._quote(r['text'])}"
            case "turn_dropped":
                return "drop", f"{self._quote(r['text'])} is dropped: {because(r['reason'])}"
            case "overlap_decided":
                verdict = _VERDICTS.get(r["verdict"], r["verdict"])
                score = f"the detector gave {r['probability']:.2f}"
                return "overlap", f"The sound over the agent counts as {verdict} ({score})"
            case "closed":
                return "close", f"The call closes ({r['reason']})"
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
                return "discard", f"An early reply is discarded: {because(r['reason'])}"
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
            case "item" if r["kind"] == "agent":
                is_first, self._has_agent = not self._has_agent, True
                return None if is_first else ("handoff", f"{r['text']} takes over")
        return None

    def _about_playback(self, r: Record) -> tuple[str, str]:
        state, reason, heard = r["state"], r["reason"], self._played.get(r["speech"], "")
        if state == "started":
            is_first = r["speech"] not in self._started
            self._started.add(r["speech"])
            words = f": {self._quote(heard)}" if heard else ""
            return "start", f"The agent starts to speak{words}" if is_first else "The agent goes on"
        if state == "paused":
            return "pause", f"The agent pauses: {self._why(reason)}"
        if state == "resumed":
            return "resume", f"The agent resumes: {because(reason)}"
        length = f"after {r['position'] or 0:.2f} s"
        if not r["interrupted"]:
            return "finish", f"The agent finishes, {length}"
        reached = f"at {self._quote(heard, ending=True)}" if heard else "before a whole word"
        verb = "stops" if reason in ("tts_failed", "end_of_recording") else "is cut off"
        return "cut", f"The agent {verb} {length}, {reached}: {self._why(reason)}"
