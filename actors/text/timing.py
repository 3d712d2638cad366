"""When each written word is spoken."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from attrs import define, field, frozen

from ..messages.transcripts import Word
from .words import WordSplitter, bare, split_words, word_ends

_SECONDS_PER_BEAT = 0.065


@frozen
class Rewrite:
    """A span of written text, and what the voice says in its place."""

    start: int
    end: int
    spoken: str


def rewritten(text: str, rewrites: Sequence[Rewrite], start: int = 0) -> str:
    """`text` from `start` on, as the voice gets it."""
    result = ""
    for each in rewrites:
        result += text[start : each.start] + each.spoken
        start = each.end
    return result + text[start:]


def _beats(word: str) -> int:
    """A rough length in speech: digits and ideographs take longer than letters."""
    return 1 + sum(3 if c.isdigit() or ord(c) > 0x2E80 else 1 for c in word)


def _spread(words: Sequence[str], start: float, end: float) -> list[Word]:
    step = (end - start) / max(1, sum(map(_beats, words)))
    timed = []
    for word in words:
        timed.append(Word(word, start, start := start + step * _beats(word)))
    return timed


def spread_words(text: str, start: float, end: float) -> list[Word]:
    """Estimate word times from the words' lengths."""
    return _spread(split_words(text), start, end)


def time_words(written: Sequence[str], spoken: Sequence[Word], length: float | None) -> list[Word]:
    """Give each written word a time, from the words that the TTS reported.

    The two differ where text was changed for pronunciation, and where the TTS has not got that
    far. `length` is that of the whole audio, or None while more may come.
    """
    left, right = [bare(word) for word in written], [bare(word.text) for word in spoken]
    changes: Sequence[tuple[str, int, int, int, int]]
    if left[: len(right)] == right:
        changes = [("equal", 0, len(right), 0, len(right)), ("", len(right), len(left), 0, 0)]
    else:
        changes = SequenceMatcher(None, left, right, autojunk=False).get_opcodes()
    timed: list[Word] = []
    for kind, first, last, start, stop in changes:
        words, source = written[first:last], spoken[start:stop]
        since = source[0].start if source else timed[-1].end if timed else 0.0
        if kind == "equal":
            timed += [Word(text, w.start, w.end) for text, w in zip(words, source, strict=True)]
        elif last < len(written):
            timed += _spread(words, since, source[-1].end if source else since)
        elif length is None:
            guess = since + _SECONDS_PER_BEAT * sum(map(_beats, words))
            timed += _spread(words, since, max(guess, source[-1].end if source else 0.0))
        else:
            timed += _spread(words, since, source[-1].end if source else max(since, length))
    return timed


@define
class TimedText:
    """One segment's written text, timed by the words that the voice reports."""

    _split: WordSplitter
    text: str = ""
    _rewrites: list[Rewrite] = field(factory=list)
    _reported: list[Word] = field(factory=list)

    def add_text(self, text: str, rewrites: Sequence[Rewrite] = ()) -> None:
        shift, self.text = len(self.text), self.text + text
        self._rewrites += [Rewrite(r.start + shift, r.end + shift, r.spoken) for r in rewrites]

    def add_word(self, word: Word) -> None:
        self._reported.append(word)

    def words(self, length: float | None) -> list[Word]:
        """Each written word, with the space before it. `length` is as for `time_words`."""
        groups = list(self._groups())
        expected = [word for _, spoken in groups for word in spoken]
        times = iter(time_words(expected, self._reported, length))
        timed: list[Word] = []
        for written, spoken in groups:
            span = [next(times) for _ in spoken]
            reached = timed[-1].end if timed else 0.0
            start, end = (span[0].start, span[-1].end) if span else (reached, reached)
            timed += (
                [Word(written[0], start, end)]
                if len(written) == 1
                else _spread(written, start, end)
            )
        return timed

    def _groups(self) -> Iterator[tuple[list[str], list[str]]]:
        """Written words with the words said for them. Only a rewrite joins several."""
        written: list[str] = []
        start = position = first = last = 0
        for end in word_ends(self.text, self._split):
            written.append(self.text[position:end])
            position = end
            while last < len(self._rewrites) and self._rewrites[last].start < end:
                last += 1
            inside = self._rewrites[first:last]
            if inside and self.text[end : inside[-1].end].strip(" .)"):
                continue
            spoken = split_words(rewritten(self.text[:end], inside, start)) if inside else written
            yield written, spoken
            written, start, first = [], end, last
        if written:
            yield written, written
