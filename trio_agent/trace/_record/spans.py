"""OpenTelemetry spans for one call. They never hold anything that was said."""

import logging
import time
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from ...actors.core.mailbox import Handled, Journal
from ...actors.messages import commands as c
from ...actors.messages import events as e
from ...actors.messages import speech as s
from ...actors.messages import turns as t
from ...actors.messages.caller import TypedText
from ...actors.messages.metrics import InterruptionMetrics, LLMMetrics, TTSMetrics
from ...session._event_hub import EventReader
from .decisions import verdict_of

if TYPE_CHECKING:
    from ...session._session import Session

logger = logging.getLogger("trio_agent")
_ERROR = trace.Status(trace.StatusCode.ERROR)


def start_spans(session: "Session") -> Journal:
    """Returns the watcher for the call's decisions."""
    spans = _Spans(session.id)

    def journal(handled: Handled) -> None:
        try:
            if handled.actor == "supervisor":
                spans.note(handled)
            elif isinstance(handled.message, t.EndTurn):
                spans.note_silence(handled)
        except Exception:
            logger.exception("a span could not be recorded")

    async def end_with_the_call(closing: EventReader) -> None:
        async for event in closing:
            if isinstance(event, e.Closed):
                spans.close(event)

    session._parts.start_listener(end_with_the_call, session._state.hub.subscribe(e.Closed))
    return journal


def _named(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key if "." in key else f"trio_agent.{key}": value for key, value in attributes.items()}


class _Spans:
    def __init__(self, call_id: str) -> None:
        self._tracer = trace.get_tracer("trio_agent", version("trio-agent"))
        self._zero, self._now = time.time_ns(), 0.0
        self._open: dict[tuple[str, object], trace.Span] = {}
        self._turn: int | None = None
        self._overlap: e.OverlappingSpeech | None = None
        self._call = self._tracer.start_span(
            "call", attributes=_named({"call_id": call_id}), start_time=self._zero
        )

    def _time(self, at: float | None = None) -> int:
        return self._zero + round((self._now if at is None else at) * 1e9)

    def _start(
        self, name: str, key: object, at: float | None = None, speech: str = "", **attributes: Any
    ) -> None:
        self._end(name, key)
        parent = trace.set_span_in_context(self._open.get(("speech", speech), self._call))
        self._open[name, key] = self._tracer.start_span(
            name, parent, attributes=_named(attributes), start_time=self._time(at)
        )

    def _set(self, name: str, key: object, **attributes: Any) -> None:
        if span := self._open.get((name, key)):
            span.set_attributes(_named(attributes))

    def _end(self, name: str, key: object, *, failed: bool = False, **attributes: Any) -> None:
        self._set(name, key, **attributes)
        if span := self._open.pop((name, key), None):
            if failed:
                span.set_status(_ERROR)
            span.end(self._time())

    def close(self, closed: e.Closed) -> None:
        self._now = max(self._now, closed.t)
        for name, key in reversed(list(self._open)):
            self._end(name, key)
        self._call.set_attributes(_named({"close_reason": closed.reason}))
        if closed.reason == "error":
            self._call.set_status(_ERROR)
        self._call.end(self._time())

    def note(self, handled: Handled) -> None:
        self._now = handled.t
        for each in (self._note_turn, self._note_overlap, self._note_work, self._note_playback):
            each(handled.message)
        for decision in handled.decisions:
            match decision:
                case s.StartSpeech(speech, preemptive=early):
                    self._start("speech", speech, speech_id=speech, preemptive=early)
                case s.CutSpeech(speech, reason):
                    self._set("speech", speech, cut_reason=reason)
                case c.RunTool(call):
                    names: dict[str, Any] = {
                        "gen_ai.tool.name": call.name,
                        "gen_ai.tool.call.id": call.call_id,
                    }
                    self._start("tool", call.call_id, **names)

    def note_silence(self, handled: Handled) -> None:
        """A turn has run out undecided. If it lives on after all, it is announced again."""
        if not any(isinstance(each, e.UserTurnDropped) for each in handled.decisions):
            self._now, self._turn = handled.t, None
            self._end("user_turn", None, outcome="no_words")

    def _note_turn(self, message: object) -> None:
        match message:
            case t.UserActivity(turn_id) if turn_id != self._turn:
                self._end("user_turn", None, outcome="no_words")
                self._turn = turn_id
                if turn_id is not None:
                    self._start("user_turn", None)
            case t.TurnCommitted(_, _, "voice", start, end):
                if ("user_turn", None) not in self._open:
                    self._start("user_turn", None, start)
                spoken = {"started_speaking_at": start or 0.0, "stopped_speaking_at": end or 0.0}
                self._set("user_turn", None, source="voice", **spoken)
                self._end("user_turn", None, outcome="committed")
            case t.TurnCommitted() | TypedText():
                source = "text" if isinstance(message, TypedText) else message.source
                self._start("user_turn", source, source=source)
                self._end("user_turn", source, outcome="committed")
            case e.UserTurnDropped(_, reason) if reason != "backchannel":
                self._end("user_turn", None, outcome="dropped", reason=reason)

    def _note_overlap(self, message: object) -> None:
        match message:
            case e.OverlappingSpeech():
                self._overlap = message
            case e.MetricsCollected(InterruptionMetrics() as metrics) if overlap := self._overlap:
                self._start("overlap", None, overlap.overlap_started_at)
                self._end(
                    "overlap",
                    None,
                    verdict=verdict_of(metrics),
                    probability=float(overlap.probability),
                    detection_delay=overlap.detection_delay,
                    prediction_duration=overlap.prediction_duration,
                    total_duration=overlap.total_duration,
                    num_requests=overlap.num_requests,
                )

    def _note_work(self, message: object) -> None:
        match message:
            case e.LLMRequested(_, early, speech):
                self._start("llm_request", speech, speech=speech, preemptive=early)
            case e.MetricsCollected(LLMMetrics() as m) if not m.failed:
                usage: dict[str, Any] = {
                    "gen_ai.usage.input_tokens": m.prompt_tokens,
                    "gen_ai.usage.output_tokens": m.completion_tokens,
                    "gen_ai.usage.cache_read.input_tokens": m.cached_tokens,
                    "gen_ai.usage.cache_creation.input_tokens": m.cache_write_tokens,
                    "gen_ai.usage.reasoning.output_tokens": m.reasoning_tokens,
                }
                self._set("llm_request", m.speech_id, provider=m.provider, ttft=m.ttft, **usage)
                self._end("llm_request", m.speech_id, cancelled=m.cancelled)
            case e.MetricsCollected(TTSMetrics() as tts):
                self._set("speech", tts.speech_id, tts_provider=tts.provider, tts_ttfb=tts.ttfb)
            case s.StageFailed(stage, _, final, _, speech):
                if stage == "llm":
                    self._end("llm_request", speech, failed=True)
                span = self._open.get(("speech", speech), self._call)
                span.add_event("fault", _named({"stage": stage, "final": final}), self._time())
                if final and speech is not None and span is not self._call:
                    span.set_status(_ERROR)
            case c.ToolFinished(call_id, result, is_error):
                self._end("tool", call_id, failed=is_error, cancelled=result.cancelled)

    def _note_playback(self, message: object) -> None:
        match message:
            case e.PlaybackStarted() | e.PlaybackPaused() | e.PlaybackResumed():
                if span := self._open.get(("speech", message.speech_id)):
                    span.add_event(message.type, _named({"reason": message.reason}), self._time())
            case s.SpeechPlayed(speech, _, position, complete):
                self._end("speech", speech, playback_position=position, interrupted=not complete)
