"""Finds written words among timed phonemes.

Counting gaps does not work: "in the" is spoken as one word and "$12" as two. So each word's
phonemes, as said alone, are matched against the phonemes of the whole text.
"""

import difflib
import itertools
from collections.abc import Sequence

import attrs

_STRESS_AND_LENGTH = "ˈˌː"
_LEAST_LIKENESS = 0.7


@attrs.frozen
class WordSpan:
    text: str
    start: float
    end: float


def time_words(
    written: Sequence[tuple[str, str]], sounds: Sequence[tuple[str, float]]
) -> tuple[WordSpan, ...]:
    """From (word, its phonemes) and (phoneme, seconds). Gives every word, or none."""
    ends = list(itertools.accumulate(seconds for _, seconds in sounds))
    spoken = [
        (letter, end - seconds, end)
        for (phoneme, seconds), end in zip(sounds, ends, strict=True)
        for letter in _letters(phoneme)
    ]
    expected = [(c, index) for index, (_, alone) in enumerate(written) for c in _letters(alone)]
    matcher = difflib.SequenceMatcher(
        None, [item[0] for item in expected], [item[0] for item in spoken], autojunk=False
    )
    if not spoken or matcher.ratio() < _LEAST_LIKENESS:
        return ()
    found: dict[int, tuple[float, float]] = {}
    for _, first, last, spoken_first, spoken_last in matcher.get_opcodes():
        if first == last:
            continue
        for position in range(spoken_first, spoken_last):
            share = (position - spoken_first) * (last - first) // (spoken_last - spoken_first)
            index, (_, start, end) = expected[first + share][1], spoken[position]
            found[index] = (found[index][0] if index in found else start, end)
    spans, reached = [], 0.0
    for index, (word, _) in enumerate(written):
        start, reached = found.get(index, (reached, reached))
        spans.append(WordSpan(word, float(start), float(reached)))
    return tuple(spans)


def _letters(phonemes: str) -> list[str]:
    return [letter for letter in phonemes if letter.isalpha() and letter not in _STRESS_AND_LENGTH]
