"""Recorded calls for the trace tests."""

import json
from functools import partial

import numpy as np
import trio

from trio_agent import LLM, TTS, AudioFrame, SkippingClock
from trio_agent.testing import simulate
from trio_agent.trace import read_trace

COUNTING = "one two three four five six seven eight nine ten"
BARGE_IN = {
    "user": [
        {"start": 0.5, "end": 1.5, "text": "Count to ten."},
        {"start": 3.3, "end": 4.0, "text": "Stop please."},
    ],
    "reply": [{"on": "Count*", "text": COUNTING}, {"on": "Stop*", "text": "All right."}],
}
BUSY_CALL = {
    "stt": {"aligned": True},
    "overlap": {},
    "agent": {"greeting": "Welcome to the restaurant, how can I help you today?"},
    "agents": {"Billing": {"greeting": "Billing here."}},
    "user": [
        {"start": 1.6, "end": 1.9, "text": "mm-hmm", "overlap": "backchannel"},
        {"start": 6.0, "end": 7.5, "text": "Book a table for Zebediah."},
        {"start": 11.0, "end": 11.8},
        {"start": 15.4, "end": 16.4, "text": "Wait, transfer me instead."},
    ],
    "reply": [
        {"on": "Book*", "calls": [{"name": "book", "arguments": {"who": "Zebediah"}}]},
        {"on": "Table*", "text": "Your table is booked for tonight, and it is by the window."},
        {"on": "Wait*", "error": "retryable", "times": 1},
        {"on": "Wait*", "calls": [{"name": "pass_on"}]},
        {"on": "*keypad*", "text": "Thank you."},
    ],
    "tool": [
        {"name": "book", "parameters": {"who": "string"}, "returns": "Table 7731", "delay": 0.8},
        {"name": "pass_on", "handoff": "Billing"},
    ],
    "action": [{"at": 20.0, "do": "keys", "text": "9468#"}],
}


def says(start, text, length=1.0):
    return {"start": start, "end": start + length, "text": text}


class StallingLLM(LLM):
    """Falls silent for 4 s in mid-reply."""

    async def generate(self, request, chunks):
        await chunks.send("First part here. And ")
        await trio.sleep(4)
        await chunks.send("the rest.")


class StreamingTTS(TTS):
    """Gives a second of sound for each sentence, after the next of its `delays`."""

    def __init__(self, *delays):
        self._delays = list(delays)

    async def synthesize(self, text, chunks, language):
        async for _ in text:
            await trio.sleep(self._delays.pop(0) if self._delays else 0.1)
            await chunks.send(AudioFrame(np.full(24000, 999, np.int16), 24000))


def record(scenario, folder, agent=None, **settings):
    """Returns the call's result and its trace."""
    call = partial(simulate, scenario, agent, record=folder, **settings)
    return trio.run(call, clock=SkippingClock()), read_trace(folder)


def history(events):
    items = events[-1].history
    return [
        {k: v for k, v in vars_of(item).items() if k not in ("id", "metrics")} for item in items
    ]


def vars_of(item):
    return {name: getattr(item, name) for name in type(item).__match_args__}


def playback(events):
    return [event for event in events if event.type.startswith("playback_")]


def assert_same_playback(replayed, original):
    """By the events that the application saw, not by the trace's own records."""
    new, old = playback(replayed), playback(original)
    assert [(e.type, e.speech_id, e.reason) for e in new] == [
        (e.type, e.speech_id, e.reason) for e in old
    ]
    for one, other in zip(new, old, strict=True):
        assert abs(one.t - other.t) <= 0.06
        positions = [getattr(event, "playback_position", 0.0) for event in (one, other)]
        assert abs(positions[0] - positions[1]) <= 0.06


def rewrite(trace, path, change):
    records = change([json.loads(line) for line in trace.path.read_text("utf-8").splitlines()])
    path.write_text("".join(json.dumps(each) + "\n" for each in records))
    return path
