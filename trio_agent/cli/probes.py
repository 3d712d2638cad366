"""Real uses of a provider, for `trio-agent check`. Each returns what it measured, or raises."""

import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, TypeAlias

import numpy as np
import trio
from attrs import evolve, frozen

from ..actors.audio.resample import Resampler
from ..actors.core.channels import CallbackChannel, open_service_nursery
from ..actors.errors import ProviderError
from ..actors.messages.audio import LISTENING_RATE, AudioFrame, SpeechEnded, SpeechStarted
from ..actors.messages.chat import (
    ChatItem,
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
    ToolSchema,
)
from ..actors.messages.transcripts import OverlapQuestion, Transcript, TurnQuestion
from ..actors.ports import LLM, STT, TTS, VAD, OverlapDetector, TurnModel
from ..actors.text.words import bare

Use: TypeAlias = Callable[[trio.abc.SendChannel[Any]], Awaitable[None]]

SENTENCES = {
    "de": "Guten Morgen, ich möchte heute einen Tisch am Fenster reservieren.",
    "en": "Good morning, I would like to book a table by the window.",
    "es": "Buenos días, quisiera reservar una mesa junto a la ventana.",
    "fr": "Bonjour, je voudrais réserver une table près de la fenêtre.",
    "hi": "नमस्ते, मुझे खिड़की के पास एक मेज़ चाहिए।",
    "it": "Buongiorno, vorrei prenotare un tavolo vicino alla finestra.",
    "ja": "おはようございます。窓の近くの席を予約したいです。",
    "nl": "Goedemorgen, ik wil graag een tafel bij het raam reserveren.",
    "pt": "Bom dia, gostaria de reservar uma mesa perto da janela.",
    "zh": "早上好，我想预订一张靠窗的桌子。",
}
_LEAD, _TAIL, _VAD_DELAY = 0.3, 1.2, 0.3
_CLOSE_ENOUGH = 0.6
_CANCEL_BY, _STOP_WITHIN = 1.0, 1.0
_CODE_WORD = "pineapple"
_TOOL = ToolSchema("get_code_word", "Get today's code word.", {"type": "object", "properties": {}})
_SYSTEM = ChatMessage("system", "You are a voice assistant. Answer in one short sentence.")


@frozen
class Utterance:
    audio: AudioFrame
    text: str | None
    """None if nobody knows what an STT should make of it."""


@frozen
class _Output:
    chunks: list[Any]
    times: list[float]
    """Seconds from the start of the use."""

    def first(self, wanted: Callable[[Any], object]) -> float | None:
        return next((t for c, t in zip(self.chunks, self.times, strict=True) if wanted(c)), None)

    def of(self, kind: type) -> list[Any]:
        return [chunk for chunk in self.chunks if isinstance(chunk, kind)]


async def _collect(use: Use) -> _Output:
    output, began = _Output([], []), trio.current_time()

    async def take(chunk: Any) -> None:
        output.chunks.append(chunk)
        output.times.append(trio.current_time() - began)

    await use(CallbackChannel(take))
    return output


async def _cancel(use: Use) -> str:
    """Cut a use at its first output, as a barge-in does."""
    produced = trio.Event()

    async def take(chunk: Any) -> None:
        if chunk and isinstance(chunk, str | AudioFrame | Transcript):
            produced.set()
            await trio.sleep_forever()

    async with open_service_nursery() as nursery:
        nursery.start_soon(use, CallbackChannel(take))
        with trio.move_on_after(_CANCEL_BY):
            await produced.wait()
        cancelled_at = trio.current_time()
    if (took := trio.current_time() - cancelled_at) > _STOP_WITHIN:
        raise ProviderError(f"it took {took:.1f} s to stop when cancelled, so barge-ins would lag")
    return f"cancelled in {_ms(took)}"


def _ms(seconds: float) -> str:
    return f"{max(0.0, seconds) * 1000:.0f} ms"


def _channel(items: Sequence[Any]) -> trio.MemoryReceiveChannel[Any]:
    sender, receiver = trio.open_memory_channel[Any](math.inf)
    with sender:
        for item in items:
            sender.send_nowait(item)
    return receiver


async def probe_tts(tts: TTS, text: str, language: str | None) -> tuple[str, AudioFrame]:
    async def use(chunks: trio.abc.SendChannel[Any]) -> None:
        await tts.synthesize(_channel([text]), chunks, language)

    # First, so that the real use also shows that it works after a cut.
    cancelled, output = await _cancel(use), await _collect(use)
    resampler = Resampler(LISTENING_RATE)
    samples = np.concatenate([*map(resampler.push, output.of(AudioFrame)), resampler.flush()])
    if not samples.any():
        raise ProviderError("it gave no sound. Check its voice and its model")
    first = output.first(lambda chunk: isinstance(chunk, AudioFrame)) or 0.0
    speech = AudioFrame(samples, LISTENING_RATE)
    return f"first audio in {_ms(first)}; spoke for {speech.duration:.1f} s; {cancelled}", speech


