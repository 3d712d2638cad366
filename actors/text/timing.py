"""When each written word is spoken."""

from collections.abc import Sequence
from difflib import SequenceMatcher

from ..messages.transcripts import Word
from .words import bare, split_words

_SECONDS_PER_BEAT = 0.065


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
