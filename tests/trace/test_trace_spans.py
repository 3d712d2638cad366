from collections import Counter
from functools import partial

import pytest
import trio
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from traced_calls import BARGE_IN, BUSY_CALL

from trio_agent import SkippingClock
from trio_agent.session._watchers import _application_wants_spans
from trio_agent.testing import simulate
from trio_agent.trace import read_trace, replay


@pytest.fixture
def spans_of(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # `set_tracer_provider` cannot be undone.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)

    def run(scenario, **settings):
        with provider.get_tracer("application").start_as_current_span("request"):
            trio.run(partial(simulate, scenario, **settings), clock=SkippingClock())
        return sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)

    return run


def named(spans, name):
    return [span for span in spans if span.name == name]


def values(spans, name, attribute):
    return [span.attributes.get(f"trio_agent.{attribute}") for span in named(spans, name)]


def times(spans, span):
    zero = named(spans, "call")[0].start_time
    return round((span.start_time - zero) / 1e9, 2), round((span.end_time - zero) / 1e9, 2)


def test_the_api_alone_starts_no_span():
    assert not _application_wants_spans()


def test_a_call_has_a_span_for_each_part(spans_of):
    spans = spans_of(BUSY_CALL)
    counts = Counter(span.name for span in spans)
    assert (counts["call"], counts["overlap"], counts["tool"], counts["llm_request"]) == (
        1,
        3,
        2,
        5,
    )
    parents = {span.context.span_id: span.name for span in spans}
    assert {(span.name, parents[span.parent.span_id]) for span in spans if span.parent} == {
        ("call", "request"),
        *((name, "call") for name in ("user_turn", "overlap", "speech", "tool")),
        ("llm_request", "speech"),
    }
    assert values(spans, "overlap", "verdict") == ["backchannel", "interruption", "interruption"]
    assert values(spans, "overlap", "probability") == [0.0, 1.0, 1.0]
    assert values(spans, "overlap", "detection_delay")[1] == pytest.approx(0.25)
    assert [span.status.is_ok for span in named(spans, "llm_request")].count(False) == 1
    start, end = times(spans, named(spans, "tool")[0])
    assert end - start == pytest.approx(0.8)
    assert "user_words" in values(spans, "speech", "cut_reason")
    assert not [span for span in spans if "Zebediah" in span.to_json()]


def test_the_turn_after_a_false_interruption_has_its_own_span(spans_of):
    noise, words = {"start": 2.5, "end": 3.2}, {"start": 7.0, "end": 7.6, "text": "Stop please."}
    spans = spans_of({**BARGE_IN, "user": [BARGE_IN["user"][0], noise, words]})
    assert values(spans, "user_turn", "outcome") == ["committed", "no_words", "committed"]
    turns = [times(spans, span) for span in named(spans, "user_turn")]
    assert turns == [(0.55, 2.0), (2.55, 5.7), (7.05, 8.1)]
    assert values(spans, "user_turn", "started_speaking_at")[2] == 7.0


def test_spans_and_a_trace_go_together(spans_of, tmp_path):
    spans = spans_of(BARGE_IN, record=tmp_path)
    assert values(spans, "call", "close_reason") == ["end_of_input"]
    assert replay(read_trace(tmp_path)).same
