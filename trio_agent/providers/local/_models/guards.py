"""Tells a recogniser's transcripts from its inventions.

Given noise, it loops, spells out the sound, or writes what subtitles say over music. A real word
said alone also scores poorly, so no single threshold separates the two.
"""

import re

_MOST_WORDS_A_SECOND = 7
_SUBTITLE_FILLER = re.compile(
    r"you|the end|music|applause|(please )?subscribe.*|see you( in the)? next (time|video)"
    r"|thanks? (you )?(so much |very much )?for watching.*|.*\bsubtitles? by\b.*"
)
_SPELLED_SOUND = re.compile(
    r"a?(h+[aeiou]+ ?){2,}h*|([b-df-hj-np-tv-z])( \2)+|([a-z])\4{2,}|([aeou]h?)( \5){2,}"
    r"|((sigh|cough|laugh|sniff|sneeze|gasp|grunt|groan)(s|ing|ter)? ?)+"
)
_HESITATION = re.compile(r"h+m+|e+r+m*|[aeu]+g?h+|u+m+|a+h+e+m+")
_ANNOTATION = re.compile(r"\[.*\]|\(.*\)|\*.*\*")


def without_loop(tokens: list[int]) -> tuple[list[int], bool]:
    """If the tokens end by repeating more than people do, keeps one round of the repeat."""
    for size in range(1, len(tokens) // 2 + 1):
        rounds = 2 if size >= 12 else 4 if size >= 4 else 10
        if tokens[-size * rounds :] == tokens[-size:] * rounds:
            return tokens[: -size * (rounds - 1)], True
    return tokens, False


def speakable(text: str, duration: float) -> bool:
    """Whether anybody could say this much in so many seconds."""
    return len(re.findall(r"[^\s-]+", text)) <= 2 + _MOST_WORDS_A_SECOND * duration


def believable(text: str, logprob: float, no_speech: float, *, runaway: bool = False) -> bool:
    """``runaway`` says that decoding had to be stopped, in a loop or past any speaking rate."""
    words = re.findall(r"[\w']+", text.lower())
    if not any(character.isalnum() for character in text) or _ANNOTATION.fullmatch(text):
        return False
    return logprob > _least_logprob(words, no_speech, runaway)


def _least_logprob(words: list[str], no_speech: float, runaway: bool) -> float:
    phrase = " ".join(words)
    if _SUBTITLE_FILLER.fullmatch(phrase) and no_speech > 0.2:
        return -0.3
    if _SPELLED_SOUND.fullmatch(phrase):
        return -0.5
    if runaway or no_speech > 0.6 or _HESITATION.fullmatch(phrase):
        return -1.1
    # Context makes each word of a real sentence likelier than a word on its own.
    return -2.5 + 0.35 * (min(len(words), 3) - 1)
