"""One sound over the agent's speech: its words, its questions to the detector, and its verdict."""

import math
from enum import Enum, auto

from attrs import define, evolve, field, frozen

from ...messages.audio import AudioFrame
from ...messages.events import Event, MetricsCollected, OverlappingSpeech
from ...messages.metrics import InterruptionMetrics
from ...messages.transcripts import OverlapAnswer, Transcript
from ...messages.turns import OverlapJudged
from ...text.words import join_text

ASK_EVERY = 0.1


class Verdict(Enum):
    INTERRUPTION = auto()
    BACKCHANNEL = auto()
    UNDECIDED = auto()
    """Nothing more will be learnt, so its words count like any others."""


class Exemption(Enum):
    """Why an overlap's words are not held, and it interrupts as it would with no detector."""

    AT_START = auto()
    """It began just after the speech did, so the user had probably not finished."""
    AT_END = auto()
    """The speech played out just after its words, so they are an answer."""
    OUTLASTED_SPEECH = auto()
    NO_DETECTOR = auto()
    TRIGGERED = auto()


class DetectorPhase(Enum):
    READY = auto()
    ASKED = auto()
    GIVEN_UP = auto()


@define
class DetectorRequests:
    """What the detector was asked about one overlap, and its latest answer."""

    first_of_speech: bool
    phase: DetectorPhase = DetectorPhase.READY
    next_at: float = 0.0
    count: int = 0
    answer: OverlapAnswer = field(factory=lambda: OverlapAnswer(None))
    total_duration: float = 0.0
    audio: AudioFrame | None = None
    about_final: bool = False
    """The latest question had the overlap's final words."""

    def sent(self, now: float, *, about_final: bool) -> None:
        self.about_final = about_final
        self.phase, self.next_at, self.count = DetectorPhase.ASKED, now + ASK_EVERY, self.count + 1

    def answered(self, message: OverlapJudged) -> None:
        if self.phase is DetectorPhase.ASKED:
            self.phase = DetectorPhase.READY
        self.answer, self.audio = message.answer, message.audio
        self.total_duration = message.total_duration

    def hurry(self) -> None:
        self.next_at = 0.0

    def give_up(self) -> None:
        self.phase = DetectorPhase.GIVEN_UP

    def take_audio(self) -> AudioFrame | None:
        audio, self.audio = self.audio, None
        return audio


@frozen
class SpeechEnd:
    at: float
    played_out: bool


@define
class Overlap:
    id: int
    speech_id: str | None
    start: float
    requests: DetectorRequests
    exemption: Exemption | None = None
    verdict: Verdict | None = None
    paused_at: float | None = None
    """When it paused the speech on a guess. Its words are still held, and its final decides."""
    end: float = math.inf
    closed_at: float | None = None
    """When the VAD reported its end."""
    held: list[Transcript] = field(factory=list)
    heard: Transcript | None = None
    """All its words so far, for the detector."""
    _finals: str = ""
    speech_end: SpeechEnd | None = None

    @property
    def is_open(self) -> bool:
        return self.closed_at is None

    @property
    def holds_words(self) -> bool:
        return self.exemption is None and self.verdict in (None, Verdict.BACKCHANNEL)

    @property
    def has_final(self) -> bool:
        return self.heard is not None and self.heard.is_final

    def distance(self, time: float) -> float:
        return max(self.start - time, time - self.end, 0.0)

    def speech_played_out_by(self, time: float) -> bool:
        end = self.speech_end
        return end is not None and end.played_out and end.at <= time

    def pause(self, now: float) -> None:
        self.paused_at = now

    def close(self, end: float, now: float) -> None:
        self.end, self.closed_at = end, now

    def exempt(self, reason: Exemption) -> None:
        self.exemption = self.exemption or reason

    def lose_detector(self) -> None:
        self.requests.give_up()
        self.exempt(Exemption.NO_DETECTOR)

    def speech_left(self, now: float, *, played_out: bool) -> None:
        self.speech_end = SpeechEnd(now, played_out)

    def note_words(self, piece: Transcript) -> None:
        if not piece.is_final and not piece.text:
            return
        # Like any transcript, it replaces the interim before it.
        self.held = [each for each in self.held if each.is_final]
        text = join_text(self._finals, piece.text)
        self._finals = text if piece.is_final else self._finals
        self.heard = evolve(piece, text=text, is_final=piece.is_final and not piece.more)
        self.requests.hurry()

    def hold(self, piece: Transcript) -> None:
        self.held.append(piece)

    def take_held(self) -> list[Transcript]:
        held, self.held = self.held, []
        return held

    def conclude(self, verdict: Verdict, now: float) -> list[Event]:
        """Returns the events that report it."""
        self.verdict = verdict
        answer, count = self.requests.answer, self.requests.count
        interrupted, backchannel = verdict is Verdict.INTERRUPTION, verdict is Verdict.BACKCHANNEL
        decided_at = self.paused_at if interrupted and self.paused_at is not None else now
        delay, total = decided_at - self.start, self.requests.total_duration
        prediction = total if answer.prediction_duration is None else answer.prediction_duration
        return [
            OverlappingSpeech(
                is_interruption=interrupted,
                probability=answer.probability,
                probabilities=answer.probabilities,
                overlap_started_at=self.start,
                detection_delay=delay,
                prediction_duration=prediction,
                total_duration=total,
                num_requests=count,
                audio=self.requests.take_audio(),
            ),
            MetricsCollected(
                InterruptionMetrics(delay, prediction, total, +interrupted, +backchannel, count)
            ),
        ]
