"""Latency: the caller's wait from their last word to the agent's first sound, and its parts."""

from collections.abc import Mapping

from attrs import define, field

LATENCY_PARTS: Mapping[str, str] = {
    "end_of_turn_delay": "end of turn",
    "on_user_turn_completed_delay": "turn hook",
    "tool_delay": "tools",
    "handoff_delay": "handoff",
    "error_delay": "errors",
    "llm_node_ttft": "LLM",
    "first_sentence_delay": "first sentence",
    "tts_node_ttfb": "TTS",
    "playback_delay": "playback",
}
"""Each part's key in a message's `metrics`, and its name wherever people read it."""
_ONLY_IN_A_WAIT = ("handoff_delay", "error_delay")


def caller_wait(metrics: Mapping[str, float]) -> float | None:
    """None for a message that ended no wait, such as a greeting, or a reply after a filler."""
    return metrics.get("e2e_latency") if _ONLY_IN_A_WAIT[0] in metrics else None


@define
class Wait:
    """Opens when a turn is committed. The first sound of any speech ends it."""

    user_ended: float
    committed: float
    reviewed: float = 0.0
    """When the turn hook returned. Infinite while it runs."""
    handoff: float | None = None
    """When the first handoff, or a task's start or end, began."""
    _failures: list[tuple[float, float]] = field(factory=list)

    def handoff_began(self, now: float) -> None:
        self.handoff = now if self.handoff is None else self.handoff

    def failed(self, stage: str, times: Mapping[str, float], now: float) -> None:
        """An attempt of the speech that has these `times` has failed."""
        began = times.get("synthesis_began" if stage == "tts" else "asked", times["asked"])
        earliest = self._failures[-1][1] if self._failures else self.committed
        self._failures.append((max(began, earliest), now))

    def metrics(self, times: Mapping[str, float], started: float) -> dict[str, float]:
        """`e2e_latency` and its parts, for a speech whose sound has `started`.

        `times` has when it was `asked` for, and its milestones. Work that overlapped an earlier
        part counts as zero, so that the parts add up.
        """
        asked = times["asked"]
        ends = {
            "end_of_turn_delay": self.committed,
            "on_user_turn_completed_delay": asked if self.reviewed > started else self.reviewed,
            "tool_delay": asked if self.handoff is None else min(self.handoff, asked),
            "handoff_delay": asked,
            "llm_node_ttft": times.get("first_token", 0.0),
            "first_sentence_delay": times.get("synthesis_began", 0.0),
            "tts_node_ttfb": times.get("first_audio", 0.0),
            "playback_delay": started,
        }
        parts, reached = dict.fromkeys(LATENCY_PARTS, 0.0), self.user_ended
        for name, end in ends.items():
            before, reached = reached, min(started, max(reached, end))
            lost = sum(max(0.0, min(b, reached) - max(a, before)) for a, b in self._failures)
            parts[name] = reached - before - lost
            parts["error_delay"] += lost
        parts["e2e_latency"] = started - self.user_ended
        return {name: max(round(seconds, 6), 0.0) for name, seconds in parts.items()}


def metrics_without_a_wait(times: Mapping[str, float], started: float) -> dict[str, float]:
    """For any other speech. It counts from its turn if `times` has one, or else from `asked`."""
    origin = times.get("user_ended", times["asked"])
    wait = Wait(origin, times.get("committed", origin), times.get("reviewed", 0.0))
    return {k: v for k, v in wait.metrics(times, started).items() if k not in _ONLY_IN_A_WAIT}