def _frames(speech: AudioFrame, chunk: float, start: float) -> Iterator[AudioFrame]:
    samples = np.pad(speech.samples, [round(each * LISTENING_RATE) for each in (_LEAD, _TAIL)])
    size = max(1, round(chunk * LISTENING_RATE))
    for at in range(0, len(samples), size):
        yield AudioFrame(samples[at : at + size], LISTENING_RATE, start + at / LISTENING_RATE)


async def _speak_live(speech: AudioFrame, chunk: float, start: float, sender: Any) -> None:
    """At the pace of a caller, with the events that a VAD would add."""
    first, began = start + _LEAD, trio.current_time()
    last = first + speech.duration
    events = [(first, SpeechStarted(first)), (last + _VAD_DELAY, SpeechEnded(first, last))]
    with sender:
        for frame in _frames(speech, chunk, start):
            await trio.sleep_until(began + frame.end - start)
            sender.send_nowait(frame)
            while events and events[0][0] <= frame.end:
                sender.send_nowait(events.pop(0)[1])


async def probe_stt(stt: STT, said: Utterance, language: str | None) -> str:
    origin = trio.current_time()

    async def use(transcripts: trio.abc.SendChannel[Any]) -> None:
        sender, audio = trio.open_memory_channel[Any](math.inf)
        start = trio.current_time() - origin
        async with open_service_nursery() as nursery:
            nursery.start_soon(_speak_live, said.audio, stt.chunk_duration, start, sender)
            await stt.transcribe(audio, transcripts, language)

    cancelled, output = await _cancel(use), await _collect(use)
    finals = [each for each in output.chunks if each.is_final and each.text]
    heard = " ".join(each.text for each in finals)
    if said.text is None:
        return f"it takes audio, but its words were not checked; {cancelled}"
    if SequenceMatcher(None, bare(said.text), bare(heard)).ratio() < _CLOSE_ENOUGH:
        what = f"heard {heard!r}" if heard else "heard nothing"
        raise ProviderError(f"it {what} for {said.text!r}. Check its language and its model")
    delay = (output.first(lambda each: each is finals[-1]) or 0.0) - _LEAD - said.audio.duration
    return f"heard {heard!r}; final {_ms(delay)} after the speech; {cancelled}"


async def probe_llm(llm: LLM, *, with_tool: bool) -> str:
    def use(*items: ChatItem, tools: tuple[ToolSchema, ...] = ()) -> Use:
        return lambda chunks: llm.generate(LLMRequest((_SYSTEM, *items), tools), chunks)

    cancelled = await _cancel(use(ChatMessage("user", "Count slowly from one to fifty.")))
    if not with_tool:
        output = await _collect(use(ChatMessage("user", "Say hello.")))
        return f"first token in {_first_token(output)}; {cancelled}"
    question = ChatMessage("user", f"What is today's code word? Call {_TOOL.name} to find out.")
    asked = await _collect(use(question, tools=(_TOOL,)))
    if not (calls := asked.of(FunctionCall)):
        raise ProviderError(
            "it did not call the tool. Choose a model that can; llama-server needs --jinja, "
            "and vLLM --enable-auto-tool-choice"
        )
    results = [FunctionCallOutput(c.call_id, f"The code word is {_CODE_WORD}.") for c in calls]
    output = await _collect(use(question, *calls, *results, tools=(_TOOL,)))
    if _CODE_WORD not in bare(answer := "".join(output.of(str))):
        raise ProviderError(
            f"it did not use the tool's result, and said {answer[:80]!r}. Choose a stronger model"
        )
    called = _ms(asked.first(lambda chunk: chunk is calls[0]) or 0.0)
    first = _first_token(output)
    return f"called a tool in {called}, and used its result; first token in {first}; {cancelled}"


def _first_token(output: _Output) -> str:
    if (first := output.first(lambda chunk: isinstance(chunk, str) and chunk.strip())) is None:
        raise ProviderError("it gave no text. Choose another model")
    return _ms(first)


async def probe_vad(vad: VAD, said: Utterance) -> str:
    frames = list(_frames(said.audio, vad.chunk_duration, 0.0))
    output = await _collect(lambda events: vad.detect(_channel(frames), events))
    if said.text is None:
        return "it takes audio, but there was no speech to find"
    if not output.of(SpeechStarted):
        raise ProviderError("it found no speech in the TTS's audio. Lower its threshold")
    return f"found the speech in {_ms(output.times[0])}"


async def probe_judge(judge: TurnModel | OverlapDetector, said: Utterance) -> str:
    began, end, text = trio.current_time(), said.audio.duration, said.text or "Hello."
    if isinstance(judge, TurnModel):
        await judge.predict(TurnQuestion(said.audio, text, 0.0, end))
    else:
        audio = evolve(said.audio, samples=said.audio.samples[:LISTENING_RATE])
        await judge.judge(OverlapQuestion(audio, 0.0, audio.duration, True, text, True))
    return f"answered in {_ms(trio.current_time() - began)}"
