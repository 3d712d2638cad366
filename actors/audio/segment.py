"""One segment of a speech: its audio, its text, and which words a position in it has covered."""

import bisect
from collections import deque
from collections.abc import Sequence
from itertools import accumulate
from operator import itemgetter

import numpy as np
from attrs import Factory, define, field

from ..messages.audio import Samples
from ..messages.transcripts import Word
from ..text.timing import Rewrite, TimedText
from ..text.words import WordSplitter

_WORD_SLACK = 0.001


@define
class SampleBuffer:
    """Audio by sample index, without copies until it is read."""

    length: int = 0
    first: int = 0
    _chunks: deque[Samples] = field(factory=deque)

    def append(self, samples: Samples) -> None:
        self._chunks.append(samples)
        self.length += len(samples)

    def read(self, start: int, stop: int) -> Samples:
        pieces, offset = [], self.first
        for chunk in self._chunks:
            if offset >= stop:
                break
            if offset + len(chunk) > start:
                pieces.append(chunk[max(start - offset, 0) : stop - offset])
            offset += len(chunk)
        return pieces[0] if len(pieces) == 1 else np.concatenate([np.zeros(0, np.int16), *pieces])

    def forget_before(self, index: int) -> None:
        while self._chunks and self.first + len(self._chunks[0]) <= index:
            self.first += len(self._chunks.popleft())


@define
class Segment:
    rate: int
    _split_words: WordSplitter
    audio: SampleBuffer = field(factory=SampleBuffer)
    sent: int = 0
    started: bool = False
    ended: bool = False
    failed: bool = False
    silent: bool = False
    _text: TimedText = Factory(lambda self: TimedText(self._split_words), takes_self=True)
    _timed: list[tuple[Word, int]] | None = None
    _shown: int = 0

    @property
    def text(self) -> str:
        return self._text.text

    def add_text(self, text: str, rewrites: Sequence[Rewrite] = ()) -> None:
        self._text.add_text(text, rewrites)
        self._timed = None

    def add_word(self, word: Word) -> None:
        self._text.add_word(word)
        self._timed = None

    def end(self, *, failed: bool) -> None:
        self.ended, self.failed, self._timed = True, failed, None

    def take(self, count: int, keep: int) -> Samples:
        """The next samples. Of those sent so far, the last `keep` can be read again."""
        samples = self.audio.read(self.sent, self.sent + count)
        self.sent += len(samples)
        self.audio.forget_before(self.sent - keep)
        return samples

    def _words(self) -> list[tuple[Word, int]]:
        """Each written word with its time, and the index in the text at which it ends."""
        if self._timed is None:
            length = self.audio.length / self.rate if self.ended and not self.failed else None
            words = self._text.words(length)
            self._timed = list(zip(words, accumulate(len(w.text) for w in words), strict=True))
        return self._timed

    def heard(self, position: float) -> str:
        """The text up to the last word that had played to its end."""
        if self.silent:
            return self.text[: self._shown]
        ends = [end for word, end in self._words() if word.end <= position + _WORD_SLACK]
        return self.text[: ends[-1]] if ends and position > 0 else ""

    def show(self, position: float | None) -> str:
        """The text that has begun to play since last asked; with no position, all the rest."""
        shown = self._shown
        if position is None:
            self._shown = len(self.text)
        else:
            while (following := self._next_word()) and following[0].start < position:
                self._shown = following[1]
        return self.text[shown : self._shown]

    def _next_word(self) -> tuple[Word, int] | None:
        words = self._words()
        index = bisect.bisect(words, self._shown, key=itemgetter(1))
        return words[index] if index < len(words) else None

    def next_word_at(self) -> float | None:
        return following[0].start if (following := self._next_word()) else None
