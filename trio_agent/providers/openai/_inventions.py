"""Tells a hosted Whisper's transcripts from what it makes up for a noise."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from trio_agent.actors.text.words import bare

_SURELY_SILENT = 0.6
_UNSURE_OF_WORDS = -1.0
_MOST_LETTERS_A_SECOND = 30
_SPARE_LETTERS = 12
"""About twice the speed of quick speech, and room for what a VAD misses at a sound's edges."""
_LEAST_ECHO = 16
"""In letters. A shorter part of the prompt is the very word that it was meant to help with."""
# It learnt from subtitles, and writes their credits. These are matched without spaces.
_CREDITS = re.compile(
    r"thank(s|you)(somuch|verymuch|all)?forwatching|(please|likeand)subscribe(tomychannel)?$"
    r"|subtitles?by|amaraorg|seeyouinthenextvideo|untertitel(ung)?(des|der|von|im)"
    r"|soustitr(age|es)(par|réalisés|société)|graciasporverelv[ií]deo|продолжениеследует"
    r"|ご視聴ありがとう|시청해주셔서|字幕由|[请請]不吝"
)
_ANNOTATION = re.compile(r"\[.*\]|\(.*\)|\*.*\*|♪.*")


def is_invented(result: Mapping[str, Any], duration: float, hints: Sequence[str]) -> bool:
    """`hints` are the prompt and the keywords that it was sent, which it may simply repeat."""
    text, segments = result["text"].strip(), result.get("segments")
    letters = bare(text)
    return bool(
        (segments and all(map(_scores_as_silence, segments)))
        or len(letters) > _SPARE_LETTERS + _MOST_LETTERS_A_SECOND * duration
        or _ANNOTATION.fullmatch(text)
        or _CREDITS.search(letters)
        or any(_repeats(letters, bare(hint)) for hint in hints)
    )


def _repeats(letters: str, hint: str) -> bool:
    shorter, longer = sorted((letters, hint), key=len)
    return (
        len(shorter) >= max(_LEAST_ECHO, 0.6 * len(hint))
        and shorter in longer
        and (len(letters) <= 1.2 * len(hint) or letters.count(hint) > 1)
    )


def _scores_as_silence(segment: Mapping[str, Any]) -> bool:
    """This is its makers' own test."""
    silent, sure = segment.get("no_speech_prob") or 0, segment.get("avg_logprob") or 0
    return bool(silent > _SURELY_SILENT and sure < _UNSURE_OF_WORDS)
