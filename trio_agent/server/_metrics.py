"""What `/metrics` reports."""

from collections.abc import Callable

import trio
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from ..actors.messages.chat import ChatMessage
from ..actors.messages.events import (
    AgentFalseInterruption,
    ConversationItemAdded,
    ErrorOccurred,
    Event,
    PlaybackFinished,
)
from ..actors.messages.latency import caller_wait
from ._http import Response

_MAX_LABELS = 64


class ServerMetrics:
    """Each server has its own registry, so several can share a process."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._labels: set[str] = set()
        ProcessCollector(registry=self._registry)
        self.started = self._counter("calls_started", "Calls let in.", "transport")
        self.refused = self._counter("calls_refused", "Calls turned away.", "reason")
        self._ended = self._counter("calls_ended", "Calls that have ended.", "reason")
        self._errors = self._counter("errors", "Errors inside calls.", "source")
        self._interruptions = self._counter("interruptions", "Speech cut or paused.", "kind")
        self._duration = self._histogram(
            "call_duration_seconds", "The length of calls.", 5, 15, 30, 60, 120, 300, 900, 3600
        )
        self._latency = self._histogram(
            "turn_latency_seconds",
            "From the caller's last word to the agent's first sound.",
            *(0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 5, 10),
        )
        self.gauge("tasks", "Trio tasks.", lambda: trio.lowlevel.current_statistics().tasks_living)

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"trio_agent_{name}", meaning, registry=self._registry).set_function(read)

    def observe(self, event: Event) -> None:
        match event:
            case ErrorOccurred():
                self._errors.labels(self._bounded(event.source)).inc()
            case PlaybackFinished(interrupted=True):
                self._interruptions.labels("cut").inc()
            case AgentFalseInterruption():
                self._interruptions.labels("false").inc()
            case ConversationItemAdded(item=ChatMessage(metrics=times)):
                if (wait := caller_wait(times)) is not None:
                    self._latency.observe(wait)

    def count_end(self, reason: str, duration: float) -> None:
        self._ended.labels(self._bounded(reason)).inc()
        self._duration.observe(duration)

    def render(self) -> Response:
        return Response.of(200, generate_latest(self._registry), CONTENT_TYPE_LATEST)

    def _bounded(self, label: str) -> str:
        # Applications choose close reasons freely, and every new label is kept for ever.
        if len(self._labels) < _MAX_LABELS:
            self._labels.add(label)
        return label if label in self._labels else "other"

    def _counter(self, name: str, meaning: str, label: str) -> Counter:
        return Counter(f"trio_agent_{name}", meaning, [label], registry=self._registry)

    def _histogram(self, name: str, meaning: str, *buckets: float) -> Histogram:
        return Histogram(f"trio_agent_{name}", meaning, buckets=buckets, registry=self._registry)
