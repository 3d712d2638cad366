"""Playout: sends audio just ahead of real time, and alone knows what the listener has heard."""

import math
from functools import partial

import trio
from attrs import define, field

from .audio.output_buffer import SLACK, HoldAudio, OutputBuffer
from .audio.segment import Segment
from .audio.volume import DUCK_FADE, FADE, Ramp
from .core.channels import drain, receive_until
from .core.mailbox import Inbox, Outbox
from .core.runtime import CallContext
from .core.watchers import Watchers
from .messages import events as e
from .messages import speech as s
from .messages.audio import AudioFrame
from .messages.commands import SupervisorInput
from .messages.transcripts import Word
from .ports import Transport
from .text.words import WordSplitter, join_text

_READ_AHEAD = 30.0
"""Seconds of unsent audio that are taken from a speech's channel. The rest makes its TTS wait."""
_WORD_SLACK = 0.06
_STALL = 0.3
"""A longer gap in a segment's audio is no pause for breath, and the agent is no longer speaking."""


@define
class _Track:
    id: str
    items: trio.MemoryReceiveChannel[s.TrackItem]
    split_words: WordSplitter
    segment: Segment
    gate: s.Gate = "held"
    reason: str = ""
    exhausted: bool = False
    started: bool = False
    stalled: bool = False
    silenced: bool = False
    """Its audio was stopped in mid-segment, and the listener knows."""
    ramp: Ramp = field(factory=Ramp)
    heard: str = ""
    position: float = 0.0
    """Of the segments before this one."""

    def read(self, limit: float) -> None:
        segment = self.segment
        while not segment.ended and segment.audio.length - segment.sent < limit * segment.rate:
            try:
                item = self.items.receive_nowait()
            except trio.WouldBlock:
                return
            except trio.EndOfChannel:
                self.exhausted = True
                return segment.end(failed=bool(segment.text or segment.audio.length))
            if isinstance(item, AudioFrame):
                segment.audio.append(item.samples)
            elif isinstance(item, Word):
                segment.add_word(item)
            elif isinstance(item, s.SegmentText):
                segment.add_text(item.text, item.rewrites)
                segment.silent = item.silent
            else:
                segment.end(failed=False)

    def seconds_to_end(self) -> float:
        """From this segment's start, or infinity if more was to come. It uses up the channel."""
        later = drain(self.items)
        is_whole = isinstance(later[-1], s.SegmentEnd) if later else not self.segment.failed
        if not (self.segment.ended and is_whole) or self.items.statistics().open_send_channels:
            return math.inf
        samples = sum(len(item.samples) for item in later if isinstance(item, AudioFrame))
        return (self.segment.audio.length + samples) / self.segment.rate


