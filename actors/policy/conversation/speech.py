"""The values that the supervisor keeps for users' turns and for speeches."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from attrs import define, evolve, field

from ...messages import events as e
from ...messages import speech as s
from ...messages.agents import AgentSpec, TurnReview
from ...messages.chat import ChatMessage, FunctionCall, LLMRequest
from ...messages.commands import Speak
from ...messages.reasons import Reason

if TYPE_CHECKING:
    from .agent_stack import ActiveAgent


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
    skips_hook: bool = False
    private: bool = False
    """Only a private task's hook gets its words."""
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

    def store_only(self) -> None:
        """The hook may be a guardrail, so a turn that it has not seen gets no reply."""
        self.wants_reply, self.skips_hook = False, True

    def make_private(self) -> None:
        self.private = True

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
    provider_data: Mapping[str, Any] = field(factory=dict)

    def begin_synthesis(self) -> None:
        self.synthesising = True

    def note(self, report: s.ReplyGenerated | s.ReplyNamed | s.StageFailed) -> None:
        match report:
            case s.ReplyGenerated(_, calls, provider_data):
                self.calls, self.provider_data = calls, provider_data
            case s.ReplyNamed(_, item_id):
                self.item_id = item_id
            case s.StageFailed(stage, final=True):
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
    """The user's turn that leaves it alone: it cut the speech before, or met this greeting."""
    cut_reason: Reason | None = None
    is_greeting: bool = False
    """An agent's first words. A user who begins at the same moment still gets to hear them."""
    latency: Mapping[str, float] = field(factory=dict)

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

    def begin_generation(self, request: LLMRequest | None) -> None:
        self.generation = Generation(self.agent.spec, request)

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

    def measured(self, latency: Mapping[str, float]) -> None:
        self.latency = latency

    def metrics(self, now: float) -> dict[str, float]:
        return {
            "started_speaking_at": round(self.times.get("started", now), 6),
            "stopped_speaking_at": round(self.times.get("stopped", now), 6),
            **self.latency,
        }
