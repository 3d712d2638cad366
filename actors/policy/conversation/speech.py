"""The values that the supervisor keeps for users' turns and for speeches."""

from enum import Enum, auto
from typing import TYPE_CHECKING

from attrs import define, evolve, field

from ...messages import events as e
from ...messages import speech as s
from ...messages.agents import AgentSpec, TurnReview
from ...messages.chat import ChatMessage, FunctionCall, LLMRequest
from ...messages.commands import Speak
from ...messages.reasons import Reason

if TYPE_CHECKING:
    from .agent_stack import ActiveAgent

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
    preemptive: "Speech | None" = None
    is_tail: bool = False
    """It holds only late words, which join the stored message with the same id."""
    wants_reply: bool = True
    thinks_at_once: bool = False
    """Typed over a speech, so the state goes from `speaking` straight to `thinking`."""
    answered: bool = False
    """Its reply was played out or ran a tool, so a second one would repeat that."""
    place: int | None = None
    review: TurnReview | None = None

    def reword(self, text: str) -> None:
        self.message = evolve(self.message, text=text)

    def begin_review(self, place: int, message: ChatMessage) -> None:
        self.place, self.message = place, message

    def end_review(self, review: TurnReview, now: float) -> None:
        self.review, self.times["reviewed"] = review, now

    def take_preemptive(self) -> "Speech | None":
        speech, self.preemptive = self.preemptive, None
        return speech

    def forbid_reply(self) -> None:
        self.wants_reply = False

    def mark_answered(self) -> None:
        self.answered = True


@define(eq=False)
class Generation:
    """A speech's LLM and TTS work."""

    spec: AgentSpec
    request: LLMRequest | None
    synthesising: bool = False
    calls: tuple[FunctionCall, ...] = ()
    failed_stage: str | None = None
    item_id: str | None = None

    def begin_synthesis(self) -> None:
        self.synthesising = True

    def note(self, report: s.ReplyGenerated | s.ReplyNamed | s.StageFailed) -> None:
        match report:
            case s.ReplyGenerated(_, calls):
                self.calls = calls
            case s.ReplyNamed(_, item_id):
                self.item_id = item_id
            case s.StageFailed(stage):
                self.failed_stage = self.failed_stage or stage

    def take_calls(self) -> tuple[FunctionCall, ...]:
        calls, self.calls = self.calls, ()
        return calls


class Sound(Enum):
    NOT_YET = auto()
    PLAYING = auto()
    GAP = auto()
    """Between two segments, or while the TTS is behind."""


@define(eq=False)
class Playback:
    """A speech's time on the floor. Pause state lives here, so it ends with the speech."""

    place: int
    gate: s.Gate | None = None
    sound: Sound = Sound.NOT_YET
    since: float = 0.0
    """When it last started or resumed."""

    def set_gate(self, gate: s.Gate, now: float) -> None:
        self.gate = gate
        if gate == "open":
            self.since = now

    def sound_began(self, now: float) -> None:
        if self.sound is Sound.NOT_YET:
            self.since = now
        self.sound = Sound.PLAYING
        # The hold crossed the first audio on its way to playout, which ignores such a hold.
        if self.gate == "held":
            self.gate = "open"

    def set_gap(self, gap: bool) -> None:
        if self.sound is not Sound.NOT_YET:
            self.sound = Sound.GAP if gap else Sound.PLAYING


@define(eq=False)
class Speech:
    """One step of what a handle stands for: a `say()`, a reply, or a tool's follow-up."""

    id: str
    ask: Speak
    agent: "ActiveAgent"
    depth: int = 0
    """How many rounds of tools came before it."""
    turn: Turn | None = None
    times: dict[str, float] = field(factory=dict)
    generation: Generation | None = None
    playback: Playback | None = None
    spared_by: int | None = None
    """The user's turn that cut the speech before it, and so leaves this one alone."""
    cut_reason: Reason | None = None

    @property
    def is_reply(self) -> bool:
        return self.ask.script is None

    @property
    def heard(self) -> bool:
        return self.playback is not None and self.playback.sound is not Sound.NOT_YET

    @property
    def gate(self) -> s.Gate | None:
        return self.playback.gate if self.playback else None

    @property
    def failed_stage(self) -> str | None:
        """A cut outweighs a fault: nobody is waiting for the rest of that speech."""
        return self.generation.failed_stage if self.generation and not self.cut_reason else None

    def answer(self, turn: Turn) -> None:
        self.turn = turn

    def give_to(self, agent: "ActiveAgent") -> None:
        self.agent = agent

    def begin_generation(self, request: LLMRequest | None, now: float) -> None:
        self.generation = Generation(self.agent.spec, request)
        if self.depth:
            self.times["requested"] = now

    def take_floor(self, place: int) -> Playback:
        self.playback = Playback(place)
        return self.playback

    def spare(self, turn_id: int | None) -> None:
        self.spared_by = turn_id

    def cut(self, reason: Reason) -> None:
        self.cut_reason = reason

    def note(self, report: e.Event | s.SpeechReport, now: float) -> None:
        """Take in what its LLM, its TTS or playout has reported."""
        match report:
            case s.Milestone(_, name):
                self.times.setdefault(name, now)
            case s.ReplyGenerated() | s.ReplyNamed() | s.StageFailed() if self.generation:
                self.generation.note(report)
            case e.PlaybackStarted() if self.playback:
                self.times.setdefault("started", now)
                self.playback.sound_began(now)
            case e.PlaybackPaused():
                self.times["stopped"] = now
            case e.PlaybackResumed():
                self.times.pop("stopped", None)
            case e.PlaybackFinished() if self.playback:
                self.playback.set_gap(True)
            case s.Stalled(_, stalled) if self.playback:
                self.playback.set_gap(stalled)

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
