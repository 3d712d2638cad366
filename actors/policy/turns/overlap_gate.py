"""The transcript gate: holds words spoken over the agent until it is known what they were."""

import itertools
from collections import deque
from typing import TypeAlias

from attrs import define, evolve, field, frozen

from ...messages.events import Event, UserTurnDropped
from ...messages.reasons import Reason
from ...messages.transcripts import Transcript
from ...messages.turns import (
    AskOverlap,
    Configure,
    FloorView,
    OverlapJudged,
    OverlapUnjudged,
)
from ...text.words import has_words, join_text
from ..settings import can_adapt, transcript_wait, voice_takes_turns
from ..timers import ROUNDING, Timers
from .overlap import DetectorPhase, DetectorRequests, Exemption, Overlap, Verdict
from .voice import Voice

WAIT_FOR_WORDS = 1.5
"""From an STT that has not said that it is working on the sound."""
WORDS_THAT_OVERRULE = 3
TIME_SLACK = 0.5
"""How far an STT's idea of when a word was spoken may differ from the VAD's."""
_JUST_AFTER = 10 * ROUNDING
"""For a limit that must be passed, not only reached."""


@frozen
class Trigger:
    reason: Reason
    start: float
    end: float


@frozen
class WasBackchannel:
    paused: bool
    """It had paused the speech on a guess, which is now taken back."""


Effect: TypeAlias = Transcript | Trigger | WasBackchannel | AskOverlap | Event
"""A transcript here has been let through."""


