"""One call's speech on its way through a recogniser that takes whole utterances."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeAlias

import attrs
import trio
from trio.abc import ReceiveChannel, SendChannel

from trio_agent.actors.messages.transcripts import Transcript
from trio_agent.actors.ports import STTInput

from .._segmenter import Step, UtteranceSegmenter

if TYPE_CHECKING:
    from ._models.onnx import Floats
    from ._models.recogniser import Transcription

Recognise: TypeAlias = Callable[["Floats", str | None], Awaitable["Transcription"]]

_MOST_JOBS = 64
_SHORTEST_WORD = 0.04
_ONE_WORD = 0.5
_ENOUGH_TO_TELL_THE_LANGUAGE = 1.5


@attrs.define
class _Job:
    step: Step
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    done: trio.Event = attrs.Factory(trio.Event)
    result: Transcript | None = None
    """Stays None if the job was overtaken."""


class Transcriber:
    """One call's stream. Jobs overtake each other, but their results go out in order."""

    def __init__(
        self,
        recognise: Recognise,
        queue: trio.CapacityLimiter,
        language: str | None,
        nursery: trio.Nursery,
        *,
        interims: bool,
    ) -> None:
        self._recognise, self._queue = recognise, queue
        self._language, self._nursery = language, nursery
        self._segmenter = UtteranceSegmenter(glances=interims)
        self._interim: _Job | None = None
        self._finals_due = 0
        self._detected: str | None = None

    async def run(self, audio: ReceiveChannel[STTInput], out: SendChannel[Transcript]) -> None:
        queue, queued = trio.open_memory_channel[tuple[Step, _Job]](_MOST_JOBS)
        self._nursery.start_soon(self._read, audio, queue)
        async for step, job in queued:
            await job.done.wait()
            self._finals_due -= step.kind == "final"
            if job.result is not None:
                await out.send(self._labelled(job.result, step))

    async def _read(
        self, audio: ReceiveChannel[STTInput], queue: trio.MemorySendChannel[tuple[Step, _Job]]
    ) -> None:
        async for item in audio:
            for entry in self._schedule(self._segmenter.push(item)):
                await queue.send(entry)
        for entry in self._schedule(self._segmenter.close()):
            await queue.send(entry)
        queue.close()

    def _schedule(self, steps: list[Step]) -> list[tuple[Step, _Job]]:
        self._finals_due += sum(step.kind == "final" for step in steps)
        return [(step, self._job(step)) for step in steps if self._is_worthwhile(step)]

    def _is_worthwhile(self, step: Step) -> bool:
        """A glance is a luxury: no call's final should wait behind one."""
        if step.kind != "glance":
            return True
        idle = self._interim is None or self._interim.done.is_set()
        return idle and not self._queue.borrowed_tokens

    def _job(self, step: Step) -> _Job:
        earlier, self._interim = self._interim, None
        if earlier and step.kind == "final" and earlier.step == attrs.evolve(step, kind="draft"):
            return earlier
        if earlier and not _is_first_word(earlier.step):
            earlier.scope.cancel()
        job = _Job(step)
        if step.kind in ("glance", "draft"):
            self._interim = job
        self._nursery.start_soon(self._work, job)
        return job

    async def _work(self, job: _Job) -> None:
        with job.scope:
            job.result = await self._hear(job.step)
        job.done.set()

    async def _hear(self, step: Step) -> Transcript:
        length = step.end - step.start
        if length < _SHORTEST_WORD:
            return Transcript("", start=step.start, end=step.end)
        telling = length >= _ENOUGH_TO_TELL_THE_LANGUAGE
        language = self._language or (None if telling else self._detected)
        heard = await self._recognise(step.samples, language)
        if not heard.text:
            return Transcript("", start=step.start, end=step.end)
        if telling:
            self._detected = heard.language
        # The span is the VAD's. No word times are claimed, since not every model has true ones.
        return Transcript(
            heard.text,
            True,
            step.start,
            step.end,
            confidence=heard.confidence,
            language=heard.language,
        )

    def _labelled(self, result: Transcript, step: Step) -> Transcript:
        if step.kind == "final":
            return attrs.evolve(result, more=self._finals_due > 0 or self._segmenter.is_open)
        finished = result.text.endswith((".", "?", "!")) and not result.text.endswith("...")
        eager = finished and self._segmenter.is_quiet_since(step.end)
        return attrs.evolve(result, is_final=False, eager=eager)


def _is_first_word(step: Step) -> bool:
    """It may be "stop". On a slow CPU, starting again would keep the agent talking."""
    return step.kind == "glance" and step.end - step.start < _ONE_WORD
