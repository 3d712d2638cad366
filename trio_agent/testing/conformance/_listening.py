"""The checks for a VAD and an STT."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from attrs import astuple, evolve, frozen

from ...actors.audio.resample import Resampler
from ...actors.messages.audio import (
    LISTENING_RATE,
    AudioFrame,
    Flush,
    InputEnabled,
    Samples,
    SpeechContinued,
    SpeechEnded,
    SpeechPaused,
    SpeechStarted,
    VADEvent,
)
from ...actors.messages.transcripts import Transcript
from ...actors.ports import STT, VAD
from ...actors.text.words import bare
from ._harness import CALL_AGE, TimeLimits, Trial, check_provider, hum, require

_LEAD, _TAIL, _GAP = 0.4, 1.6, 10.0
_SLACK = 0.5
_MAY_FOLLOW = {
    SpeechEnded: (SpeechStarted,),
    SpeechStarted: (SpeechPaused, SpeechEnded),
    SpeechContinued: (SpeechPaused, SpeechEnded),
    SpeechPaused: (SpeechContinued, SpeechEnded),
}


@frozen
class _TestAudio:
    """Speech and a silence; a spell of deafness; then the same speech, cut off by a flush."""

    items: tuple[Any, ...]
    sounds: tuple[tuple[float, float], ...]
    start: float
    end: float

    def holds(self, time: float) -> bool:
        return self.start - 0.01 <= time <= self.end + 0.01

    def is_spoken(self, time: float) -> bool:
        return any(start - _SLACK <= time <= end + _SLACK for start, end in self.sounds)


def _frames(samples: Samples, start: float, duration: float) -> Iterator[AudioFrame]:
    size = max(1, round(duration * LISTENING_RATE))
    for offset in range(0, len(samples), size):
        piece = samples[offset : offset + size].copy()
        # Frames are shared between actors, so writing to one must fail.
        piece.flags.writeable = False
        yield AudioFrame(piece, LISTENING_RATE, start + offset / LISTENING_RATE)


def _test_audio(speech: AudioFrame | None, chunk: float, *, with_vad: bool) -> _TestAudio:
    resampler = Resampler(LISTENING_RATE)
    voice = np.concatenate([resampler.push(speech or hum(1.0)), resampler.flush()])
    length = len(voice) / LISTENING_RATE
    lead, tail = (np.zeros(round(each * LISTENING_RATE), np.int16) for each in (_LEAD, _TAIL))
    start = CALL_AGE - 2 * (length + _LEAD) - _TAIL - _GAP
    first, second = start + _LEAD, CALL_AGE - length

    def events(*made: VADEvent) -> Sequence[VADEvent]:
        return made if with_vad else ()

    quiet = list(_frames(tail, first + length, chunk))
    items = (
        *_frames(lead, start, chunk),
        *events(SpeechStarted(first)),
        *_frames(voice, first, chunk),
        *events(SpeechPaused(first + length)),
        *quiet[: len(quiet) // 3],
        *events(SpeechEnded(first, first + length)),
        *quiet[len(quiet) // 3 :],
        InputEnabled(False),
        InputEnabled(True),
        *_frames(lead, second - _LEAD, chunk),
        *events(SpeechStarted(second)),
        *_frames(voice, second, chunk),
        Flush(),
        *events(SpeechEnded(second, CALL_AGE)),
    )
    return _TestAudio(items, ((first, first + length), (second, CALL_AGE)), start, CALL_AGE)


async def check_vad(
    vad: VAD, *, speech: AudioFrame | None = None, timeout: float = 30.0, promptly: float = 1.0
) -> None:
    """Its events come in order, at times on the session's clock, and a flush ends open speech.

    Give `speech`, a few words with no silence around them, and the VAD must also find it.
    """

    async def use(opened: VAD, trial: Trial) -> None:
        audio = _test_audio(speech, opened.chunk_duration, with_vad=False)
        await opened.detect(trial.inbox(audio.items), trial.outbox())
        require(not trial.to_be_cut, "detect returned before its audio had ended")
        _check_events(trial.output, audio)
        starts = [event.start for event in trial.output if isinstance(event, SpeechStarted)]
        for start, end in audio.sounds if speech else ():
            found = any(start - _SLACK <= each <= end for each in starts)
            require(found, f"it missed the speech from {start:.2f} to {end:.2f} s")

    await check_provider(vad, VAD, use, TimeLimits(timeout, promptly))


def _check_events(events: Sequence[Any], audio: _TestAudio) -> None:
    last: Any = SpeechEnded
    for event in events:
        require(isinstance(event, _MAY_FOLLOW[last]), f"{event!r} cannot follow {last.__name__}")
        for time in astuple(event):
            require(audio.is_spoken(time), f"{event!r} is not at a sound; use frame.start")
        last = type(event)
    require(last is SpeechEnded, "speech was left open after a Flush")


async def check_stt(
    stt: STT,
    *,
    speech: AudioFrame | None = None,
    says: str | None = None,
    language: str | None = None,
    timeout: float = 30.0,
    promptly: float = 1.0,
) -> None:
    """Its times are the session's, its claims are true, and every interim gets its final.

    The audio comes in one burst, as it does after a fault. Give `speech`, a few words with no
    silence around them, and what it `says`: the finals must then hold those words, once for each
    of the two times that it is played.
    """

    async def use(opened: STT, trial: Trial) -> None:
        audio = _test_audio(speech, opened.chunk_duration, with_vad=True)
        await opened.transcribe(trial.inbox(audio.items), trial.outbox(), language)
        require(not trial.to_be_cut, "transcribe returned before its audio had ended")
        for heard in trial.output:
            require(isinstance(heard, Transcript), f"{heard!r} is not a Transcript")
            _check_transcript(heard, opened, audio)
        _check_finals(trial.output, opened, says)

    await check_provider(stt, STT, use, TimeLimits(timeout, promptly))


def _check_transcript(heard: Transcript, stt: STT, audio: _TestAudio) -> None:
    word_times = [time for word in heard.words for time in (word.start, word.end)]
    for time in (heard.start, heard.end, *word_times):
        require(time is None or audio.holds(time), f"{heard!r} is not on the session's clock")
    if heard.start is not None and heard.end is not None:
        require(heard.start <= heard.end, f"{heard!r} ends before it starts")
    require(stt.detects_turns or not heard.end_of_turn, "end_of_turn needs detects_turns")
    require(not (heard.eager and heard.is_final), "only an interim can be eager")
    require(0 <= (heard.confidence or 0) <= 1, "confidence must be from 0 to 1")
    if stt.timed and heard.is_final and heard.text:
        require(None not in (heard.start, heard.end), f"it is timed, but {heard!r} has no times")
        spoken = all(map(audio.is_spoken, word_times))
        require(spoken, f"it is timed, but {heard!r} has words in a silence")


def _check_finals(output: Sequence[Transcript], stt: STT, says: str | None) -> None:
    if output:
        last = evolve(output[-1], words=())
        require(last.is_final and not last.more, f"no final followed {last!r}")
    finals = [heard for heard in output if heard.is_final and heard.text]
    ends = [heard.end for heard in finals if heard.end is not None]
    require(all(a <= b for a, b in pairwise(ends)), "finals came out of order")
    if says is not None:
        text = " ".join(heard.text for heard in finals)
        require(bare(text) == bare(says) * 2, f"{says!r} was said twice, but it heard {text!r}")
        if stt.detects_turns:
            require(any(heard.end_of_turn for heard in output), "it never set end_of_turn")
