"""The scripted VAD, STT, turn model and overlap detector."""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import trio
from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from ...actors.channels import open_service_nursery
from ...actors.errors import ProviderError
from ...actors.messages.audio import (
    InputEnabled,
    SpeechContinued,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
    VADEvent,
)
from ...actors.messages.transcripts import (
    OverlapAnswer,
    OverlapQuestion,
    Transcript,
    TurnAnswer,
    TurnQuestion,
    Word,
)
from ...actors.ports import STT, VAD, OverlapDetector, STTInput, TurnModel, VADInput
from ...actors.text.words import join_text, split_words
from ._base import Scripted, pause
from ._script import Utterance, entries

Utterances: TypeAlias = Sequence[Utterance | Mapping[str, Any]]

_START_DELAY = 0.05
_VERDICT_DELAY = 0.2
_ROUNDING = 1e-6


def _in_order(utterances: Utterances) -> list[Utterance]:
    return sorted(entries(Utterance, "user", utterances), key=lambda each: each.start)


class ScriptedVAD(Scripted, VAD):
    """Reports each utterance 0.05 s after its start, and its end after `min_silence`."""

    def __init__(
        self,
        *,
        utterances: Utterances = (),
        min_silence: float = 0.5,
        fail_at: Sequence[float] = (),
    ) -> None:
        heard = [each for each in _in_order(utterances) if each.vad]
        crashes = [(time, None) for time in fail_at]
        self._script = sorted([*_vad_events(heard, min_silence), *crashes], key=itemgetter(0))

    def _rewind(self) -> None:
        self._due = deque(self._script)

    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._play, events)
            async for _ in audio:
                pass

    async def _play(self, events: SendChannel[VADEvent]) -> None:
        while self._due:
            await self._sleep_until(self._due[0][0])
            if (event := self._due[0][1]) is not None:
                await events.send(event)
            if self._due.popleft()[1] is None:
                raise ProviderError("a scripted fault")


def _vad_events(heard: list[Utterance], min_silence: float) -> Iterator[tuple[float, VADEvent]]:
    start, end = None, -math.inf
    for utterance in [*heard, None]:
        begins = math.inf if utterance is None else utterance.start
        if start is not None and begins > end:
            announced = start + _START_DELAY
            yield max(end, announced), SpeechPaused(end)
            if begins - end < min_silence - _ROUNDING:
                yield max(begins, announced), SpeechContinued(begins)
            else:
                yield max(end + min_silence, announced), SpeechEnded(start, end)
                start = None
        if utterance is not None:
            if start is None:
                start = begins
                yield start + _START_DELAY, SpeechStarted(start)
            end = max(end, utterance.end)


class ScriptedSTT(Scripted, STT):
    """Gives each utterance's text at its time. Or, with `says`, one text for each sound heard."""

    def __init__(
        self,
        *,
        utterances: Utterances = (),
        aligned: bool = False,
        detects_turns: bool = False,
        reports_noise: bool = False,
        fail_at: Sequence[float] = (),
        says: Sequence[str] = (),
        delay: float = 0.0,
    ) -> None:
        self.timed, self.detects_turns, self.needs_vad = aligned, detects_turns, bool(says)
        self._reports_noise, self._says, self._delay = reports_noise, says, delay
        script: list[tuple[float, float, Transcript | None]] = [(t, t, None) for t in fail_at]
        for utterance in _in_order(utterances):
            script += [(time, utterance.start, said) for time, said in self._transcripts(utterance)]
        self._script = sorted(script, key=itemgetter(0))

    @property
    def hears_nothing(self) -> bool:
        return not (self._script or self._says)

    def _transcripts(self, utterance: Utterance) -> Iterator[tuple[float, Transcript]]:
        start, end, text = utterance.start, utterance.end, utterance.text or ""
        if not text and not self._reports_noise:
            return
        if self.detects_turns or self._reports_noise:
            yield min(start + _START_DELAY, end), Transcript("", is_final=False, start=start)
        words = split_words(text)
        step = (end - start) / max(len(words), 1)
        timed = [Word(w, start + n * step, start + (n + 1) * step) for n, w in enumerate(words)]
        final = Transcript(text, start=start, end=end, words=tuple(timed))
        interim = Transcript(
            join_text(*words[:2]), False, start, min(start + 2 * step, end), final.words[:2]
        )
        if not self.timed:
            final, interim = Transcript(text), Transcript(interim.text, is_final=False)
        if self.detects_turns:
            final = evolve(final, end=end, end_of_turn=True)
        if utterance.interim and words:
            yield end + utterance.stt_delay / 2, interim
        yield end + utterance.stt_delay, final

    def _rewind(self) -> None:
        self._due = deque(self._script)
        self._texts = itertools.cycle(self._says)
        self._deaf: deque[tuple[float, bool]] = deque(maxlen=64)

    async def transcribe(
        self,
        audio: ReceiveChannel[STTInput],
        transcripts: SendChannel[Transcript],
        language: str | None,
    ) -> None:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._play, transcripts)
            async for item in audio:
                if isinstance(item, InputEnabled):
                    self._deaf.append((self._call.now(), not item.enabled))
                elif isinstance(item, SpeechEnded) and self._says:
                    await pause(self._delay)
                    await transcripts.send(
                        Transcript(next(self._texts), True, item.start, item.end)
                    )

    async def _play(self, transcripts: SendChannel[Transcript]) -> None:
        while self._due:
            time, spoken_at, transcript = self._due[0]
            await self._sleep_until(time)
            was_deaf = next(
                (deaf for at, deaf in reversed(self._deaf) if at <= spoken_at + _ROUNDING), False
            )
            self._due.popleft()
            if transcript is None:
                raise ProviderError("a scripted fault")
            if not was_deaf:
                await transcripts.send(transcript)


def _latest(utterances: Sequence[Utterance], time: float) -> Utterance | None:
    return next((each for each in reversed(utterances) if each.start <= time + _ROUNDING), None)


class ScriptedTurnModel(TurnModel):
    """Answers with the latest utterance's `complete`."""

    def __init__(self, *, utterances: Utterances = (), delay: float = 0.0) -> None:
        self._utterances, self._delay = _in_order(utterances), delay

    async def predict(self, question: TurnQuestion) -> TurnAnswer:
        await trio.sleep(self._delay)
        utterance = _latest(self._utterances, question.end)
        return TurnAnswer(utterance.complete if utterance else 1.0)


class ScriptedOverlap(OverlapDetector):
    """Calls an utterance whose `overlap` is "interruption" one from 0.2 s after its start."""

    def __init__(
        self, *, utterances: Utterances = (), fail_at: float | None = None, delay: float = 0.0
    ) -> None:
        self._utterances, self._fail_at, self._delay = _in_order(utterances), fail_at, delay

    async def judge(self, question: OverlapQuestion) -> OverlapAnswer:
        await trio.sleep(self._delay)
        if self._fail_at is not None and question.now >= self._fail_at:
            raise ProviderError("a scripted fault", retryable=False)
        interrupts = any(
            each.overlap == "interruption"
            and each.end >= question.start
            and each.start + _VERDICT_DELAY <= question.now + _ROUNDING
            for each in self._utterances
        )
        return OverlapAnswer(interrupts, float(interrupts), (float(interrupts),))
