"""Audio as a stream of bytes, and a vendor's times in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator

import numpy as np

from ...actors.messages.audio import AudioFrame
from ...actors.messages.transcripts import Word
from ...actors.text.words import split_words

_MOST_SPANS = 2048
_SEAMLESS = 0.001


def to_pcm(frame: AudioFrame) -> bytes:
    return frame.samples.astype("<i2", copy=False).tobytes()


class PCMDecoder:
    """Reads 16-bit audio whose pieces may end in the middle of a sample."""

    def __init__(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        self._odd_byte = b""
        self.duration = 0.0
        """Of all the audio so far."""

    def push(self, data: bytes) -> AudioFrame | None:
        data = self._odd_byte + data
        count = len(data) // 2
        self._odd_byte = data[2 * count :]
        if not count:
            return None
        frame = AudioFrame(np.frombuffer(data, "<i2", count), self._sample_rate, self.duration)
        self.duration = frame.end
        return frame


class WordJoiner:
    """Makes words of timed letters, where a word may go on in the next message."""

    def __init__(self) -> None:
        self._letters: list[Word] = []

    def add(self, letters: str, start: float, end: float) -> None:
        self._letters += [Word(letter, start, end) for letter in letters]

    def take(self, *, last: bool) -> Iterator[Word]:
        text, end = "".join(letter.text for letter in self._letters), 0
        for word in split_words(text):
            start = text.index(word, end)
            if start + len(word) == len(text) and not last:
                break
            end = start + len(word)
            yield Word(word, self._letters[start].start, self._letters[end - 1].end)
        del self._letters[:end]


class StreamClock:
    """Turns seconds of audio sent on one connection into times on the session's clock.

    They differ by when the connection began, by gaps in the audio, and by silence that was added.
    """

    def __init__(self) -> None:
        self.sent = 0.0
        """Seconds of audio so far, added silence included."""
        self._offsets: list[float] = []
        self._spans: list[tuple[float, float]] = []
        """The session's start and end of the unbroken audio that begins at each offset."""
        self._padded = False

    def add(self, frame: AudioFrame) -> None:
        last = self._spans[-1] if self._spans and not self._padded else None
        if last is not None and abs(frame.start - last[1]) < _SEAMLESS:
            self._spans[-1] = (last[0], frame.end)
        else:
            self._offsets.append(self.sent)
            self._spans.append((frame.start, frame.end))
            del self._offsets[:-_MOST_SPANS], self._spans[:-_MOST_SPANS]
        self.sent += frame.duration
        self._padded = False

    def add_silence(self, duration: float) -> None:
        """Silence that the session never heard. It takes no time on the session's clock."""
        self.sent += duration
        self._padded = True

    def start(self, stream_time: float) -> float:
        """When something began. Exactly at a gap, that is after the gap."""
        return self._convert(stream_time, bisect_right(self._offsets, stream_time + _SEAMLESS))

    def end(self, stream_time: float) -> float:
        """When something ended. Exactly at a gap, that is before the gap."""
        return self._convert(stream_time, bisect_left(self._offsets, stream_time - _SEAMLESS))

    def _convert(self, stream_time: float, following: int) -> float:
        if not self._spans:
            return 0.0
        index = max(0, following - 1)
        start, end = self._spans[index]
        return min(end, start + max(0.0, stream_time - self._offsets[index]))
