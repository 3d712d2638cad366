"""The scripted VAD, STT, turn model and overlap detector."""

import itertools
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

import trio
from attrs import asdict, evolve
from trio.abc import ReceiveChannel, SendChannel

from ...actors.core.channels import open_service_nursery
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
from ._fields import entries
from ._script import TranscriptEvent, Utterance, VoiceEvent

Utterances: TypeAlias = Sequence[Utterance | Mapping[str, Any]]

_START_DELAY = 0.05
_ROUNDING = 1e-6


def _in_order(utterances: Utterances) -> list[Utterance]:
    return sorted(entries(Utterance, "user", utterances), key=lambda each: each.start)


class ScriptedVAD(Scripted, VAD):
    """Reports each utterance just after its start, and its end after `min_silence`.

    It needs no audio, and misses what is said while input is off. `events` replace `utterances`.
    """

    def __init__(
        self,
        *,
        utterances: Utterances = (),
        min_silence: float = 0.5,
        fail_at: Sequence[float] = (),
        events: Sequence[VoiceEvent | Mapping[str, Any]] = (),
        stalls: Sequence[Sequence[float]] = (),
    ) -> None:
        self._stalls = stalls
        heard = [each for each in _in_order(utterances) if each.vad]
        exact = entries(VoiceEvent, "events", events)
        script = _exact_events(exact) if exact else _vad_events(heard, min_silence)
        crashes = [(time, None) for time in fail_at]
        self._script = sorted([*script, *crashes], key=itemgetter(0))

    def _rewind(self) -> None:
        self._due = deque(self._script)
        self._enabled = True
        self._open: SpeechStarted | None = None
        self._paused_at: float | None = None

    async def detect(
        self, audio: trio.MemoryReceiveChannel[VADInput], events: SendChannel[VADEvent]
    ) -> None:
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._play, events)
            async for item in audio:
                if isinstance(item, InputEnabled):
                    self._enabled = item.enabled
                    if self._open is not None and not item.enabled:
                        end = self._paused_at or self._call.now()
                        await self._report(SpeechEnded(self._open.start, end), events)

    async def _report(self, event: VADEvent, events: SendChannel[VADEvent]) -> None:
        if self._open is None:
            if not (self._enabled and isinstance(event, SpeechStarted | SpeechContinued)):
                return
            event = self._open = SpeechStarted(event.start)
        elif isinstance(event, SpeechEnded):
            event, self._open = SpeechEnded(self._open.start, event.end), None
        self._paused_at = event.end if isinstance(event, SpeechPaused) else None
        await events.send(event)

    async def _play(self, events: SendChannel[VADEvent]) -> None:
        while self._due:
            await self._sleep_until(self._due[0][0])
            if (event := self._due.popleft()[1]) is None:
                raise ProviderError("a scripted fault")
            await self._report(event, events)


def _exact_events(script: Sequence[VoiceEvent]) -> Iterator[tuple[float, VADEvent]]:
    kinds: dict[str, Callable[[float], VADEvent]]
    kinds = {"start": SpeechStarted, "pause": SpeechPaused, "continue": SpeechContinued}
    for each in script:
        # `_report` fills in an end's true start.
        end = SpeechEnded(each.time, each.time)
        yield each.at, kinds[each.kind](each.time) if each.kind in kinds else end


