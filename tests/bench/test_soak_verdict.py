"""The soak's verdicts can fail."""

import runpy
from pathlib import Path

import pytest

verdict = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "soak_verdict.py"))
TURN, OTHER = verdict["TURNS"][:2]
PLAYED = {"type": "playback_started"}
SKIPPED = {"type": "reply_skipped", "item_id": "1", "reason": "empty_reply"}
RETRIED = {"type": "error", "source": "llm", "recoverable": True}


def added(text):
    return {"type": "conversation_item_added", "item": {"id": "1", "role": "user", "text": text}}


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([added(TURN), PLAYED], "answered"),
        ([added(TURN), SKIPPED], "explained: empty_reply"),
        ([added(TURN), RETRIED | {"recoverable": False}], "explained: llm error"),
        ([added(TURN), RETRIED], "lost: no answer and no reason"),
        ([PLAYED, added(TURN)], "lost: no answer and no reason"),
        ([added(OTHER), PLAYED], "lost: not in the history"),
        ([added(TURN[3:]), PLAYED], "lost: not whole, or there twice"),
        ([added(TURN * 2), PLAYED], "lost: not whole, or there twice"),
    ],
)
def test_a_turn_is_stored_and_answered_or_explained(events, expected):
    close = {"type": "close", "history": [each["item"] for each in events if "item" in each]}
    assert verdict["judge"](TURN, [*events, close], must_be_whole=True) == expected


def test_a_leak_is_growth_but_a_warm_up_or_a_spike_is_not():
    memory, sockets = [90, 120, 121, 120, 122, 121, 160, 122], [3, 3, 3, 3, 3, 4, 4, 5]
    samples = [{"memory_mb": m, "sockets": s} for m, s in zip(memory, sockets, strict=True)]
    assert verdict["growth"](samples) == ["sockets grew from 3 to 4"]