@define
class OverlapGate:
    _config: Configure
    _timers: Timers
    _effects: list[Effect] = field(factory=list)
    # Words are judged by when they were spoken, so an overlap is kept after its verdict.
    _recent: deque[Overlap] = field(factory=lambda: deque(maxlen=32))
    _count: int = 0
    _detector_failed: bool = False
    _language: str | None = None

    def take_effects(self) -> list[Effect]:
        effects, self._effects = self._effects, []
        return effects

    def configure(self, config: Configure) -> None:
        if config.stages.overlap != self._config.stages.overlap:
            self._detector_failed = False
        self._config = config

    @property
    def _adaptive(self) -> bool:
        options = self._config.options
        return (
            options.interruption.mode != "vad"
            and voice_takes_turns(options)
            and options.turn_detection != "realtime"
            and not self._detector_failed
            and can_adapt(self._config.stages)
        )

    @property
    def _reads_words(self) -> bool:
        return any(each.uses_words for each in self._config.stages.overlap)

    def set_language(self, language: str | None) -> None:
        self._language = language

    def is_judging(self, voice: Voice) -> bool:
        """Whether the detector, and not this sound's length, decides if it interrupts."""
        latest = self._recent[-1] if self._recent else None
        return latest is not None and latest.start == voice.start and latest.holds_words

    # Sounds, and the speech that they are over.

    def sound_started(self, start: float, floor: FloorView) -> None:
        guessed = [
            each
            for each in self._recent
            if each.speech_id == floor.speech_id and each.paused_at is not None
        ]
        # A run of backchannels goes on through the pause that its first one caused.
        in_run = floor.phase == "paused" and bool(guessed) and self._recent[-1].holds_words
        if not self._adaptive or floor.protected or not (floor.phase == "playing" or in_run):
            return
        if len(self._recent) == self._recent.maxlen:
            self._finish(self._recent[0])
        self._count += 1
        first = not self._recent or self._recent[-1].speech_id != floor.speech_id
        overlap = Overlap(self._count, floor.speech_id, start, DetectorRequests(first))
        boundary = floor.since + self._config.options.interruption.backchannel_boundary[0]
        if in_run:
            overlap.pause(self._timers.now)
        elif start < boundary and not (guessed and guessed[-1].holds_words):
            overlap.exempt(Exemption.AT_START)
        self._recent.append(overlap)

    def sound_ended(self, end: float) -> None:
        if self._recent and self._recent[-1].is_open:
            self._recent[-1].close(end, self._timers.now)

    def sound_continued(self) -> None:
        """Sound after the speech has ended is the user's turn, whatever came before it."""
        if self._recent and (overlap := self._recent[-1]).speech_end is not None:
            self._conclude(overlap, Verdict.UNDECIDED)
            overlap.exempt(Exemption.OUTLASTED_SPEECH)

    def floor_changed(self, floor: FloorView, voice: Voice) -> None:
        for overlap in self._recent:
            if overlap.speech_end is not None:
                continue
            if overlap.speech_id != floor.speech_id:
                self._speech_left(overlap, floor.previous_played_out, voice)
            elif (
                floor.phase == "paused"
                and overlap is self._recent[-1]
                and overlap.paused_at is None
            ):
                # Another rule got there first.
                self._conclude(overlap, Verdict.INTERRUPTION)

    def _speech_left(self, overlap: Overlap, played_out: bool, voice: Voice) -> None:
        overlap.speech_left(self._timers.now, played_out=played_out)
        if not played_out:
            cut_it = overlap.exemption is not None and overlap.heard is not None
            cut_it |= overlap.paused_at is not None
            self._conclude(overlap, Verdict.INTERRUPTION if cut_it else Verdict.UNDECIDED)
        elif overlap.is_open and voice.voiced:
            self._conclude(overlap, Verdict.UNDECIDED)
        elif overlap.is_open:
            # It had gone quiet under the speech, so it may still be a backchannel.
            self.sound_ended(voice.end)

    # Words.

    def admit(self, transcript: Transcript) -> None:
        """Let a transcript through, or hold it with the overlap in which it was spoken."""
        for overlap, piece in self._by_overlap(transcript):
            if overlap is not None:
                overlap.note_words(piece)
            if overlap is None or not overlap.holds_words or not has_words(piece.text):
                self._effects.append(piece)
                continue
            overlap.hold(piece)
            # A verdict that was reached by reading says nothing of words that came after it.
            unread = self._reads_words and overlap.verdict is not None and piece.is_final
            overruled = self._real_words(overlap.heard or piece) >= WORDS_THAT_OVERRULE
            if overruled or (unread and self._real_words(piece)):
                self._trigger(overlap, Reason.REAL_WORDS)

    def _real_words(self, transcript: Transcript) -> int:
        stages = self._config.stages
        words = stages.split_words(transcript.text)
        return sum(
            not any(detector.is_backchannel(word, self._language) for detector in stages.overlap)
            for word in words
        )

    def _by_overlap(self, transcript: Transcript) -> list[tuple[Overlap | None, Transcript]]:
        """The transcript in pieces, each with the overlap in which it was spoken, if any."""
        start, end = transcript.start, transcript.end
        if not self._recent:
            return [(None, transcript)]
        if start is None or end is None:
            # Untimed words are never held, lest they be lost. "No words" can do no harm.
            latest = self._recent[-1]
            about_it = not transcript.text and latest.verdict is None
            return [(latest if about_it else None, transcript)]
        runs = itertools.groupby(transcript.words, lambda w: self._owner((w.start + w.end) / 2))
        groups = [(owner, tuple(words)) for owner, words in runs]
        if len(groups) == 1:
            return [(groups[0][0], transcript)]
        if not groups:
            # With no word times it cannot be split, so it is held only if all of it would be.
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

    # The detector.

    def judged(self, message: OverlapJudged | OverlapUnjudged) -> None:
        if isinstance(message, OverlapUnjudged):
            self._detector_failed |= message.for_good
        overlap = next((each for each in self._recent if each.id == message.overlap_id), None)
        if overlap is None or overlap.verdict is not None:
            return
        if isinstance(message, OverlapUnjudged):
            return overlap.lose_detector()
        overlap.requests.answered(message)
        if message.answer.is_interruption:
            is_guess = self._reads_words and not (message.last or overlap.requests.about_final)
            (self._pause if is_guess else self._trigger)(overlap, Reason.OVERLAP_DETECTOR)
        elif message.last:
            no_verdict = message.answer.is_interruption is None
            self._conclude(overlap, Verdict.UNDECIDED if no_verdict else Verdict.BACKCHANNEL)

    def tick(self, voice: Voice, floor: FloorView, stt_working: bool) -> None:
        for overlap in self._recent:
            if overlap.verdict is None:
                self._seek_verdict(overlap, voice, floor, stt_working)
            if overlap.held:
                self._settle_held_words(overlap)

    def _seek_verdict(
        self, overlap: Overlap, voice: Voice, floor: FloorView, stt_working: bool
    ) -> None:
        requests, closed_at = overlap.requests, overlap.closed_at
        if not self._adaptive:
            overlap.lose_detector()
        if requests.phase is DetectorPhase.GIVEN_UP:
            if closed_at is not None:
                self._conclude(overlap, Verdict.UNDECIDED)
            return
        if closed_at is None and overlap.paused_at is None and self._too_long(overlap, voice):
            # Its words may yet show that it was a laugh, or "yeah, yeah, yeah".
            (self._pause if self._reads_words else self._trigger)(overlap, Reason.OVERLAP_TOO_LONG)
        if overlap.verdict is not None or requests.phase is DetectorPhase.ASKED:
            pass  # One question at a time, so a slow detector never builds a queue.
        elif closed_at is None:
            if self._timers.due(requests.next_at):
                self._ask(overlap, floor, last=False)
        elif not self._awaits_words(overlap, closed_at, stt_working):
            self._ask(overlap, floor, last=True)

    def _too_long(self, overlap: Overlap, voice: Voice) -> bool:
        limit = overlap.start + self._config.options.interruption.max_backchannel_duration
        if voice.voiced:
            return self._timers.due(limit + _JUST_AFTER)
        return voice.end > limit + ROUNDING

    def _awaits_words(self, overlap: Overlap, closed_at: float, stt_working: bool) -> bool:
        if overlap.has_final or not self._reads_words:
            return False
        wait = transcript_wait(self._config.options) if stt_working else WAIT_FOR_WORDS
        return not self._timers.due(closed_at + wait)

    def _ask(self, overlap: Overlap, floor: FloorView, *, last: bool) -> None:
        first = overlap.requests.first_of_speech and not overlap.requests.count
        overlap.requests.sent(self._timers.now, about_final=overlap.has_final)
        heard, said, options = overlap.heard, floor.agent_said, self._config.options
        self._effects.append(
            AskOverlap(overlap.id, overlap.start, first, last, heard, said, options, self._language)
        )

    # Verdicts, and what becomes of held words.

    def _settle_held_words(self, overlap: Overlap) -> None:
        """Held words are an answer if the speech ended just after them, and are dropped if not."""
        boundary = self._config.options.interruption.backchannel_boundary[1]
        answer_until = (overlap.held[-1].end or overlap.start) + boundary
        speech_is_over = overlap.speech_end is not None
        if overlap.speech_played_out_by(answer_until + ROUNDING):
            overlap.exempt(Exemption.AT_END)
        if not overlap.holds_words or (self._detector_failed and not speech_is_over):
            self._release(overlap)
        elif overlap.verdict and (speech_is_over or self._timers.due(answer_until + _JUST_AFTER)):
            self._drop(overlap)

    def finish(self) -> None:
        """Settle everything now: the call is over, or the turn was ended from outside."""
        for overlap in self._recent:
            self._finish(overlap)

    def _finish(self, overlap: Overlap) -> None:
        self._conclude(overlap, Verdict.UNDECIDED)
        if overlap.holds_words:
            self._drop(overlap)
        else:
            self._release(overlap)

    def _pause(self, overlap: Overlap, reason: Reason) -> None:
        """Go quiet on a guess. That is cheap to undo, since the words are still held."""
        if not overlap.holds_words:
            self._trigger(overlap, reason)
        elif overlap.paused_at is None:
            overlap.pause(self._timers.now)
            self._effects.append(Trigger(reason, overlap.start, min(overlap.end, self._timers.now)))

    def _trigger(self, overlap: Overlap, reason: Reason) -> None:
        self._effects.append(Trigger(reason, overlap.start, min(overlap.end, self._timers.now)))
        overlap.exempt(Exemption.TRIGGERED)
        self._conclude(overlap, Verdict.INTERRUPTION)
        # Late words can overrule a verdict that was reported already.
        self._release(overlap)

    def _conclude(self, overlap: Overlap, verdict: Verdict) -> None:
        if overlap.verdict is not None:
            return
        report = overlap.conclude(verdict, self._timers.now)
        if overlap.holds_words:
            self._effects.append(WasBackchannel(overlap.paused_at is not None))
        else:
            self._release(overlap)
        self._effects += report

    def _release(self, overlap: Overlap) -> None:
        self._effects += overlap.take_held()

    def _drop(self, overlap: Overlap) -> None:
        if text := join_text(*(each.text for each in overlap.take_held() if each.is_final)):
            self._effects.append(UserTurnDropped(text, Reason.BACKCHANNEL))
