"""Whisper on a window only a little longer than the utterance."""

import json
import math
from pathlib import Path

import attrs
import numpy as np

from .guards import believable, speakable, without_loop
from .mel import SAMPLE_RATE, LogMel
from .onnx import Floats, Network, Stop
from .recogniser import Recogniser, Transcription, log_probability, log_sum
from .tokens import Tokenizer

_TICK = 0.02
_SHORTEST_WINDOW = 6.0
_TRAILING_SILENCE = 2.0
_NEAR_THE_END = 0.6
_TOKENS_PER_SECOND = 14
_MOST_STEPS = 220


@attrs.define
class _Draft:
    tokens: list[int] = attrs.Factory(list)
    logprobs: list[float] = attrs.Factory(list)
    end: float | None = None
    """None if Whisper never came to an end."""


class _Decoder:
    """The decoder's progress through one window of audio."""

    def __init__(self, network: Network, audio: dict[str, Floats], stop: Stop) -> None:
        self._network, self._stop, self._length = network, stop, 0
        empty = {name.replace("audio", "past"): value[:, :, :0] for name, value in audio.items()}
        self._inputs = audio | empty

    def feed(self, *tokens: int) -> Floats:
        positions = np.arange(self._length, self._length + len(tokens), dtype=np.int64)
        new = {"tokens": np.array([tokens], np.int64), "positions": positions[None]}
        logits, *cache = self._network.run(self._inputs | new, self._stop)
        for name, value in zip(self._network.output_names[1:], cache, strict=True):
            self._inputs[name.replace("present", "past")] = value
        self._length += len(tokens)
        return np.asarray(logits[0, 0], np.float32)


class Whisper(Recogniser):
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        settings = json.loads((folder / "generation_config.json").read_text("utf-8"))
        self._tokenizer = Tokenizer(folder)
        self._encoder = Network(folder / "encoder.onnx", threads)
        self._decoder = Network(folder / "decoder.onnx", threads)
        self._mel = LogMel(self._encoder.session.get_inputs()[0].shape[1])
        self._languages = {n.strip("<|>"): i for n, i in settings.get("lang_to_id", {}).items()}
        self.languages = sorted(self._languages) or ["en"]
        self._task = settings.get("task_to_id", {}).get("transcribe")
        self._begin, self._end = settings["decoder_start_token_id"], settings["eos_token_id"]
        self._time_zero = settings["no_timestamps_token_id"] + 1
        self._no_speech = self._time_zero - 2
        self._never = np.array(
            [*settings.get("suppress_tokens", []), *range(self._end + 1, self._time_zero)]
        )

    def _transcribe_piece(self, samples: Floats, language: str | None, stop: Stop) -> Transcription:
        duration = len(samples) / SAMPLE_RATE
        decoder = _Decoder(self._decoder, self._encode(samples, stop), stop)
        scores = decoder.feed(self._begin)
        no_speech = math.exp(log_probability(scores, self._no_speech))
        language = language or max(self.languages, key=lambda n: scores[self._languages.get(n, 0)])
        if self._languages:
            scores = decoder.feed(self._languages[language], self._task)
        first = self._time_zero + int(scores[self._time_zero :][: int(1 / _TICK) + 1].argmax())
        draft = self._decode(decoder, first, duration)
        tokens, _ = without_loop(draft.tokens)
        text = self._tokenizer.decode(tokens).strip()
        logprob = float(np.mean(draft.logprobs[: len(tokens)])) if tokens else 0.0
        runaway = draft.end is None
        if not (
            believable(text, logprob, no_speech, runaway=runaway) and speakable(text, duration)
        ):
            text = ""
        return Transcription(text, language, math.exp(logprob) * (1 - no_speech))

    def _encode(self, samples: Floats, stop: Stop) -> dict[str, Floats]:
        seconds = max(_SHORTEST_WINDOW, len(samples) / SAMPLE_RATE + _TRAILING_SILENCE)
        padding = math.ceil(seconds) * SAMPLE_RATE - len(samples)
        outputs = self._encoder.run({"mel": self._mel(np.pad(samples, (0, padding)))}, stop)
        return dict(zip(self._encoder.output_names, outputs, strict=True))

    def _decode(self, decoder: _Decoder, first: int, duration: float) -> _Draft:
        """Reads segments until one ends near the end of the audio.

        On a short window Whisper does not stop by itself: it says everything again.
        """
        draft = _Draft()
        token = opened = first
        for _ in range(min(_MOST_STEPS, int(_TOKENS_PER_SECOND * (duration + 1)))):
            scores = decoder.feed(token)
            token = self._choose(scores, opened, opening=token == opened)
            if token == self._end:
                return attrs.evolve(draft, end=duration)
            if token < self._time_zero:
                draft.tokens.append(token)
                draft.logprobs.append(log_probability(scores, token))
                if without_loop(draft.tokens)[1]:
                    break
            elif following := self._next_segment(decoder, token, duration):
                token = opened = following
            else:
                return attrs.evolve(draft, end=self._seconds(token))
        return draft

    def _next_segment(self, decoder: _Decoder, closed: int, duration: float) -> int | None:
        if self._seconds(closed) >= duration - _NEAR_THE_END:
            return None
        scores = decoder.feed(closed)
        opened = closed + int(scores[closed:].argmax())
        finished = scores[self._end] > log_sum(scores[closed:])
        return None if finished or self._seconds(opened) >= duration - _NEAR_THE_END / 2 else opened

    def _choose(self, scores: Floats, opened: int, opening: bool) -> int:
        scores[self._never] = -np.inf
        scores[self._time_zero : opened + 1] = -np.inf
        if opening:
            scores[self._time_zero :] = -np.inf
        elif log_sum(scores[self._time_zero :]) > scores[: self._time_zero].max():
            # Many nearby times share the vote for "the segment ends here".
            return int(self._time_zero + scores[self._time_zero :].argmax())
        return int(scores.argmax())

    def _seconds(self, token: int) -> float:
        return float((token - self._time_zero) * _TICK)