class _Player:
    def __init__(self, output: OutputBuffer, reports: Outbox[SupervisorInput]) -> None:
        self._output, self._reports = output, reports
        self._rate = output.transport.sample_rate
        self._tracks: dict[str, _Track] = {}
        self._current: _Track | None = None
        self._volume = 1.0
        self._hold = HoldAudio(output)

    def handle(self, message: s.PlayoutInput, now: float) -> None:
        match message:
            case s.Wake():
                pass
            case s.AttachTrack(speech_id, items, split_words):
                segment = Segment(self._rate, split_words)
                self._tracks[speech_id] = _Track(speech_id, items, split_words, segment)
            case s.SetGate() if track := self._tracks.get(message.speech_id):
                self._set_gate(track, message, now)
            case s.CutSpeech():
                self._cut(message, now)
            case s.SetVolume(volume):
                self._volume = volume
                if (track := self._current) and track.segment.started and not track.silenced:
                    self._rewind(track, seamless=True)
                    track.ramp = track.ramp.towards(
                        volume, track.segment.sent, self._samples(DUCK_FADE)
                    )
            case s.SetHoldAudio(audio):
                self._hold.change(audio, now)
            case s.SetBackgroundAudio(audio):
                self._output.set_background(audio)

    def _samples(self, seconds: float) -> int:
        return round(seconds * self._rate)

    def _set_gate(self, track: _Track, message: s.SetGate, now: float) -> None:
        self._current = track
        if message.gate == "held" and track.started:
            return
        track.gate, segment = message.gate, track.segment
        track.reason = track.reason if track.started else message.reason
        if track.gate == "paused" and segment.started and not track.silenced:
            if self._silence(track, now):
                self._reports.post(e.PlaybackPaused(track.id, message.reason))
        elif track.gate == "open" and track.silenced:
            track.silenced = False
            track.ramp = Ramp(segment.sent, self._samples(FADE), 0.0, self._volume)
            self._reports.post(e.PlaybackResumed(track.id, message.reason))

    def _rewind(self, track: _Track, *, seamless: bool) -> None:
        segment = track.segment
        segment.sent = max(
            segment.sent - self._output.retract(seamless=seamless), segment.audio.first
        )

    def _silence(self, track: _Track, now: float) -> bool:
        """Stop the audio with a fade. False if the listener is getting the very end anyway."""
        segment, fade = track.segment, self._samples(FADE)
        self._rewind(track, seamless=False)
        if segment.ended and segment.sent == segment.audio.length:
            return False
        tail = segment.audio.read(segment.sent, segment.sent + fade)
        self._output.send(
            track.ramp.towards(0.0, segment.sent, fade).apply(tail, segment.sent), now
        )
        track.silenced = True
        return True

    def _position(self, track: _Track, now: float) -> float:
        sent = track.segment.sent / self._rate
        return sent if track.silenced else max(0.0, sent - max(0.0, self._output.heard_by - now))

    def _cut(self, message: s.CutSpeech, now: float) -> None:
        if (track := self._tracks.get(message.speech_id)) is None:
            return self._reports.post(s.SpeechPlayed(message.speech_id, "", 0.0, complete=False))
        segment, remaining = track.segment, math.inf
        if segment.started:
            track.read(math.inf)
            reached = self._position(track, now)
            if not track.silenced:
                self._silence(track, now)
            position = reached if message.listener_gone else segment.sent / self._rate
            self._end_segment(track, position, message.reason, interrupted=True)
            remaining = track.seconds_to_end() - position
        elif segment.silent:
            track.heard = join_text(track.heard, segment.heard(0.0))
        self._end_track(track, remaining, complete=False)

    def _end_segment(
        self, track: _Track, position: float, reason: str, *, interrupted: bool
    ) -> None:
        segment = track.segment
        self._show(track, position if interrupted else None)
        track.heard = join_text(
            track.heard, segment.heard(position) if interrupted else segment.text
        )
        track.position += position
        if segment.started:
            self._reports.post(e.PlaybackFinished(track.id, reason, position, interrupted))

    def _end_track(self, track: _Track, remaining: float, *, complete: bool) -> None:
        del self._tracks[track.id]
        if track is self._current:
            self._current = None
        self._reports.post(
            s.SpeechPlayed(track.id, track.heard, track.position, complete, remaining)
        )

    def _show(self, track: _Track, position: float | None) -> None:
        if text := track.segment.show(position):
            gap = " " if track.heard and text == track.segment.text[: len(text)] else ""
            self._reports.post(e.AgentTranscript(track.id, gap + text.lstrip() if gap else text))

    def pump(self, now: float) -> tuple[float, float]:
        """Send what is due. Returns when to look again: roughly, and exactly."""
        rough, exact = self._pump_speech(now)
        track = self._current
        goes_on = bool(
            track and track.segment.started and not (track.silenced or track.segment.ended)
        )
        return min(rough, self._output.fill(now, speech_goes_on=goes_on)), exact

    def _pump_speech(self, now: float) -> tuple[float, float]:
        while (track := self._current) and not track.silenced:
            segment = track.segment
            if track.gate != "open" and not segment.started:
                break
            track.read(_READ_AHEAD)
            self._send(track, now)
            if segment.started and not (segment.ended and segment.sent == segment.audio.length):
                return self._next_wake(track, now), math.inf
            if segment.started and now < self._output.heard_by - SLACK:
                return self._next_wake(track, now), self._output.heard_by
            if not segment.ended:
                break
            self._finish_segment(track)
        return self._hold.pump(now), math.inf

    def _send(self, track: _Track, now: float) -> None:
        segment = track.segment
        if segment.silent:
            return self._show(track, None)
        if not segment.started and segment.audio.length:
            self._hold.stop(now)
            reason = "next_segment" if track.started else track.reason
            segment.started = track.started = True
            track.ramp = Ramp(after=self._volume)
            self._reports.post(e.PlaybackStarted(track.id, reason))
        if segment.started:
            index = segment.sent
            if index < segment.audio.length and (room := self._output.room(now)):
                samples = segment.take(room, keep=self._output.retractable)
                self._output.send(track.ramp.apply(samples, index), now)
            self._show(track, self._position(track, now))
            stalled = now >= self._output.heard_by + _STALL - SLACK and not segment.ended
            if stalled != track.stalled:
                track.stalled = stalled
                self._reports.post(s.Stalled(track.id, stalled))

    def _next_wake(self, track: _Track, now: float) -> float:
        segment = track.segment
        wake = math.inf if track.stalled else self._output.heard_by + _STALL
        if segment.sent < segment.audio.length:
            wake = self._output.refill_at
        word, sent = segment.next_word_at(), segment.sent / self._rate
        # A word's event can ride on a refill that is close, which saves a wake-up.
        if word is not None and word < sent and wake > now + _WORD_SLACK:
            wake = min(wake, self._output.heard_by - sent + word + 0.001)
        return max(wake, now + 0.001)

    def _finish_segment(self, track: _Track) -> None:
        segment = track.segment
        if segment.started or segment.silent:
            reason = "tts_failed" if segment.failed else "finished"
            self._end_segment(track, segment.sent / self._rate, reason, interrupted=segment.failed)
        if track.exhausted:
            self._end_track(track, math.inf if segment.failed else 0.0, complete=not segment.failed)
        else:
            track.segment = Segment(self._rate, track.split_words)


async def playout(
    inbox: Inbox,
    to_self: Outbox[s.Wake],
    transport: Transport,
    reports: Outbox[SupervisorInput],
    watchers: Watchers,
    call: CallContext,
) -> None:
    player = _Player(OutputBuffer(transport, watchers), reports)
    booked, exact = math.inf, math.inf
    wake = partial(to_self.post, s.Wake())

    while True:
        messages = await receive_until(inbox, call.deadline(exact))
        now = call.now()
        if now >= exact - SLACK:
            # What has played to its end is over, whatever is asked at the same moment.
            player.pump(now)
        messages += drain(inbox)
        for _, message in messages:
            player.handle(message, now)
        rough, exact = player.pump(now)
        for _, message in messages:
            if isinstance(message, s.Wake) and message.handled is not None:
                message.handled.set()
        if rough < booked or (booked <= now + SLACK and rough < math.inf):
            booked = rough
            call.runtime.ticker.call_at(call.deadline(rough), wake)
