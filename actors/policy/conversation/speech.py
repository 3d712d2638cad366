"""The values that the supervisor keeps: agents on the stage, users' turns, and speeches."""

from collections import deque

from attrs import define, field

from ...messages.agents import AgentSpec, TurnReview
from ...messages.chat import ChatMessage, FunctionCall, LLMRequest
from ...messages.commands import Speak
from ...messages.speech import Gate

_BREAKDOWN = {
    "committed": "end_of_turn_delay",
    "reviewed": "on_user_turn_completed_delay",
    "requested": "tool_delay",
    "first_token": "llm_node_ttft",
    "synthesis_began": "first_sentence_delay",
    "first_audio": "tts_node_ttfb",
    "started": "playback_delay",
}


@define(eq=False)
class Turn:
    """A committed turn on its way to an answer."""

    message: ChatMessage
    times: dict[str, float]
    early: "Speech | None" = None
    is_tail: bool = False
    wants_reply: bool = True
    thinks_at_once: bool = False
    place: int | None = None
    review: TurnReview | None = None
    answered: bool = False
    """Its reply was played out or ran a tool, so a second one would repeat that."""


@define(eq=False)
class ActiveAgent:
    """One agent's time in charge. A task stacks another on top; a handoff replaces them all."""

    spec: AgentSpec
    entering_since: float | None = None
    waiting: deque[Turn] = field(factory=deque)
    reviewing: Turn | None = None
    unseen_results: dict[str, int] = field(factory=dict)
    """Calls whose outputs no reply has been given, with their step's depth."""
    ending: bool = False


@define(eq=False)
class Work:
    """A speech's LLM and TTS."""

    spec: AgentSpec
    request: LLMRequest | None
    synthesising: bool = False
    calls: tuple[FunctionCall, ...] = ()
    failed_stage: str | None = None
    item_id: str | None = None


@define(eq=False)
class Playback:
    """A speech's time on the floor. Pause state lives here, so it ends with the speech."""

    place: int
    gate: Gate | None = None
    heard: bool = False
    audible: bool = False
    since: float = 0.0


@define(eq=False)
class Speech:
    """One step of what a handle stands for: a `say()`, a reply, or a tool's follow-up."""

    id: str
    ask: Speak
    frame: ActiveAgent
    depth: int = 0
    turn: Turn | None = None
    work: Work | None = None
    playback: Playback | None = None
    times: dict[str, float] = field(factory=dict)
    spared_by: int | None = None
    """The user's turn that cut the speech before it, and so leaves this one alone."""
    cut_reason: str | None = None

    @property
    def is_reply(self) -> bool:
        return self.ask.script is None

    @property
    def heard(self) -> bool:
        return self.playback is not None and self.playback.heard

    def metrics(self, now: float) -> dict[str, float]:
        """Work that overlapped an earlier part counts as zero, so that the parts add up."""
        started = self.times.get("started", now)
        metrics = {
            "started_speaking_at": started,
            "stopped_speaking_at": self.times.get("stopped", now),
        }
        times = {**(self.turn.times if self.turn else {}), **self.times, "started": started}
        reached = origin = times.get("user_ended", times["asked"])
        for milestone, name in _BREAKDOWN.items():
            before, reached = reached, min(started, max(reached, times.get(milestone, reached)))
            metrics[name] = reached - before
        metrics["e2e_latency"] = started - origin
        return {name: round(value, 6) for name, value in metrics.items()}
