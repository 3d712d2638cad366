"""Records what the listening side gave: sounds, words, keys and verdicts; and the transport."""

from attrs import define, field

from ...actors.core.clock import is_simulated
from ...actors.core.mailbox import Handled
from ...actors.messages import audio as a
from ...actors.messages import turns as t
from ...actors.messages.agents import Stages
from ...actors.messages.caller import CallerInput
from ...actors.messages.transcripts import Transcript
from ...actors.ports import Transport
from ...actors.text.words import bare, split_words
from .._fields import number
from .log import TraceLog

_SETTLING = 1e-9
"""On a simulated clock the turn detector handles a message this long after it came."""
_ANSWERS = {True: "interruption", False: "backchannel", None: "none"}
_LATENCY_STEP = 0.002


@define
class HearingTracer:
    _log: TraceLog
    _stages: Stages
    _questions: dict[int, tuple[float, float]] = field(factory=dict)
    _overlaps: dict[int, tuple[float, t.AskOverlap]] = field(factory=dict)

    def note(self, handled: Handled) -> None:
        if handled.actor != "turn_detector":
            return
        self._note_input(handled.message, handled.t - (_SETTLING if is_simulated() else 0.0))
        for ask in handled.decisions:
            if isinstance(ask, t.AskTurnModel):
                self._questions[ask.question_id] = (handled.t, ask.end)
            elif isinstance(ask, t.AskOverlap):
                self._overlaps[ask.overlap_id] = (handled.t, ask)

    def _note_input(self, message: object, now: float) -> None:
        add = self._log.add
        self._log.add_message("hearing", message, now)
        match message:
            case Transcript():
                self._note_transcript(message, now)
            case t.TurnAnswered(question_id, answer):
                asked, end = self._questions.pop(question_id)
                probability = number(answer.probability) if answer else None
                said = {"probability": probability, "patience": answer and number(answer.patience)}
                add("turn_answer", now, asked=asked, end=number(end), **said)
            case t.OverlapJudged(overlap_id, verdict):
                word = _ANSWERS[verdict.is_interruption]
                self._note_overlap(overlap_id, word, verdict.probability, now)
            case t.OverlapUnjudged(overlap_id, for_good):
                self._note_overlap(overlap_id, "failed" if for_good else "late", 0.0, now)
            case t.Configure(_, stages):
                self._stages = stages

    def _note_overlap(self, overlap_id: int, answer: str, probability: float, now: float) -> None:
        asked, ask = self._overlaps.pop(overlap_id)
        question = {"asked": asked, "start": number(ask.start), "last": ask.last}
        self._log.add(
            "overlap_answer", now, **question, answer=answer, probability=number(probability)
        )

    def _is_backchannel(self, word: str) -> bool:
        stages = self._stages
        return any(each.is_backchannel(word, stages.language) for each in stages.overlap)

    def _note_transcript(self, heard: Transcript, now: float) -> None:
        redactor, split, judge = self._log.redactor, self._stages.split_words, self._is_backchannel
        spoken = [*split(heard.text), *(part for word in heard.words for part in split(word.text))]
        backchannels = {bare(word) for word in spoken if judge(word)}
        self._log.add(
            "transcript",
            now,
            text=redactor.transcript(heard.text, judge, final=heard.is_final),
            final=bool(heard.is_final),
            start=number(heard.start),
            end=number(heard.end),
            words=[
                [redactor.word(w.text, judge), number(w.start), number(w.end)] for w in heard.words
            ],
            confidence=number(heard.confidence),
            language=heard.language,
            more=bool(heard.more),
            end_of_turn=bool(heard.end_of_turn),
            eager=bool(heard.eager),
            item_id=heard.item_id,
            backchannels=["mm", "nn"]
            if redactor.private and backchannels
            else sorted(backchannels),
            split=None if split is split_words else split(heard.text),
        )


class WatchedTransport(Transport):
    """The transport as the actors use it. What it took back decides which words were heard."""

    def __init__(self, transport: Transport, log: TraceLog) -> None:
        self._transport, self._log = transport, log
        self.sample_rate, self.lead = transport.sample_rate, transport.lead
        self.keeps_time, self.hears_itself = transport.keeps_time, transport.hears_itself
        self.stall_timeout, self.outbound = transport.stall_timeout, transport.outbound
        self._sent = self._horizon = self._latency = 0.0

    async def receive(self) -> CallerInput:
        return await self._transport.receive()

    def play(self, frame: a.AudioFrame) -> None:
        self._sent, self._horizon = self._sent + frame.duration, frame.end
        self._transport.play(frame)

    def retract(self, *, seamless: bool) -> float:
        seconds = self._transport.retract(seamless=seamless)
        kept, self._sent, self._horizon = self._sent - seconds, 0.0, self._horizon - seconds
        left = self._horizon - self._log.call.now()
        self._log.add("retracted", seamless=seamless, kept=number(kept), left=number(left))
        return seconds

    @property
    def latency(self) -> float:
        latency = self._transport.latency
        if abs(latency - self._latency) > _LATENCY_STEP:
            self._latency = latency
            self._log.add("latency", seconds=number(latency))
        return latency
