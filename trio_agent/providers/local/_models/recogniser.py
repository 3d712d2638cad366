"""What the speech recognisers have in common."""

from abc import ABC, abstractmethod

import attrs
import numpy as np

from ..._pieces import piece_length
from .onnx import Floats, Stop

_LONGEST_PIECE = 20.0
_PEAK = 0.5
_INAUDIBLE = 3e-4


@attrs.frozen
class Transcription:
    text: str
    """Empty for noise."""
    language: str | None = None
    confidence: float = 0.0


class Recogniser(ABC):
    languages: list[str]

    def transcribe(
        self, samples: Floats, language: str | None = "en", stop: Stop | None = None
    ) -> Transcription:
        """Takes 16 kHz samples of any length and level. A ``language`` of None is detected."""
        if language is not None and language not in self.languages:
            raise ValueError(f"this model does not know the language {language!r}")
        heard: list[Transcription] = []
        while len(samples):
            piece, samples = np.split(samples, [piece_length(samples, _LONGEST_PIECE)])
            piece = piece - piece.mean()
            if (peak := float(np.abs(piece).max())) > _INAUDIBLE:
                result = self._transcribe_piece(piece * (_PEAK / peak), language, stop or Stop())
                if result.text:
                    heard.append(result)
                    language = result.language
        if not heard:
            return Transcription("", language)
        weights = [len(each.text) for each in heard]
        confidence = float(np.average([each.confidence for each in heard], weights=weights))
        return Transcription(" ".join(each.text for each in heard), language, confidence)

    @abstractmethod
    def _transcribe_piece(
        self, samples: Floats, language: str | None, stop: Stop
    ) -> Transcription: ...


def log_sum(scores: Floats) -> float:
    top = float(scores.max())
    return top + float(np.log(np.exp(scores - top).sum())) if np.isfinite(top) else top


def log_probability(scores: Floats, token: int) -> float:
    return float(scores[token]) - log_sum(scores)
