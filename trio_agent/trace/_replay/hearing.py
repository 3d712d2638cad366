"""Stand-ins for the listening providers and the transport."""

import math
import re
from collections import defaultdict, deque
from collections.abc import Callable
from operator import itemgetter
from typing import Any, cast

import trio
from trio.abc import ReceiveChannel, SendChannel

from ...actors.errors import ProviderError
from ...actors.messages import audio as a
from ...actors.messages.caller import AudioLate, Keypress
from ...actors.messages.transcripts import (
    OverlapAnswer,
    OverlapQuestion,
    Transcript,
    TurnAnswer,
    TurnQuestion,
    Word,
)
from ...actors.ports import STT, VAD, OverlapDetector, Transport, TurnModel
from ...actors.text.words import WordSplitter, bare
from .._call import around, latest
from .._fields import Record
from .._format import RECORDS
from .._reader import Trace
from .context import ReplayContext

SOUNDS = ("sound_started", "sound_paused", "sound_continued", "sound_ended")
_CLOSE = 0.06
_ONE_QUESTION = 0.25
_LONG_LEAD = 1.0


async def _play(
    context: ReplayContext,
    due: deque[Record],
    build: Callable[[Record], Any],
    out: SendChannel[Any],
) -> None:
    while due:
        await context.sleep_until(due[0]["t"])
        await out.send(build(due[0]))
        due.popleft()
    await trio.sleep_forever()


def _sound(record: Record) -> a.VADEvent:
    sound: a.VADEvent = RECORDS[record["type"]].read(record)
    return sound


def _transcript(record: Record) -> Transcript:
    same = ("start", "end", "confidence", "language", "more", "end_of_turn", "eager", "item_id")
    words = tuple(Word(*word) for word in record["words"])
    return Transcript(record["text"], record["final"], words=words, **{k: record[k] for k in same})


class RecordedVAD(VAD):
    def __init__(self, context: ReplayContext) -> None:
        self._context, self._due = context, deque(context.recorded.trace.of_type(*SOUNDS))

    async def detect(self, audio: ReceiveChannel[Any], events: SendChannel[a.VADEvent]) -> None:
        await _play(self._context, self._due, _sound, events)


class RecordedSTT(STT):
    def __init__(self, context: ReplayContext) -> None:
        self._context, self._due = context, deque(context.recorded.trace.of_type("transcript"))

    async def transcribe(
        self, audio: ReceiveChannel[Any], transcripts: SendChannel[Transcript], language: str | None
    ) -> None:
        await _play(self._context, self._due, _transcript, transcripts)


class RecordedTurnModel(TurnModel):
    def __init__(self, context: ReplayContext) -> None:
        self._context = context
        self._answers = sorted(context.recorded.trace.of_type("turn_answer"), key=itemgetter("end"))

    async def predict(self, question: TurnQuestion) -> TurnAnswer:
        context, now = self._context, self._context.call.now()
        about_it = around(self._answers, "end", question.end, _CLOSE)
        record = min(about_it, key=lambda each: abs(each["asked"] - now), default=None)
        if record is None:
            await trio.lowlevel.checkpoint()
            if now < context.recorded.trace.duration - 1:
                context.cannot_tell("the turn model was not asked here, so it counts as failed")
        else:
            await context.sleep_until(record["t"] + context.shift(record["asked"]))
        if record is None or record["probability"] is None:
            # The engine takes this as a fault, without a warning in the log.
            return cast(TurnAnswer, None)
        return TurnAnswer(record["probability"], record["patience"])


