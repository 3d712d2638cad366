"""The transcript gate: holds words spoken over the agent until it is known what they were."""

import itertools
import math
from collections import deque
from typing import Literal, TypeAlias

from attrs import define, evolve, field, frozen

from ...messages.audio import AudioFrame
from ...messages.events import Event, MetricsCollected, OverlappingSpeech, UserTurnDropped
from ...messages.metrics import InterruptionMetrics
from ...messages.transcripts import OverlapAnswer, Transcript
from ...messages.turns import AskOverlap, Configure, FloorView, OverlapJudged, OverlapUnjudged
from ...text.words import has_words, join_text
from ..settings import can_adapt
from ..timers import ROUNDING, Timers
from .user_turn import Voice

ASK_EVERY = 0.1
WAIT_FOR_WORDS = 1.5
WORDS_THAT_OVERRULE = 3
TIME_SLACK = 0.5
"""How far an STT's idea of when a word was spoken may differ from the VAD's."""

Verdict: TypeAlias = Literal["interruption", "backchannel", "none"]


@frozen
class Trigger:
    reason: str
    start: float
    end: float


@frozen
class WasBackchannel:
    pass


Effect: TypeAlias = Transcript | Trigger | WasBackchannel | AskOverlap | Event
"""A transcript here has been let through."""


@define
class Asking:
    """The dealings with the detector about one overlap."""

    first_of_speech: bool
    next_at: float = 0.0
    waiting: bool = False
    given_up: bool = False
    count: int = 0
    answer: OverlapAnswer = field(factory=lambda: OverlapAnswer(None))
    total_duration: float = 0.0
    audio: AudioFrame | None = None


@define
class Overlap:
    id: int
    speech_id: str | None
    start: float
    plain: bool
    """It also follows the plain rules, so its words are not held."""
    asking: Asking
    end: float = math.inf
    closed_at: float | None = None
    verdict: Verdict | None = None
    held: list[Transcript] = field(factory=list)
    heard: Transcript | None = None
    """All its words so far, for the detector."""
    finals: str = ""
    speech_left_at: float | None = None
    speech_played_out: bool = False

    def distance(self, time: float) -> float:
        return max(self.start - time, time - self.end, 0.0)

    @property
    def holds_words(self) -> bool:
        return not self.plain and self.verdict in (None, "backchannel")


