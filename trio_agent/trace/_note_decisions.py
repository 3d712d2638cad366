"""Records what the deciding actors decided, and why."""

from attrs import define

from ..actors.core.mailbox import Handled
from ..actors.messages import commands as c
from ..actors.messages import events as e
from ..actors.messages import speech as s
from ..actors.messages import turns as t
from ..actors.messages.caller import TypedText
from ..actors.messages.chat import (
    STILL_RUNNING,
    AgentHandoff,
    ChatItem,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
)
from ..actors.messages.metrics import InterruptionMetrics
from ._format import Record, number
from ._log import Log
from ._privacy import Redactor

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
class DecisionNotes:
    _log: Log
    _overlap: e.OverlappingSpeech | None = None

    def note(self, handled: Handled) -> None:
        if handled.actor != "supervisor":
            return
        self._note_news(handled.message, handled.t)
        speech = handled.message.speech_id if isinstance(handled.message, s.SpeechPlayed) else None
        for decision in handled.decisions:
            if isinstance(decision, e.Event):
                self._note_event(decision, handled.t, speech)
            else:
                self._note_command(decision, handled.t)

    def _note_news(self, message: object, now: float) -> None:
        add, text = self._log.add, self._log.redactor.text
        match message:
            case t.TurnCommitted(_, words, source, start, end):
                times = {"start": number(start), "end": number(end)}
                add("turn_committed", now, text=text(words), source=source, **times)
            case TypedText(words):
                add("turn_committed", now, text=text(words), source="text", start=None, end=None)
            case t.TurnAmended(_, tail):
                add("turn_amended", now, text=text(tail))
            case s.SpeechPlayed(speech, heard, _, complete):
                add("speech_played", now, speech=speech, heard=text(heard), complete=complete)

    def _note_command(self, command: object, now: float) -> None:
        add = self._log.add
        match command:
            case s.StartSpeech(speech, preemptive=early):
                kind, prompt = prompt_of(command, self._log.redactor)
                add(
                    "speech_started", now, speech=speech, kind=kind, prompt=prompt, preemptive=early
                )
            case s.StartSynthesis(speech):
                add("synthesis_started", now, speech=speech)
            case s.SetGate(speech, gate, reason):
                add("gate", now, speech=speech, state=gate, reason=reason)
            case s.CutSpeech(speech, reason):
                add("cut", now, speech=speech, reason=reason)
            case s.SetVolume(volume):
                add("volume", now, volume=volume)
            case c.SpeechDone(handle, outcome, reason):
                add("speech_done", now, handle=handle, outcome=outcome, reason=reason)
            case c.TaskOver(behaviour, reason):
                add("task_over", now, agent=self._log.agent(behaviour), reason=reason)

    def _note_event(self, event: e.Event, now: float, speech: str | None) -> None:
        add, redactor = self._log.add, self._log.redactor
        match event:
            case e.PlaybackStarted() | e.PlaybackPaused() | e.PlaybackResumed():
                state = _PLAYBACK_STATES[type(event)]
                add("playback", now, speech=event.speech_id, state=state, reason=event.reason)
            case e.PlaybackFinished(speech, reason, position, interrupted):
                end = {"position": position, "interrupted": interrupted}
                add("playback", now, speech=speech, state="finished", reason=reason, **end)
            case e.UserTurnDropped(words, reason):
                add("turn_dropped", now, text=redactor.text(words), reason=reason)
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
            case e.AgentStateChanged(_, state):
                add("agent_state", now, state=state)
            case e.ConversationItemAdded(item):
                add("item", now, **describe_item(item, redactor), speech=speech)
            case e.Closed(reason, history):
                items = [{**describe_item(item, redactor), "metrics": None} for item in history]
                add("closed", now, reason=reason, history=items)


def verdict_of(metrics: InterruptionMetrics) -> str:
    if metrics.num_interruptions:
        return "interruption"
    return "backchannel" if metrics.num_backchannels else "none"
