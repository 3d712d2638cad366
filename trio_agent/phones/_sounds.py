"""Finds beeps and hold music in the caller's audio. Pure: frames go in, and findings come out."""

import math
from collections import Counter, deque
from statistics import median
from typing import TypeAlias

import numpy as np
from attrs import define, frozen
from numpy.typing import NDArray

from ..actors.messages.audio import LISTENING_RATE, AudioFrame

_WINDOW, _HOP, _SIZE = 800, 400, 1024
_STEP = _HOP / LISTENING_RATE
_TAPER = np.hanning(_WINDOW)
_HERTZ = LISTENING_RATE / _SIZE
_LOW, _HIGH = round(200 / _HERTZ), round(3800 / _HERTZ)
_FULL_SCALE = float((_TAPER**2).sum()) * _SIZE / 2
_MOMENTS = (np.arange(-3, 4) * _HERTZ) ** np.arange(3)[:, None]
_NEIGHBOURS = np.full(9, 1 / 9)
_AUDIBLE = -50.0
"""In decibels below full scale, as all levels here are."""

_PURE = 0.8
"""The share of a beep's power that lies at one pitch. The rest may be the line's noise."""
_WIDEST = 15.0
"""In hertz. One tone spreads over 11.5 in this window, and a ringing tone's pair over more."""
_SHORTEST_BEEP, LONGEST_BEEP = 0.099, 2.5
_LOWEST_BEEP = 340.0
"""In hertz. Below this lies the pitch of voices."""
_BEEP_DRIFT = 2.0
"""In hertz. A vowel can be nearly as pure as a beep, but no voice holds its pitch so well."""

_LAG = 4
_ALIKE, _VERY_ALIKE = 0.7, 0.93
_MUSIC_SPAN, _RECENT_SPAN = round(1.5 / _STEP), round(0.5 / _STEP)
_BACKGROUND = 15.0
"""Music this far below the loudest sound so far is a radio in the room, and not a hold."""


@frozen
class Beep:
    start: float
    end: float
    pitch: float


@frozen
class BeepBegan:
    """A `Beep` follows once it has ended, unless it turns out to be something else."""

    start: float


@frozen
class Music:
    """Hold music has been playing since `at`, or stopped then."""

    playing: bool
    at: float


Sound: TypeAlias = BeepBegan | Beep | Music


@frozen
class _Slice:
    time: float
    level: float
    pitch: float
    """Of the strongest partial."""
    purity: float
    held: bool
    """It has the partials of a tenth of a second before: notes do, and speech glides."""


@define
class _Tone:
    first: _Slice
    last: _Slice


