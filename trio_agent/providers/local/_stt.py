"""Speech to text with Whisper."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np
import trio
from trio.abc import ReceiveChannel, SendChannel

from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.core.runtime import Runtime
from trio_agent.actors.errors import ConfigError, ProviderError, suggest
from trio_agent.actors.messages.audio import LISTENING_RATE
from trio_agent.actors.messages.transcripts import Transcript
from trio_agent.actors.ports import STT, STTInput

from .._segmenter import Step, UtteranceSegmenter
from ._base import LocalProvider, language_tag

if TYPE_CHECKING:
    from ._models.whisper import Whisper

_MOST_JOBS = 64
_SHORTEST_WORD = 0.04
_ONE_WORD = 0.5
_ENOUGH_TO_TELL_THE_LANGUAGE = 1.5
_WHISPERS_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}


class WhisperSTT(LocalProvider["Whisper"], STT):
    """Transcribes each utterance during the silence that closes it.

    `language` is a code, or "auto". With `interims`, it also transcribes while the user speaks.
    """

    _kind = "stt"
    chunk_duration = 0.04
    timed = True
    needs_vad = True

    def __init__(
        self,
        *,
        model: str | Path = "whisper-tiny",
        language: str = "en",
        interims: bool = True,
        threads: int | None = None,
    ) -> None:
        super().__init__(model, threads)
        if not isinstance(interims, bool):
            raise ConfigError(f"interims must be true or false, not {interims!r}")
        self.language = language_tag(language)
        self.interims = interims

    async def prepare(self, runtime: Runtime) -> None:
        await super().prepare(runtime)
        self._code(self.language)

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        try:
            code = self._code(language or self.language)
        except ConfigError as error:
            raise ProviderError(str(error), retryable=False) from error
        async with open_service_nursery() as nursery:
            await _Transcriber(self, code, nursery).run(audio, transcripts)

    def _code(self, language: str) -> str | None:
        code, known = language_tag(language).partition("-")[0], self._model().languages
        code = _WHISPERS_CODES.get(code, code)
        if code != "auto" and code not in known:
            raise ConfigError(f"{self.model} has no language {language!r}. {suggest(code, known)}")
        return None if code == "auto" else code

    def _load(self, folder: Path) -> "Whisper":
        from ._models.whisper import Whisper

        model = Whisper(folder, threads=self._threads)
        model.transcribe(np.sin(np.arange(LISTENING_RATE // 4, dtype=np.float32) / 10), None)
        return model


@attrs.define
class _Job:
    step: Step
    scope: trio.CancelScope = attrs.Factory(trio.CancelScope)
    done: trio.Event = attrs.Factory(trio.Event)
    result: Transcript | None = None
    """Stays None if the job was overtaken."""


class _Transcriber:
    """One call's stream. Jobs overtake each other, but their results go out in order."""

    def __init__(self, stt: WhisperSTT, language: str | None, nursery: trio.Nursery) -> None:
        self._stt, self._language, self._nursery = stt, language, nursery
        self._segmenter = UtteranceSegmenter(glances=stt.interims)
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
        return idle and not self._stt._cores.queue("stt").borrowed_tokens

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
        length, model = step.end - step.start, self._stt._model()
        if length < _SHORTEST_WORD:
            return Transcript("", start=step.start, end=step.end)
        telling = length >= _ENOUGH_TO_TELL_THE_LANGUAGE
        language = self._language or (None if telling else self._detected)
        heard = await self._stt._run_urgently(
            lambda stop: model.transcribe(step.samples, language, stop)
        )
        if not heard.text:
            return Transcript("", start=step.start, end=step.end)
        if telling:
            self._detected = heard.language
        confidence = math.exp(heard.avg_logprob) * (1 - heard.no_speech_probability)
        # The VAD's times are truer than Whisper's own.
        return Transcript(
            heard.text, True, step.start, step.end, confidence=confidence, language=heard.language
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