def _vad_events(heard: list[Utterance], min_silence: float) -> Iterator[tuple[float, VADEvent]]:
    start, end, announced, silence = None, -math.inf, 0.0, min_silence
    for utterance in [*heard, None]:
        begins = math.inf if utterance is None else utterance.start
        if start is not None and begins > end:
            yield max(end, announced), SpeechPaused(end)
            if begins - end < silence - _ROUNDING:
                yield max(begins, announced), SpeechContinued(begins)
            else:
                announced = max(end + silence, announced)
                yield announced, SpeechEnded(start, end)
                start = None
        if utterance is not None:
            if start is None:
                start, announced = begins, max(begins + utterance.vad_start_delay, announced)
                yield announced, SpeechStarted(start)
            if utterance.end >= end:
                own = utterance.vad_end_delay
                end, silence = utterance.end, min_silence if own is None else own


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
        transcripts: Sequence[TranscriptEvent | Mapping[str, Any]] = (),
        stalls: Sequence[Sequence[float]] = (),
    ) -> None:
        self._stalls = stalls
        self.timed, self.detects_turns, self.needs_vad = aligned, detects_turns, bool(says)
        self._reports_noise, self._says, self._delay = reports_noise, says, delay
        script: list[tuple[float, float, Transcript | None]] = [(t, t, None) for t in fail_at]
        for each in entries(TranscriptEvent, "transcripts", transcripts):
            fields = asdict(each)
            fields["words"] = tuple(Word(*word) for word in each.words)
            script.append((fields.pop("at"), -math.inf, Transcript(**fields)))
        for utterance in () if transcripts else _in_order(utterances):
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
        if not isinstance(utterance.interim, bool):
            for each in utterance.interim:
                span = (start, min(each.at, end)) if self.timed else ()
                yield each.at, Transcript(each.text, False, *span)
        elif utterance.interim and words:
            yield end + utterance.stt_delay / 2, interim
        if utterance.final:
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
            nursery.start_soon(self._play, transcripts, language)
            async for item in audio:
                if isinstance(item, InputEnabled):
                    self._deaf.append((self._call.now(), not item.enabled))
                elif isinstance(item, SpeechEnded) and self._says:
                    await pause(self._delay)
                    await transcripts.send(
                        Transcript(next(self._texts), True, item.start, item.end)
                    )

    async def _play(self, transcripts: SendChannel[Transcript], language: str | None) -> None:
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
                await transcripts.send(evolve(transcript, language=transcript.language or language))


def _latest(utterances: Sequence[Utterance], time: float) -> Utterance | None:
    return next((each for each in reversed(utterances) if each.start <= time + _ROUNDING), None)


class ScriptedTurnModel(TurnModel):
    """Answers with the latest utterance's `complete`. It fails on turns that end from `fail_at`."""

    def __init__(
        self, *, utterances: Utterances = (), delay: float = 0.0, fail_at: float | None = None
    ) -> None:
        self._utterances, self._delay, self._fail_at = _in_order(utterances), delay, fail_at

    async def predict(self, question: TurnQuestion) -> TurnAnswer:
        utterance = _latest(self._utterances, question.end)
        own = utterance.turn_model_delay if utterance else None
        await trio.sleep(self._delay if own is None else own)
        if self._fail_at is not None and question.end >= self._fail_at:
            raise ProviderError("a scripted fault", retryable=False)
        return TurnAnswer(utterance.complete, utterance.patience) if utterance else TurnAnswer(1.0)


class ScriptedOverlap(OverlapDetector):
    """Calls an utterance whose `overlap` is "interruption" one, after its `overlap_delay`."""

    def __init__(
        self, *, utterances: Utterances = (), fail_at: float | None = None, delay: float = 0.0
    ) -> None:
        self._utterances, self._fail_at, self._delay = _in_order(utterances), fail_at, delay

    async def judge(self, question: OverlapQuestion) -> OverlapAnswer:
        await trio.sleep(self._delay)
        if self._fail_at is not None and question.now >= self._fail_at:
            raise ProviderError("a scripted fault", retryable=False)
        sounds = [
            each
            for each in self._utterances
            if each.end >= question.start and each.start <= question.now
        ]
        interrupts = any(
            each.overlap == "interruption"
            and each.start + each.overlap_delay <= question.now + _ROUNDING
            for each in sounds
        )
        if not interrupts and any(each.overlap == "undecided" for each in sounds):
            return OverlapAnswer(None)
        return OverlapAnswer(interrupts, float(interrupts), (float(interrupts),))