class SoundDetector:
    def __init__(self) -> None:
        self._samples: NDArray[np.float32] = np.zeros(0, np.float32)
        self._partials = deque[NDArray[np.float64]](maxlen=_LAG)
        self._slices = deque[_Slice](maxlen=_MUSIC_SPAN)
        self._tone: _Tone | None = None
        self._loudest = _AUDIBLE
        self._music_level: float | None = None

    def push(self, frame: AudioFrame) -> list[Sound]:
        """Take audio at the listening rate."""
        self._samples = np.concatenate([self._samples, frame.to_floats()])
        found: list[Sound | None] = []
        while len(self._samples) >= _WINDOW:
            middle = frame.end - (len(self._samples) - _WINDOW / 2) / LISTENING_RATE
            piece = self._measure(self._samples[:_WINDOW], middle)
            self._samples = self._samples[_HOP:]
            self._slices.append(piece)
            found += [self._follow_tone(piece), self._follow_music(piece)]
        return [each for each in found if each is not None]

    @property
    def only_music(self) -> bool:
        """Whether the last half second held music, and nothing over it."""
        recent = list(self._slices)[-_RECENT_SPAN:]
        return self._music_level is not None and _held_share(recent) >= 0.5

    def _measure(self, samples: NDArray[np.float32], time: float) -> _Slice:
        power = np.abs(np.fft.rfft(samples * _TAPER, _SIZE)[_LOW:_HIGH]) ** 2 + 1e-12
        total, peak = float(power.sum()), int(power[3:-3].argmax()) + 3
        level = 10 * math.log10(total / _FULL_SCALE)
        if level <= _AUDIBLE:
            self._partials.clear()
            return _Slice(time, level, 0.0, 0.0, False)
        below, top, above = map(math.log, power[peak - 1 : peak + 2].tolist())
        bend = 2 * top - below - above
        pitch = (_LOW + peak + ((above - below) / (2 * bend) if bend > 0 else 0.0)) * _HERTZ
        # What stands out from its neighbours: so neither noise nor a vowel's shape counts.
        size = np.sqrt(power)
        partials = np.maximum(size - np.convolve(size, _NEIGHBOURS, "same"), 0) ** 0.7
        partials /= np.linalg.norm(partials) + 1e-12
        earlier = self._partials
        held = len(earlier) > 1 and partials @ earlier[-2] > _VERY_ALIKE
        held = held or (len(earlier) == _LAG and partials @ earlier[0] > _ALIKE)
        self._partials.append(partials)
        near = power[peak - 3 : peak + 4]
        share, mean, square = (_MOMENTS @ near).tolist()
        purity = share / total if square / share - (mean / share) ** 2 < _WIDEST**2 else 0.0
        return _Slice(time, level, float(pitch), purity, bool(held))

    def _follow_tone(self, piece: _Slice) -> BeepBegan | Beep | None:
        tone, pure = self._tone, piece.purity > _PURE and piece.pitch > _LOWEST_BEEP
        if tone is not None and pure and abs(piece.pitch - tone.first.pitch) < _BEEP_DRIFT:
            before, tone.last = tone.last.time - tone.first.time, piece
            began = before < _SHORTEST_BEEP <= piece.time - tone.first.time
            return BeepBegan(tone.first.time - _STEP) if began else None
        self._tone = _Tone(piece, piece) if pure else None
        if tone is None or self._music_level is not None:
            return None
        # A note that runs into another is a tune, and a beep is followed by quiet.
        runs_on = pure and piece.level > tone.last.level - 1 and piece.purity > 0.97
        if runs_on or not _SHORTEST_BEEP <= tone.last.time - tone.first.time <= LONGEST_BEEP:
            return None
        return Beep(tone.first.time - _STEP, tone.last.time + _STEP, tone.first.pitch)

    def _follow_music(self, piece: _Slice) -> Music | None:
        if piece.purity < _PURE:
            self._loudest = max(self._loudest, piece.level)
        slices = list(self._slices)
        if self._music_level is None:
            if len(slices) < _MUSIC_SPAN or not piece.held or not self._is_music(slices):
                return None
            self._music_level = max(each.level for each in slices)
            return Music(True, slices[0].time)
        recent = slices[-_RECENT_SPAN:]
        spoken_over = not piece.held and piece.level > self._music_level + 6
        if _held_share(recent) > 0.1 and not spoken_over:
            return None
        self._music_level = None
        self._slices.clear()
        return Music(False, piece.time if spoken_over else recent[0].time)

    def _is_music(self, slices: list[_Slice]) -> bool:
        top = max(each.level for each in slices)
        sounding = [each for each in slices if each.level > top - 25]
        if len(sounding) < 0.6 * len(slices) or _held_share(sounding) < 0.6:
            return False
        # A hum or a long beep has one note, whatever was said before it.
        notes = Counter(round(12 * math.log2(each.pitch)) for each in sounding if each.held)
        has_tune = sum(count >= _LAG for count in notes.values()) > 1
        return has_tune and median(each.level for each in sounding) > self._loudest - _BACKGROUND


def _held_share(slices: list[_Slice]) -> float:
    return sum(each.held for each in slices) / max(len(slices), 1)
