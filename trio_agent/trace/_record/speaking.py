"""Records what each speech's LLM and TTS gave, and when."""

from attrs import Factory, define, field

from ...actors.core.mailbox import Handled
from ...actors.messages import events as e
from ...actors.messages import speech as s
from ...actors.messages.audio import AudioFrame
from ...actors.messages.metrics import LLMMetrics, TTSMetrics
from ...actors.messages.transcripts import Word
from ...actors.text.timing import TimedText
from ...actors.text.words import WordSplitter
from .._fields import number
from .log import TraceLog

_ONE_BURST = 0.02
"""Audio that comes within this time shares a record."""


@define
class _Segment:
    split: WordSplitter
    text: TimedText = field(default=Factory(lambda self: TimedText(self.split), takes_self=True))
    samples: int = 0
    is_hidden: bool = False


@define
class SpeakingTracer:
    _log: TraceLog
    _rate: int
    _segments: dict[str, _Segment] = field(factory=dict)

    def note(self, handled: Handled) -> None:
        for decision in handled.decisions:
            if isinstance(decision, s.StartSpeech):
                self._segments[decision.speech_id] = _Segment(decision.stages.split_words)
            elif isinstance(decision, s.CutSpeech) and decision.speech_id in self._segments:
                self._note_words(decision.speech_id, whole=False)

    def note_report(self, report: object) -> None:
        add, redactor = self._log.add, self._log.redactor
        self._log.add_message("speaking", report)
        match report:
            case e.MetricsCollected(LLMMetrics() as metrics) if not metrics.failed:
                add(
                    "llm_finished",
                    speech=metrics.speech_id,
                    cancelled=metrics.cancelled,
                    prompt_tokens=int(metrics.prompt_tokens),
                    completion_tokens=int(metrics.completion_tokens),
                    provider=metrics.provider,
                )
            case e.MetricsCollected(TTSMetrics() as tts):
                said = {"provider": tts.provider, "characters": int(tts.characters)}
                add("tts_finished", None, speech=tts.speech_id, **said)
            case s.ReplyGenerated(speech, calls):
                listed = [
                    {
                        "name": c.name,
                        "arguments": redactor.secret(c.arguments),
                        "call_id": c.call_id,
                    }
                    for c in calls
                ]
                add("tool_calls", speech=speech, calls=listed)

    def note_part(self, speech: str, part: object) -> None:
        """A sentence on its way to the TTS, an item for playout, or None at the speech's end."""
        log, segment = self._log, self._segments.get(speech)
        if segment is None:
            return
        match part:
            case str():
                log.add("speech_text", speech=speech, text=log.redactor.more_text(" ", part))
            case s.SegmentText(text, silent):
                shown = log.redactor.more_text(segment.text.text, text)
                segment.is_hidden |= log.redactor.private
                segment.text.add_text(text, part.rewrites)
                log.add("tts_text", speech=speech, text=shown, silent=silent)
            case Word():
                segment.text.add_word(part)
            case AudioFrame(samples):
                segment.samples += len(samples)
                self._note_audio(speech, len(samples))
            case s.SegmentEnd():
                self._note_words(speech, whole=True)
                self._segments[speech] = _Segment(segment.split)
                log.add("segment_end", speech=speech)
            case None:
                self._note_words(speech, whole=False)
                log.add("speech_generated", speech=speech)

    def _note_audio(self, speech: str, samples: int) -> None:
        last = self._log.waiting[-1] if self._log.waiting else {}
        goes_on = last.get("type") == "tts_audio" and last["speech"] == speech
        if goes_on and self._log.call.now() - last["t"] < _ONE_BURST:
            last["samples"] += samples
        else:
            self._log.add("tts_audio", speech=speech, samples=samples)

    def _note_words(self, speech: str, *, whole: bool) -> None:
        """The times that playout goes by, so that a replay needs no word's spelling."""
        segment = self._segments.pop(speech)
        timed = segment.text.words(segment.samples / self._rate if whole else None)
        # A private task may have begun or ended since the text was noted, and these must match it.
        is_hidden = segment.is_hidden or self._log.redactor.for_good
        words = [[" x" if is_hidden else w.text, number(w.start), number(w.end)] for w in timed]
        if words:
            self._log.add("tts_words", speech=speech, words=words)
