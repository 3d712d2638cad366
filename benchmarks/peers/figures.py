"""From measurements to figures, and to ratios.

A round has a table for each framework, and in it one entry for each part of the benchmark. Every
ratio is taken within one round, and what is published is the median of the rounds.
"""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from frameworks import FRAMEWORKS, OURS, PEERS


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    digits: int
    target: float | None = None
    more_is_better: bool = False
    against: tuple[str, ...] = tuple(peer.name for peer in PEERS)

    def is_met(self, ratio: float) -> bool:
        return ratio >= self.target if self.more_is_better else ratio <= self.target


def _beside(path: str) -> tuple[Row, ...]:
    return (
        Row(f"reply_{path}", "Last word to first sound, ms", 0),
        Row(f"barge_in_{path}", "Barge-in to silence, ms", 0),
        Row(f"memory_{path}", "Memory per call, MB", 1),
    )


_CPU = "CPU ms per call-second"
TABLES = {
    "Through WebSockets": (
        Row("calls_sockets", "Calls per core", 0, 6, True, ("pipecat",)),
        Row("sockets_over_in_process", "Over the count in process", 2, 0.7, True, ()),
        Row("cpu_sockets", _CPU, 1),
        *_beside("sockets"),
    ),
    "Over direct WebRTC": (
        Row("cpu_webrtc", _CPU, 1, 0.4, False, ("pipecat",)),
        *_beside("webrtc"),
    ),
    "In a LiveKit room": (Row("cpu_room", _CPU, 1, 0.7, False, ("livekit",)), *_beside("room")),
    "In process": (
        Row("calls_energy", "Calls per core, energy VAD", 0, 3, True),
        Row("calls_silero", "Calls per core, Silero", 0, 2, True),
        Row("cpu_silero", f"{_CPU}, Silero", 1, 0.5),
        *_beside("silero")[:2],
        Row("latency", "End of turn to first audio, ms", 1, 0.5),
        Row("memory", "Memory per call, MB", 2, 1),
        Row("import", "Import time, s", 2, 0.25),
    ),
}
ROWS = tuple(row for rows in TABLES.values() for row in rows)


def held_trials(parts: dict, search: str) -> list[dict]:
    """From the smallest size to the limit."""
    trials = list(parts.get(search, {}).get("trials", []))
    if search == "energy" and "one-call" in parts:
        trials.append(parts["one-call"])
    by_size = {trial["calls"]: trial for trial in trials if trial["holds"]}
    return [by_size[size] for size in sorted(by_size)]


def _at_the_limit(parts: dict, search: str) -> dict:
    return next(reversed(held_trials(parts, search)), {})


def cheapest_peer_trial(measured: dict) -> dict | None:
    """With Silero and at its own limit, the trial of the peer that spends less on a call."""
    limits = [_at_the_limit(measured.get(peer.name, {}), "silero") for peer in PEERS]
    return min(filter(None, limits), key=lambda trial: trial["cpu_ms"], default=None)


def _memory(parts: dict) -> float | None:
    """The slope, which leaves out what a framework loads once for its first call."""
    one, limit = parts.get("one-call", {}), _at_the_limit(parts, "energy")
    if "memory_mb" not in one or limit.get("calls", 0) < 2:
        return None
    return (limit["memory_mb"] - one["memory_mb"]) / (limit["calls"] - 1)


def _paths(parts: dict) -> dict:
    trials = {search: _at_the_limit(parts, search) for search in ("sockets", "silero")}
    if sockets := trials["sockets"]:
        trials["sockets"] = sockets | {"memory_mb": sockets["memory_mb"] / sockets["calls"]}
    trials |= {path: parts[path] for path in ("webrtc", "room") if parts.get(path, {}).get("holds")}
    names = {"cpu": "cpu_ms", "reply": "reply_ms", "barge_in": "barge_in_ms", "memory": "memory_mb"}
    return {
        f"{name}_{path}": trial.get(key)
        for path, trial in trials.items()
        for name, key in names.items()
    }


def _figures_of(name: str, measured: dict) -> dict:
    parts = measured.get(name, {})
    found = _paths(parts) | {
        f"calls_{search}": parts.get(search, {}).get("held")
        for search in ("energy", "silero", "sockets")
    }
    if found["calls_sockets"] is not None and found["calls_silero"]:
        found["sockets_over_in_process"] = found["calls_sockets"] / found["calls_silero"]
    if name == OURS.name:
        # Ours counts only if it held at the very size that it is compared at.
        own, peer = parts.get("cpu", {}), cheapest_peer_trial(measured)
        is_matched = peer and own.get("holds") and own["calls"] == peer["calls"]
        found["cpu_silero"] = own["cpu_ms"] if is_matched else None
    found["latency"] = parts.get("one-call", {}).get("latency_ms")
    found |= {"memory": _memory(parts), "import": parts.get("import", {}).get("seconds")}
    return {row.key: found.get(row.key) for row in ROWS}


def _ratio(row: Row, figures: dict) -> float | None:
    """Ours over the better peer's. None unless all of them were measured."""
    ours, peers = figures[OURS.name][row.key], [figures[peer][row.key] for peer in row.against]
    if ours is None or None in peers:
        return None
    better = (max if row.more_is_better else min)(peers, default=1)
    return round(ours / better, 3) if better > 0 else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return round(statistics.median(known), 3) if known else None


def summary(rounds: list[dict]) -> dict:
    tables = [{f.name: _figures_of(f.name, measured) for f in FRAMEWORKS} for measured in rounds]
    ratios = {row.key: [_ratio(row, table) for table in tables] for row in ROWS if row.target}
    return {
        "ratios": {key: _median(values) for key, values in ratios.items()},
        "ratios_by_round": ratios,
        "figures": {
            f.name: {row.key: _median(table[f.name][row.key] for table in tables) for row in ROWS}
            for f in FRAMEWORKS
        },
    }