@define
class OverlapGate:
    config: Configure
    _timers: Timers
    _effects: list[Effect] = field(factory=list)
    _recent: deque[Overlap] = field(factory=lambda: deque(maxlen=32))
    _count: int = 0
    _detector_dead: bool = False

    def take_effects(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects

    @property
    def _adaptive(self) -> bool:
        options = self.config.options
        return (
            options.interruption.mode != "vad"
            and options.turn_detection not in ("manual", "realtime")
            and not self._detector_dead
            and can_adapt(self.config.stages)
        )

    def configure(self, config: Configure) -> None:
        if config.stages.overlap != self.config.stages.overlap:
            self._detector_dead = False
        self.config = config

    def replaces_plain_rules(self, voice: Voice) -> bool:
        latest = self._recent[-1] if self._recent else None
        return latest is not None and latest.start == voice.start and latest.holds_words

    def sound_started(self, start: float, floor: FloorView) -> None:
        if not self._adaptive or floor.phase != "playing" or floor.protected:
            return
        if len(self._recent) == self._recent.maxlen:
            self._finish(self._recent[0])
        self._count += 1
        first = not self._recent or self._recent[-1].speech_id != floor.speech_id
        early = start < floor.since + self.config.options.interruption.backchannel_boundary[0]
        self._recent.append(Overlap(self._count, floor.speech_id, start, early, Asking(first)))

    def sound_ended(self, end: float) -> None:
        if self._recent and self._recent[-1].closed_at is None:
            self._recent[-1].end, self._recent[-1].closed_at = end, self._timers.now

    def sound_continued(self) -> None:
        """Sound after the speech has ended is the user's turn, whatever came before it."""
        if self._recent and (overlap := self._recent[-1]).speech_left_at is not None:
            self._conclude(overlap, "none")
            overlap.plain = True

    def floor_changed(self, floor: FloorView, voice: Voice) -> None:
        for overlap in self._recent:
            if overlap.speech_left_at is not None:
                continue
            if overlap.speech_id != floor.speech_id:
                self._speech_left(overlap, floor.previous_played_out, voice)
            elif floor.phase == "paused" and overlap is self._recent[-1]:
                self._conclude(overlap, "interruption")

    def _speech_left(self, overlap: Overlap, played_out: bool, voice: Voice) -> None:
        overlap.speech_left_at, overlap.speech_played_out = self._timers.now, played_out
        if not played_out:
            self._conclude(overlap, "interruption" if overlap.plain and overlap.heard else "none")
        elif overlap.closed_at is None and voice.voiced:
            self._conclude(overlap, "none")
        elif overlap.closed_at is None:
            self.sound_ended(voice.end)

    def judged(self, message: OverlapJudged | OverlapUnjudged) -> None:
        if isinstance(message, OverlapUnjudged):
            self._detector_dead |= message.for_good
        overlap = next((each for each in self._recent if each.id == message.overlap_id), None)
        if overlap is None or overlap.verdict is not None:
            return
        asking = overlap.asking
        asking.waiting = False
        if isinstance(message, OverlapUnjudged):
            asking.given_up = overlap.plain = True
            return
        asking.answer, asking.audio = message.answer, message.audio
        asking.total_duration = message.total_duration
        if message.answer.is_interruption:
            self._trigger(overlap, "overlap_detector")
        elif message.last:
            self._conclude(
                overlap, "none" if message.answer.is_interruption is None else "backchannel"
            )

    def admit(self, transcript: Transcript) -> None:
        """Let a transcript through, or hold it with the overlap in which it was spoken."""
        for overlap, piece in self._by_overlap(transcript):
            if overlap is not None:
                self._note_words(overlap, piece)
            if overlap is None or not overlap.holds_words or not has_words(piece.text):
                self._effects.append(piece)
                continue
            overlap.held.append(piece)
            if self._real_words(overlap) >= WORDS_THAT_OVERRULE:
                self._trigger(overlap, "real_words")

    def _note_words(self, overlap: Overlap, piece: Transcript) -> None:
        if not piece.is_final and not piece.text:
            return
        overlap.held = [each for each in overlap.held if each.is_final]
        text = join_text(overlap.finals, piece.text)
        overlap.finals = text if piece.is_final else overlap.finals
        overlap.heard = evolve(piece, text=text, is_final=piece.is_final and not piece.more)
        overlap.asking.next_at = 0.0

    def _real_words(self, overlap: Overlap) -> int:
        stages = self.config.stages
        words = stages.split_words(overlap.heard.text if overlap.heard else "")
        return sum(
            not any(detector.is_backchannel(word, stages.language) for detector in stages.overlap)
            for word in words
        )

    def _by_overlap(self, transcript: Transcript) -> list[tuple[Overlap | None, Transcript]]:
        start, end = transcript.start, transcript.end
        if not self._recent:
            return [(None, transcript)]
        if start is None or end is None:
            latest = self._recent[-1]
            about_it = not transcript.text and latest.verdict is None
            return [(latest if about_it else None, transcript)]
        runs = itertools.groupby(transcript.words, lambda w: self._owner((w.start + w.end) / 2))
        groups = [(owner, tuple(words)) for owner, words in runs]
        if len(groups) == 1:
            return [(groups[0][0], transcript)]
        if not groups:
            first, last = self._owner(start), self._owner(end)
            all_held = first is last or (first is not None and first.holds_words)
            return [(last if all_held else None, transcript)]
        pieces = []
        for owner, words in groups:
            text = join_text(*(word.text for word in words))
            piece = evolve(
                transcript, text=text, words=words, start=words[0].start, end=words[-1].end
            )
            pieces.append((owner, piece))
        return pieces

    def _owner(self, time: float) -> Overlap | None:
        nearest = min(reversed(self._recent), key=lambda overlap: overlap.distance(time))
        return nearest if nearest.distance(time) <= TIME_SLACK else None

    def tick(self, voice: Voice, floor: FloorView, stt_working: bool) -> None:
        for overlap in self._recent:
            if overlap.verdict is None:
                self._pursue(overlap, voice, floor, stt_working)
            if overlap.held:
                self._sweep(overlap)

    def _pursue(self, overlap: Overlap, voice: Voice, floor: FloorView, stt_working: bool) -> None:
        asking, closed_at = overlap.asking, overlap.closed_at
        if not self._adaptive:
            asking.given_up = overlap.plain = True
        if asking.given_up:
            if closed_at is not None:
                self._conclude(overlap, "none")
        elif closed_at is None and self._too_long(overlap, voice):
            self._trigger(overlap, "overlap_too_long")
        elif asking.waiting:
            pass
        elif closed_at is None:
            if self._timers.due(asking.next_at):
                self._ask(overlap, floor, last=False)
        elif not self._awaits_words(overlap, closed_at, stt_working):
            self._ask(overlap, floor, last=True)

    def _too_long(self, overlap: Overlap, voice: Voice) -> bool:
        limit = overlap.start + self.config.options.interruption.max_backchannel_duration
        return (
            self._timers.due(limit + 10 * ROUNDING)
            if voice.voiced
            else voice.end > limit + ROUNDING
        )

    def _awaits_words(self, overlap: Overlap, closed_at: float, stt_working: bool) -> bool:
        has_final = overlap.heard is not None and overlap.heard.is_final
        if has_final or not any(each.uses_words for each in self.config.stages.overlap):
            return False
        wait = self.config.options.timeouts.stream_idle if stt_working else WAIT_FOR_WORDS
        return not self._timers.due(closed_at + wait)

    def _ask(self, overlap: Overlap, floor: FloorView, *, last: bool) -> None:
        asking = overlap.asking
        first = asking.first_of_speech and not asking.count
        asking.waiting, asking.next_at = True, self._timers.now + ASK_EVERY
        asking.count += 1
        self._effects.append(
            AskOverlap(
                overlap.id,
                overlap.start,
                first,
                last,
                overlap.heard,
                floor.agent_said,
                self.config.options,
            )
        )

    def _sweep(self, overlap: Overlap) -> None:
        """Held words are an answer if the speech ended just after them, and are dropped if not."""
        boundary = self.config.options.interruption.backchannel_boundary[1]
        answer_until = (overlap.held[-1].end or overlap.start) + boundary
        left_at = overlap.speech_left_at
        is_answer = (
            overlap.speech_played_out and left_at is not None and left_at <= answer_until + ROUNDING
        )
        if is_answer:
            overlap.plain = True
        if not overlap.holds_words or (self._detector_dead and left_at is None):
            self._release(overlap)
        elif overlap.verdict and (
            left_at is not None or self._timers.due(answer_until + 10 * ROUNDING)
        ):
            self._drop(overlap)

    def _trigger(self, overlap: Overlap, reason: str) -> None:
        self._effects.append(Trigger(reason, overlap.start, min(overlap.end, self._timers.now)))
        overlap.plain = True
        self._conclude(overlap, "interruption")
        self._release(overlap)

    def _release(self, overlap: Overlap) -> None:
        self._effects += overlap.held
        overlap.held = []

    def _drop(self, overlap: Overlap) -> None:
        text = join_text(*(each.text for each in overlap.held if each.is_final))
        overlap.held = []
        if text:
            self._effects.append(UserTurnDropped(text, "backchannel"))

    def finish(self) -> None:
        """Settle everything now: the call is over, or the turn was ended from outside."""
        for overlap in self._recent:
            self._finish(overlap)

    def _finish(self, overlap: Overlap) -> None:
        self._conclude(overlap, "none")
        self._drop(overlap) if overlap.holds_words else self._release(overlap)

    def _conclude(self, overlap: Overlap, verdict: Verdict) -> None:
        if overlap.verdict is not None:
            return
        overlap.verdict = verdict
        if overlap.holds_words:
            self._effects.append(WasBackchannel())
        else:
            self._release(overlap)
        self._effects += _report(overlap, self._timers.now)
        overlap.asking.audio = None


def _report(overlap: Overlap, now: float) -> list[Event]:
    asking, answer = overlap.asking, overlap.asking.answer
    interrupted, delay = overlap.verdict == "interruption", now - overlap.start
    total = asking.total_duration
    prediction = total if answer.prediction_duration is None else answer.prediction_duration
    backchannel = overlap.verdict == "backchannel"
    return [
        OverlappingSpeech(
            is_interruption=interrupted,
            probability=answer.probability,
            probabilities=answer.probabilities,
            overlap_started_at=overlap.start,
            detection_delay=delay,
            prediction_duration=prediction,
            total_duration=total,
            num_requests=asking.count,
            audio=asking.audio,
        ),
        MetricsCollected(
            InterruptionMetrics(delay, prediction, total, +interrupted, +backchannel, asking.count)
        ),
    ]
