"""Stands in for each speech's LLM and TTS."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import trio
from attrs import define, field

from ...actors.core.mailbox import Outbox
from ...actors.messages import speech as s
from ...actors.messages.audio import AudioFrame
from ...actors.messages.chat import FunctionCall
from ...actors.messages.commands import SupervisorInput
from ...actors.messages.events import LLMRequested
from ...actors.messages.transcripts import Word
from ...actors.tts import Track
from .._call import RecordedSpeech, nearest, samples_of, segments, within, words_of
from .._fields import Record
from .._format import RECORDS
from .._privacy import Redactor
from .._record.decisions import prompt_of
from .context import SAME_EXCHANGE, ReplayContext

_SAME_REQUEST = 0.001
_BEYOND_THE_CUT = 0.1
_FROM_THE_LLM = ("llm_request", "speech_text", "llm_finished", "tool_calls", "reply_named")


def _is_from_llm(record: Record) -> bool:
    if record["type"] == "fault":
        return bool(record["stage"] not in ("tts", "say"))
    return record["type"] in _FROM_THE_LLM or record.get("name") == "first_token"


class SpeechReplayer:
    def __init__(self, context: ReplayContext) -> None:
        self._context = context
        self.ran_out: set[str] = set()
        """Speeches that played on beyond their recorded audio."""
        edits = (r["t"] for r in context.recorded.trace.records if r.get("revision"))
        self._edited_at = min(edits, default=math.inf)
        """An edit of the context is not in the trace, so from here on prompts may differ."""
        self._by_prompt: dict[tuple[str, str], list[RecordedSpeech]] = defaultdict(list)
        for speech in context.recorded.speeches.values():
            self._by_prompt[self._key(speech.start["kind"], speech.start["prompt"])].append(speech)

    def _key(self, kind: str, prompt: str) -> tuple[str, str]:
        hidden = kind == "follow_up" and self._context.recorded.trace.private
        return kind, "" if hidden else self._context.key(prompt)

    def _find(self, job: s.StartSpeech, kind: str, prompt: str) -> RecordedSpeech | None:
        now, slack = self._context.call.now(), max(self._context.slack, _SAME_REQUEST)
        same = self._context.recorded.speeches.get(job.speech_id)
        if kind == "say":
            return same
        alike = self._by_prompt[self._key(kind, prompt)]
        if same is not None and abs(same.t - now) <= slack:
            # A speech-to-speech model may be asked just before its transcript comes, or just after.
            lacks_words = not (prompt and same.start["prompt"])
            if same in within(alike, same.t, 0.0) or lacks_words or same.t >= self._edited_at:
                return same
        near = within(alike, now, SAME_EXCHANGE)
        # Early replies that were discarded have the same prompt, but no audio.
        return nearest([each for each in near if each.go is not None] or near or alike, now)

    async def speak(
        self,
        reports: Outbox[SupervisorInput],
        to_playout: Outbox[s.Wake],
        rate: int,
        job: s.StartSpeech,
        go: trio.MemoryReceiveChannel[s.StartSynthesis],
        items: trio.MemorySendChannel[s.TrackItem],
    ) -> None:
        context, track = self._context, Track(items, to_playout, rate)
        kind, prompt = prompt_of(job, Redactor())
        if (speech := self._find(job, kind, prompt)) is None:
            await go.receive()
            what = f"reply to “{prompt}”" if prompt else "such speech"
            context.cannot_tell(f"the recording has no {what}, so the agent says nothing")
        else:
            rerun = _SpeechReplay(context, speech, job, reports, track, context.shift(speech.t))
            if not await rerun.run(go):
                self.ran_out.add(job.speech_id)
                seconds = samples_of(speech.output) / rate
                context.cannot_tell(
                    f"only {seconds:.1f} s of this speech had been generated when the recorded "
                    "call stopped it, so it ends there"
                )
        items.close()
        track.wake_playout()


@define
class _SpeechReplay:
    _context: ReplayContext
    _speech: RecordedSpeech
    _job: s.StartSpeech
    _reports: Outbox[SupervisorInput]
    _track: Track
    _shift: float
    _given: dict[int, trio.Event] = field(factory=lambda: defaultdict(trio.Event))

    async def run(self, go: trio.MemoryReceiveChannel[s.StartSynthesis]) -> bool:
        """False if the recording stops before the speech was complete."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write)
            await go.receive()
            shift = await self._synthesise(self._context.call.now())
            if is_whole := bool(self._speech.of_type("speech_generated")):
                # A failed TTS ends a speech, without waiting for its LLM to stop.
                nursery.cancel_scope.cancel()
        if is_whole:
            return True
        cut, trace = self._speech.cut, self._context.recorded.trace
        stopped = cut["t"] if cut else trace.duration
        await self._context.sleep_until(stopped + shift + self._context.slack + _BEYOND_THE_CUT)
        return False

    async def _write(self) -> None:
        for index, record in enumerate(self._speech.output):
            if _is_from_llm(record):
                await self._context.sleep_until(record["t"] + self._shift)
                self._report(record)
                self._given[index].set()

    async def _synthesise(self, allowed: float) -> float:
        """Each item comes as long after the go-ahead and the text before it as it did then."""
        context, speech = self._context, self._speech
        go = speech.t if speech.go is None else speech.go
        allowed, text_at, shift = go + context.shift(go, allowed), speech.t, 0.0
        words = {id(segment[0]): words_of(segment) for segment in segments(speech)}
        for index, record in enumerate(speech.output):
            if _is_from_llm(record):
                text_at = record["t"]
                if not self._given[index].is_set():
                    await self._given[index].wait()
                continue
            shift = max(allowed, text_at + self._shift) - max(go, text_at)
            await context.sleep_until(record["t"] + shift)
            self._report(record)
            await self._send([*(Word(*w) for w in words.get(id(record), ())), *self._items(record)])
            if record["type"] == "speech_generated":
                break
        return shift

    async def _send(self, items: list[s.TrackItem]) -> None:
        for item in items:
            try:
                self._track.items.send_nowait(item)
            except trio.WouldBlock:
                self._track.wake_playout()
                await self._track.items.send(item)
        if items:
            self._track.wake_playout()

    def _items(self, record: Record) -> Iterator[s.TrackItem]:
        if record["type"] == "tts_text":
            yield s.SegmentText(record["text"], record["silent"])
        elif record["type"] == "tts_audio":
            yield AudioFrame(np.broadcast_to(np.int16(0), record["samples"]), self._track.rate)
        elif record["type"] == "segment_end":
            yield s.SegmentEnd()

    def _report(self, record: Record) -> None:
        post, speech = self._reports.post, self._job.speech_id
        match record["type"]:
            case "llm_request":
                post(LLMRequested(tuple(record["tools"]), self._job.preemptive, speech))
            case "milestone" | "reply_named" | "fault" as name:
                post(RECORDS[name].read(record, speech_id=speech))
            case "tool_calls":
                calls = (
                    FunctionCall(each["name"], each["arguments"], each["call_id"])
                    for each in record["calls"]
                )
                post(s.ReplyGenerated(speech, tuple(calls)))
            case "llm_finished" if not record["cancelled"]:
                post(s.StageWorked("llm", None))
            case "segment_end" if samples_of(self._speech.output):
                post(s.StageWorked("tts", None))
