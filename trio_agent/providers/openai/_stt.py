"""Transcription of each sound that the session's VAD marks, one request for each."""

import io
import json
import wave
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import trio
from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.actors.messages.audio import LISTENING_RATE, AudioFrame
from trio_agent.actors.messages.transcripts import Transcript, Word
from trio_agent.actors.ports import STT, STTInput

from .._segmenter import Step, UtteranceSegmenter
from ..hosted.audio import to_pcm
from ..hosted.catalog import DEFAULTS
from ..hosted.connection import reading
from ..hosted.http import HTTPProvider
from ..hosted.provider import Rule
from ._inventions import is_invented
from ._service import OpenAIProvider, language_hint

_MOST_QUEUED = 64
_SHORTEST_WORD = 0.04
_SHORTEST_FILE = LISTENING_RATE // 8
"""In samples. The API refuses less than a tenth of a second."""


class OpenAISTT(OpenAIProvider, HTTPProvider, STT):
    """Gives a final transcript for each sound, soon after it ends. There are no interim words."""

    chunk_duration = 0.04
    needs_vad = True
    default_model: str | None = DEFAULTS["openai"]["stt"]
    rules: ClassVar[Mapping[str, Rule]] = {"prompt": str, "keywords": list, "temperature": (0, 1)}

    def configure(self) -> None:
        self.timed = self.model == "whisper-1"
        given = self.settings | self.extra
        self._hints = [given.get("prompt", ""), " ".join(given.get("keywords", ()))]

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        segmenter = UtteranceSegmenter(glances=False)
        queue, steps = trio.open_memory_channel[Step](_MOST_QUEUED)
        async with open_service_nursery() as nursery:
            nursery.start_soon(_segment, audio, segmenter, queue)
            async for step in steps:
                if step.kind == "opened":
                    await transcripts.send(Transcript("", is_final=False, start=step.start))
                    continue
                final = await self._transcribe_utterance(step, language or self.language)
                more = segmenter.is_open or steps.statistics().current_buffer_used > 0
                await transcripts.send(evolve(final, more=more))

    async def _transcribe_utterance(self, step: Step, language: str | None) -> Transcript:
        if step.end - step.start < _SHORTEST_WORD:
            return Transcript("", start=step.start, end=step.end)
        file = {"file": ("speech.wav", _wav(step), "audio/wav")}
        with trio.move_on_after(self.liveness):
            form = self._form(language)
            async with self.client.post("audio/transcriptions", data=form, files=file) as body:
                data = await body.read()
            with reading(self.account):
                final = _transcript(json.loads(data), step, self._hints)
            return (
                final if final.language or language == "auto" else evolve(final, language=language)
            )
        raise self.account.error(f"no transcript came in {self.liveness:g} s")

    def _form(self, language: str | None) -> dict[str, Any]:
        form: dict[str, Any] = {"model": self.model, "response_format": "json"}
        if self.timed:
            form["response_format"] = "verbose_json"
            form["timestamp_granularities"] = ["word", "segment"]
        form |= language_hint(self.model, language) | self.settings | self.extra
        return {
            f"{name}[]" if isinstance(value, list | tuple) else name: (
                json.dumps(value) if isinstance(value, dict) else value
            )
            for name, value in form.items()
        }


async def _segment(
    audio: ReceiveChannel[STTInput],
    segmenter: UtteranceSegmenter,
    queue: trio.MemorySendChannel[Step],
) -> None:
    async for item in audio:
        for step in segmenter.push(item):
            # A draft at every short pause would be billed, and mostly thrown away.
            if step.kind != "draft":
                await queue.send(step)
    for step in segmenter.close():
        await queue.send(step)
    queue.close()


def _wav(step: Step) -> bytes:
    samples = np.pad(step.samples, (0, max(0, _SHORTEST_FILE - len(step.samples))))
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, LISTENING_RATE, len(samples), "NONE", ""))
        file.writeframes(to_pcm(AudioFrame.from_floats(samples, LISTENING_RATE)))
    return buffer.getvalue()


def _transcript(result: dict[str, Any], step: Step, hints: list[str]) -> Transcript:
    if is_invented(result, step.end - step.start, hints):
        return Transcript("", start=step.start, end=step.end)
    detected = [each["code"] for each in result.get("languages") or ()]

    def on_clock(time: float) -> float:
        return min(step.end, max(step.start, step.origin + time))

    words = tuple(
        Word(each["word"].strip(), on_clock(each["start"]), on_clock(each["end"]))
        for each in result.get("words") or ()
    )
    language = detected[0] if detected else None
    return Transcript(result["text"].strip(), True, step.start, step.end, words, language=language)
