"""From measurements to figures, and to ratios against the better peer.

`measured` has a table for each framework, and in it one entry for each part of the benchmark.
"""

from dataclasses import dataclass

from frameworks import FRAMEWORKS, OURS, PEERS


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    parts: tuple[str, ...]
    """The measurements that it is made from."""
    digits: int
    target: float | None = None
    more_is_better: bool = False

    def is_met(self, ratio: float) -> bool:
        return ratio >= self.target if self.more_is_better else ratio <= self.target


ROWS = (
    Row("calls_energy", "Calls per core, energy VAD", ("energy",), 0, 3, True),
    Row("calls_silero", "Calls per core, Silero", ("silero",), 0, 2, True),
    Row("cpu_silero", "CPU ms per call-second, Silero", ("silero", "cpu"), 1, 0.5),
    Row("latency", "End of turn to first audio, ms", ("one-call",), 1, 0.5),
    Row("memory", "Memory per call, MB", ("one-call", "energy"), 2, 1),
    Row("import", "Import time, s", ("import",), 2, 0.25),
    Row("reply", "Caller's last word to first audio, ms", ("one-call",), 0),
    Row("cpu_silero_noise", "CPU ms per call-second, Silero, hiss on the line", ("cpu",), 1),
    Row("calls_websockets", "Calls per core, energy VAD, through WebSockets", ("websockets",), 0),
)


def held_trials(parts: dict, vad: str) -> list[dict]:
    """From the smallest size to the limit."""
    trials = list(parts.get(vad, {}).get("trials", []))
    if vad == "energy" and "one-call" in parts:
        trials.append(parts["one-call"])
    by_size = {trial["calls"]: trial for trial in trials if trial["holds"]}
    return [by_size[size] for size in sorted(by_size)]


def cheapest_peer_trial(measured: dict) -> dict | None:
    """With Silero and at its own limit, the trial of the peer that spends less on a call."""
    limits = [t for peer in PEERS for t in held_trials(measured.get(peer.name, {}), "silero")[-1:]]
    return min(limits, key=lambda trial: trial["cpu_ms"], default=None)


def _memory(parts: dict) -> float | None:
    """The slope, which leaves out what a framework loads once for its first call."""
    one, limit = parts.get("one-call", {}), held_trials(parts, "energy")[-1:]
    if "memory_mb" not in one or not limit or limit[0]["calls"] < 2:
        return None
    return (limit[0]["memory_mb"] - one["memory_mb"]) / (limit[0]["calls"] - 1)


def _figures_of(name: str, measured: dict) -> dict:
    parts = measured.get(name, {})
    cpu, peer = parts.get("cpu", {}), cheapest_peer_trial(measured)
    # Ours counts only if it held at the very size that it is compared at.
    matched = {
        kind: cpu[kind]["cpu_ms"]
        for kind in ("silence", "noise")
        if kind in cpu and peer and cpu[kind]["holds"] and cpu[kind]["calls"] == peer["calls"]
    }
    at_limit = next((trial["cpu_ms"] for trial in held_trials(parts, "silero")[-1:]), None)
    return {
        "calls_energy": parts.get("energy", {}).get("held"),
        "calls_silero": parts.get("silero", {}).get("held"),
        "cpu_silero": matched.get("silence") if name == OURS.name else at_limit,
        "latency": parts.get("one-call", {}).get("latency_ms"),
        "memory": _memory(parts),
        "import": parts.get("import", {}).get("seconds"),
        "reply": parts.get("one-call", {}).get("reply_ms"),
        "cpu_silero_noise": matched.get("noise"),
        "calls_websockets": parts.get("websockets", {}).get("held"),
    }


def figures(measured: dict) -> dict:
    return {each.name: _figures_of(each.name, measured) for each in FRAMEWORKS}


def ratios(figures: dict) -> dict:
    """Ours over the better peer's. None unless all three were measured."""
    return {row.key: _ratio(row, figures) for row in ROWS if row.target}


def _ratio(row: Row, figures: dict) -> float | None:
    ours, peers = figures[OURS.name][row.key], [figures[peer.name][row.key] for peer in PEERS]
    if ours is None or None in peers:
        return None
    better = max(peers) if row.more_is_better else min(peers)
    return round(ours / better, 3) if better > 0 else None
