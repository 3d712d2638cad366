"""Moonshine: an English recogniser whose work is in proportion to the length of the sound."""

import math
import re
from pathlib import Path

import numpy as np

from .guards import believable, speakable, without_loop
from .mel import SAMPLE_RATE
from .onnx import Floats, Network, Stop
from .recogniser import Recogniser, Transcription
from .tokens import Tokenizer

_BEGIN, _END = 1, 2
_TRAILING_SILENCE = 0.3
"""Without it, a word that noise runs on from is written over and over."""
_TOKENS_PER_SECOND = 10
_NO_SPEECH = 0.5
_SURE_OF_NO_SPEECH = 0.9
_ONE_WORD = 1.5
_LIKELY_IN_ALL = -2.3
_LIKELY_EACH = -0.4
_PLAUSIBLE_EACH = -1.6


class Moonshine(Recogniser):
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        self.languages = ["en"]
        self._tokenizer = Tokenizer(folder)
        self._encoder = Network(folder / "encoder.onnx", threads)
        self._decoder = Network(folder / "decoder.onnx", threads)

    def _transcribe_piece(self, samples: Floats, language: str | None, stop: Stop) -> Transcription:
        duration = len(samples) / SAMPLE_RATE
        padded = np.pad(samples, (0, round(_TRAILING_SILENCE * SAMPLE_RATE)))
        outputs = self._encoder.run({"samples": padded[None, None]}, stop)
        audio = dict(zip(self._encoder.output_names, outputs, strict=True))
        tokens, logprobs, no_speech = self._decode(audio, duration, stop)
        text = _tidied(self._tokenizer.decode(tokens))
        if not (text and _outweighs_silence(text, logprobs, no_speech)):
            return Transcription("", "en")
        logprob = float(np.mean(logprobs))
        if not (believable(text, logprob, 0.0) and speakable(text, duration)):
            return Transcription("", "en")
        return Transcription(text, "en", math.exp(logprob) * (1 - no_speech))

    def _decode(
        self, audio: dict[str, Floats], duration: float, stop: Stop
    ) -> tuple[list[int], list[float], float]:
        """The likeliest tokens, their scores, and the probability that nothing was said.

        Moonshine sometimes ends at once on clear speech, so it is made to try for words anyway.
        """
        past = {name.replace("audio", "past"): value[:, :, :0] for name, value in audio.items()}
        tokens, logprobs, no_speech = [_BEGIN], list[float](), 0.0
        for position in range(int(_TOKENS_PER_SECOND * (duration + 0.5))):
            new = {"tokens": np.array([tokens[-1:]], np.int64), "position": np.array([position])}
            (scores, *cache) = self._decoder.run(audio | past | new, stop)
            scores, past = scores[0, 0], dict(zip(past, cache, strict=True))
            if position == 0:
                no_speech, scores[_END] = math.exp(scores[_END]), -np.inf
                if no_speech > _SURE_OF_NO_SPEECH and duration < _ONE_WORD:
                    break
            token = int(scores.argmax())
            logprobs.append(float(scores[token]))
            if token == _END:
                break
            tokens.append(token)
            tokens, looped = without_loop(tokens)
            if looped:
                return tokens[1:], logprobs[: len(tokens) - 1], no_speech
        return tokens[1:], logprobs, no_speech


def _tidied(text: str) -> str:
    """Moonshine learnt "to-day" from old books, and sometimes doubles a mark."""
    text = re.sub(r"\b([Tt]o)-(day|night|morrow)\b", r"\1\2", text)
    return re.sub(r"([!?,]|\w\w\.),+", r"\1", text).strip()


def _outweighs_silence(text: str, logprobs: list[float], no_speech: float) -> bool:
    """Where the model would rather have said nothing, its words must be likely to stand."""
    if no_speech < _NO_SPEECH:
        return float(np.mean(logprobs)) > _PLAUSIBLE_EACH
    is_sentence = len(set(text.lower().split())) > 3 and np.mean(logprobs[1:]) > _LIKELY_EACH
    return bool(is_sentence) or sum(logprobs) > _LIKELY_IN_ALL
