"""The language that the user speaks, as far as the STT has told."""

from attrs import define

from ...messages.transcripts import Transcript
from ...text.backchannels import language_code
from ...text.words import bare

_NO_ONE_LANGUAGE = frozenset({"auto", "mul", "multi", "und", "unknown"})
_TELLING_LETTERS = 6
""""Okay" or "taxi" could be any language."""


@define
class Language:
    configured: str | None
    _detected: str | None = None

    @property
    def current(self) -> str | None:
        return self._detected or (self.configured if _is_specific(self.configured) else None)

    def hear(self, transcript: Transcript) -> None:
        telling = len(bare(transcript.text)) >= (_TELLING_LETTERS if self.current else 1)
        if telling and _is_specific(transcript.language):
            self._detected = transcript.language


def _is_specific(language: str | None) -> bool:
    return bool(language) and language_code(language) not in _NO_ONE_LANGUAGE
