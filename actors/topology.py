"""The graph as one table. The wiring opens its channels from it; the CLI and the manual draw it."""

from collections.abc import Mapping
from enum import StrEnum

from attrs import field, frozen

from .core.channels import CONTROL_CAPACITY


class Overflow(StrEnum):
    DROP_OLDEST = "the oldest message goes"
    WAIT = "the sender waits"
    CONTROL = "nothing is dropped"


@frozen
class Edge:
    name: str
    producer: str
    consumers: Mapping[str, int]
    """Each reader, with the number of messages that can wait for it."""
    carries: str
    overflow: Overflow = Overflow.CONTROL
    per_speech: bool = field(default=False, kw_only=True)
    """Its channel is made for one speech. Otherwise it lasts as long as the call."""
    rank: int = field(default=0, kw_only=True)
    """One instant's messages reach a deciding actor in this order: what has already happened
    comes before what is asked for."""
    in_line: bool = field(default=False, kw_only=True)
    """A user's actor may stand in it."""
    watchable: bool = field(default=False, kw_only=True)
    """A user's actor may watch it. The others carry messages that are not public."""


_DROP, _WAIT = Overflow.DROP_OLDEST, Overflow.WAIT


def _to(*actors: str) -> dict[str, int]:
    return dict.fromkeys(actors, CONTROL_CAPACITY)


# The two models read only the last 8 s and 3 s, so their bound is their window, in 40 ms frames.
_LISTENERS = {"vad": 256, "stt": 2048, "turn_model": 201, "overlap": 76}

_TABLE = (
    Edge("raw_audio", "transport", {"mic": 0}, "AudioFrame", _WAIT, watchable=True),
    Edge("user_audio", "mic", _LISTENERS, "AudioFrame", _DROP, in_line=True, watchable=True),
    Edge("keys", "mic", _to("turn_detector"), "keys, late audio", rank=4),
    Edge("caller", "mic", _to("supervisor"), "typed text, hang-ups", rank=3),
    Edge("voice", "vad", _to("turn_detector"), "VADEvent", rank=1, watchable=True),
    Edge(
        "transcripts",
        "stt",
        _to("turn_detector"),
        "Transcript",
        rank=2,
        in_line=True,
        watchable=True,
    ),
    Edge("turn_questions", "turn_detector", _to("turn_model"), "is the turn over?"),
    Edge("turn_answers", "turn_model", _to("turn_detector"), "finished or not", rank=3),
    Edge("overlap_questions", "turn_detector", _to("overlap"), "is it an interruption?"),
    Edge("overlap_answers", "overlap", _to("turn_detector"), "verdicts", rank=3),
    Edge("turns", "turn_detector", _to("supervisor"), "turns, interruptions", rank=2),
    Edge("floor", "supervisor", _to("turn_detector"), "who is speaking"),
    Edge("providers", "supervisor", _to("mic", *_LISTENERS), "providers in use"),
    Edge("requests", "application", _to("supervisor"), "say, interrupt, close", rank=3),
    Edge("speeches", "supervisor", {"llm": 1, "tts": 1}, "a request to start", per_speech=True),
    Edge(
        "reply_text",
        "llm",
        {"tts": 1024},
        "str",
        _WAIT,
        per_speech=True,
        in_line=True,
        watchable=True,
    ),
    Edge(
        "reply_audio",
        "tts",
        {"playout": 256},
        "AudioFrame",
        _WAIT,
        per_speech=True,
        in_line=True,
        watchable=True,
    ),
    Edge("progress", "providers", _to("supervisor"), "timings, calls, faults"),
    Edge("results", "tools", _to("supervisor"), "tools' results", rank=4),
    Edge("playback", "supervisor", _to("playout"), "play, pause, cut"),
    Edge("heard_audio", "playout", {"transport": 0}, "AudioFrame", _WAIT, watchable=True),
    Edge("retractions", "playout", {"transport": 0}, "float", _WAIT, watchable=True),
    Edge("positions", "playout", _to("supervisor"), "what was heard", rank=1),
    Edge("notices", "supervisor", _to("session"), "history, events"),
    Edge("events", "session", {"application": 4096}, "Event", _DROP, watchable=True),
)

EDGES: Mapping[str, Edge] = {edge.name: edge for edge in _TABLE}
"""A bound of 0 means a plain call into the transport, which holds the queue itself."""

DECISIONS = "decisions"
"""For the trace alone: each message that a deciding actor handled, with what it decided."""
SPEECH_PARTS = "speech_parts"
"""For the trace alone: a speech's id with each of its parts, and with None at its end."""