class RecordedOverlap(OverlapDetector):
    def __init__(self, context: ReplayContext) -> None:
        self._context, trace = context, context.recorded.trace
        self._answers: dict[float, deque[Record]] = defaultdict(deque)
        self._unknown: set[float] = set()
        self._decided = {each["start"]: each["t"] for each in trace.of_type("overlap_decided")}
        for record in trace.of_type("overlap_answer"):
            self._answers[record["start"]].append(record)
        self._backchannels = {w for r in trace.of_type("transcript") for w in r["backchannels"]}

    def is_backchannel(self, word: str, language: str | None) -> bool:
        return bare(word) in self._backchannels

    async def judge(self, question: OverlapQuestion) -> OverlapAnswer:
        context = self._context
        if (record := self._next_answer(question)) is None:
            return await self._without_record(question)
        if record["answer"] == "late":
            await trio.sleep_forever()
        in_time = question.now + self.deadline - 1e-6
        await context.sleep_until(min(record["t"] + context.shift(record["asked"]), in_time))
        if record["answer"] == "failed":
            raise ProviderError("it failed in the recording", retryable=False)
        verdict = {"interruption": True, "backchannel": False}.get(record["answer"])
        return OverlapAnswer(verdict, record["probability"])

    def _next_answer(self, question: OverlapQuestion) -> Record | None:
        """A replay may ask once more or less, so answers that settled nothing can be skipped."""
        answers = self._answers[question.start]
        while answers and answers[0]["answer"] in ("backchannel", "none"):
            if answers[0]["last"]:
                return answers[0] if question.ended else None
            if not question.ended and answers[0]["asked"] >= question.now - _CLOSE:
                break
            answers.popleft()
        if len(answers) == 1 and answers[0]["answer"] == "interruption":
            return answers[0]  # The verdict stands, however often a replay asks again.
        return answers.popleft() if answers else None

    async def _without_record(self, question: OverlapQuestion) -> OverlapAnswer:
        start, decided = question.start, self._decided.get(question.start, -math.inf)
        # In the recording, the overlap was settled while such a question was still open.
        await self._context.sleep_until(min(decided, question.now + self.deadline / 2))
        is_news = not self._answers[start] and question.now > decided + _ONE_QUESTION
        if is_news and start not in self._unknown:
            self._unknown.add(start)
            self._context.cannot_tell(
                "the overlap detector was not asked here: it gives no verdict"
            )
        return OverlapAnswer(None)


def recorded_splitter(trace: Trace) -> WordSplitter:
    """Finds the words that the agent's own splitter found."""
    known = {word for record in trace.of_type("transcript") for word in record["split"] or ()}
    known |= {word[0].strip() for each in trace.of_type("tts_words") for word in each["words"]}
    longest_first = sorted(filter(None, known), key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, longest_first), r"\w+"])).findall


class RecordedTransport(Transport):
    """Takes back just what the real one did. It is sent audio further ahead, which is quicker."""

    def __init__(self, context: ReplayContext) -> None:
        self._context, trace = context, context.recorded.trace
        header = trace.header
        self.sample_rate, self.hears_itself = header["sample_rate"], header["hears_itself"]
        self.lead = max(header["lead"], _LONG_LEAD)
        self._inputs = deque(trace.of_type("key", "audio_late"))
        self._latencies = trace.of_type("latency")
        self._retractions = trace.of_type("retracted")
        self._usual = {seamless: self._usually_left(seamless) for seamless in (False, True)}
        self._next = 0
        self._sent = self._horizon = 0.0

    async def receive(self) -> Any:
        if not self._inputs:
            await trio.sleep_forever()
        await self._context.sleep_until(self._inputs[0]["t"])
        record = self._inputs.popleft()
        is_key = record["type"] == "key"
        return Keypress(record["digit"]) if is_key else AudioLate(record["heard_until"])

    def play(self, frame: a.AudioFrame) -> None:
        self._sent, self._horizon = self._sent + frame.duration, frame.end

    def retract(self, *, seamless: bool) -> float:
        now = self._context.call.now()
        passed, unheard = self._recorded_up_to(now, seamless), self._horizon - now
        left = passed[-1]["left"] if passed else self._usual[seamless]
        seconds = max(0.0, unheard - left)
        exactly = self._sent - sum(record["kept"] for record in passed)
        if passed and abs(exactly - seconds) <= max(self._context.slack, _CLOSE):
            seconds = exactly
        self._sent = 0.0 if passed else self._sent - seconds
        self._horizon -= seconds
        return seconds

    def _recorded_up_to(self, now: float, seamless: bool) -> list[Record]:
        """The retractions after the last that was found, up to this one. Empty if it is new."""
        for index in range(self._next, len(self._retractions)):
            record = self._retractions[index]
            if record["t"] > now + max(self._context.slack, _CLOSE):
                break
            if record["seamless"] == seamless and record["t"] >= now - _CLOSE:
                first, self._next = self._next, index + 1
                return self._retractions[first : self._next]
        return []

    def _usually_left(self, seamless: bool) -> float:
        header = self._context.recorded.trace.header
        seen = sorted(each["left"] for each in self._retractions if each["seamless"] == seamless)
        if seen:
            return float(seen[len(seen) // 2])
        return 0.0 if header["retracts"] else float(header["lead"])

    @property
    def latency(self) -> float:
        record = latest(self._latencies, self._context.call.now() + 1e-6)
        return float(record["seconds"]) if record else 0.0
