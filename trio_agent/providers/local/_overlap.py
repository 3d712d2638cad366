"""Tells interruptions from backchannels and noise by the words that the STT heard."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType

from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.transcripts import OverlapAnswer, OverlapQuestion
from trio_agent.actors.ports import OverlapDetector
from trio_agent.actors.text.backchannels import Phrases, language_code, shipped
from trio_agent.actors.text.words import has_words, split_words

from ._base import language_tag

_EVEN_CONFIDENCE = 0.07
"""An interim this sure is as likely real as not. Whisper gives a clear lone word 0.2 to 0.5."""
_WORDS_SINCE_A_QUESTION = 6
"""The agent says about this many while the user draws breath, answers and is transcribed."""


class LocalOverlap(OverlapDetector):
    """Any word interrupts, unless it is a backchannel. It needs no model, and any timed STT.

    `backchannels` adds words and phrases by language code, or under "any" for all languages.
    With `builtin` false, they are the whole vocabulary.
    """

    uses_words = True
    # Nine in ten backchannels are shorter, and a longer one only pauses the agent.
    recommended_options = MappingProxyType({"interruption.max_backchannel_duration": 0.8})

    def __init__(
        self, *, backchannels: Mapping[str, Sequence[str]] | None = None, builtin: bool = True
    ) -> None:
        if not isinstance(builtin, bool):
            raise ConfigError(f"builtin must be true or false, not {builtin!r}")
        self.backchannels = _checked({} if backchannels is None else backchannels)
        self.builtin = builtin

    async def judge(self, question: OverlapQuestion) -> OverlapAnswer:
        probability = self._probability(question)
        if probability is None:
            return OverlapAnswer(None)
        if probability > 0 and probability >= question.threshold:
            return OverlapAnswer(True, probability)
        # Without a final, "no" would throw away whatever words are still to come.
        return OverlapAnswer(False if question.is_final else None, probability)

    def is_backchannel(self, word: str, language: str | None) -> bool:
        return self._vocabulary(language).has_word(word)

    def _probability(self, question: OverlapQuestion) -> float | None:
        if (text := question.transcript) is None:
            return None
        if not has_words(text) or self._lets_the_agent_go_on(text, question):
            return 0.0
        if not question.is_final and question.now - question.start < question.min_duration:
            return None
        if question.is_final or question.confidence is None:
            return 1.0
        confidence = max(question.confidence, 0.0)
        return confidence / (confidence + _EVEN_CONFIDENCE)

    def _lets_the_agent_go_on(self, text: str, question: OverlapQuestion) -> bool:
        vocabulary = self._vocabulary(question.language)
        if not vocabulary.cover(text):
            return not question.is_final and vocabulary.may_cover(text)
        if not _has_just_asked(question.agent_said):
            return True
        return _phrases(tuple(shipped(question.language, "reacting"))).cover(text)

    def _vocabulary(self, language: str | None) -> Phrases:
        own = [self.backchannels.get(code, ()) for code in ("any", language_code(language))]
        return _phrases((*own[0], *own[1], *(shipped(language) if self.builtin else ())))


@lru_cache(maxsize=64)
def _phrases(entries: tuple[str, ...]) -> Phrases:
    return Phrases(entries)


def _has_just_asked(agent_said: str) -> bool:
    *questions, since = re.split(r"[?？؟](?![a-zA-Z0-9])", agent_said)
    return bool(questions) and len(split_words(since)) <= _WORDS_SINCE_A_QUESTION


def _checked(backchannels: object) -> dict[str, tuple[str, ...]]:
    example = 'such as {en = ["fair enough"]}'
    if not isinstance(backchannels, Mapping):
        raise ConfigError(f"backchannels must map language codes to lists, {example}")
    checked: dict[str, tuple[str, ...]] = {}
    for language, entries in backchannels.items():
        code = language_code(language_tag(language))
        if not re.fullmatch("[a-z]{2,3}", code):
            raise ConfigError(f"backchannels: {language!r} must be a code such as 'en', or 'any'")
        if not isinstance(entries, list | tuple):
            raise ConfigError(f"backchannels for {language!r} must be a list, {example}")
        for entry in entries:
            if not (isinstance(entry, str) and has_words(entry)):
                raise ConfigError(f"backchannels for {language!r} must be words, not {entry!r}")
        checked[code] = (*checked.get(code, ()), *entries)
    return checked
