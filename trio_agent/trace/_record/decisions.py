"""Records what the deciding actors decided, and why."""

from attrs import define

from ...actors.core.mailbox import Handled
from ...actors.messages import events as e
from ...actors.messages import speech as s
from ...actors.messages import turns as t
from ...actors.messages.caller import TypedText
from ...actors.messages.chat import (
    STILL_RUNNING,
    AgentHandoff,
    ChatItem,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
)
from ...actors.messages.metrics import InterruptionMetrics, UsageTotals
from .._fields import Record, number
from .._privacy import Redactor
from .log import TraceLog

_PLAYBACK_STATES = {
    e.PlaybackStarted: "started",
    e.PlaybackPaused: "paused",
    e.PlaybackResumed: "resumed",
}


def prompt_of(job: s.StartSpeech, redactor: Redactor) -> tuple[str, str]:
    """What kind of speech it is, and the newest input that a reply answers."""
    if not isinstance(request := job.source, LLMRequest):
        return ("apology" if job.speech_id.startswith("apology") else "say"), ""
    if request.instructions:
        return "reply", redactor.text(request.instructions)
    for item in reversed(request.items):
        if isinstance(item, ChatMessage) and item.role == "user":
            return "reply", redactor.text(item.text)
        if isinstance(item, FunctionCallOutput) and item.output != STILL_RUNNING:
            return "follow_up", redactor.secret(item.output)
    return "reply", ""


def describe_item(item: ChatItem, redactor: Redactor) -> Record:
    match item:
        case ChatMessage(role, text, interrupted, metrics):
            kind = "interrupted" if interrupted else role
            return {"kind": kind, "text": redactor.text(text), "metrics": dict(metrics)}
        case FunctionCall(name):
            return {"kind": "call", "text": name}
        case FunctionCallOutput(_, output, is_error):
            return {"kind": "error" if is_error else "output", "text": redactor.secret(output)}
        case AgentHandoff(_, name):
            return {"kind": "agent", "text": name}
    return {"kind": "config", "text": ""}


@define
class DecisionTracer:
    _log: TraceLog
    _overlap: e.OverlappingSpeech | None = None

    def note(self, handled: Handled) -> None:
        if handled.actor != "supervisor":
            return
        log, message, now = self._log, handled.message, handled.t
        if isinstance(message, TypedText):
            message = t.TurnCommitted("", message.text, "text")
        # The supervisor passes events on, so those are among its decisions.
        if not isinstance(message, e.Event):
            log.add_message("decision", message, now)
        speech = message.speech_id if isinstance(message, s.SpeechPlayed) else None
        for decision in handled.decisions:
            log.add_message("decision", decision, now)
            if isinstance(decision, e.Event):
                self._note_event(decision, now, speech)
            elif isinstance(decision, s.StartSpeech):
                kind, prompt = prompt_of(decision, log.redactor)
                what = {"kind": kind, "prompt": prompt, "preemptive": decision.preemptive}
                log.add("speech_started", now, speech=decision.speech_id, **what)

    def _note_event(self, event: e.Event, now: float, speech: str | None) -> None:
        add, redactor = self._log.add, self._log.redactor
        match event:
            case e.PlaybackStarted() | e.PlaybackPaused() | e.PlaybackResumed():
                state = _PLAYBACK_STATES[type(event)]
                add("playback", now, speech=event.speech_id, state=state, reason=event.reason)
            case e.PlaybackFinished(speech, reason, position, interrupted):
                end = {"position": position, "interrupted": interrupted}
                add("playback", now, speech=speech, state="finished", reason=reason, **end)
            case e.OverlappingSpeech():
                self._overlap = event
            case e.MetricsCollected(InterruptionMetrics() as metrics) if self._overlap:
                add(
                    "overlap_decided",
                    now,
                    start=number(self._overlap.overlap_started_at),
                    verdict=verdict_of(metrics),
                    probability=number(self._overlap.probability),
                )
            case e.MetricsCollected(UsageTotals() as totals):
                add("usage", now, totals=e.to_plain(totals))
            case e.ConversationItemAdded(item):
                add("item", now, **describe_item(item, redactor), speech=speech)
            case e.Closed(reason, history):
                items = [{**describe_item(item, redactor), "metrics": None} for item in history]
                add("closed", now, reason=reason, history=items)


def verdict_of(metrics: InterruptionMetrics) -> str:
    if metrics.num_interruptions:
        return "interruption"
    return "backchannel" if metrics.num_backchannels else "none"
