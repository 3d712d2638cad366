"""Parakeet TDT: a large recogniser for 25 European languages, which it tells apart by itself."""

import json
import math
from pathlib import Path

import numpy as np

from .guards import believable
from .mel import mel_power, slaney_filters
from .onnx import Floats, Network, Stop
from .recogniser import Recogniser, Transcription, log_probability
from .tokens import Tokenizer

_LANGUAGES = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
_FFT, _WINDOW = 512, 400
_PRE_EMPHASIS = 0.97
_SUBSAMPLING = 8
_SHORTEST = 3200
"""In samples. Each band is scaled by its spread over time, which takes a few frames."""


class Parakeet(Recogniser):
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        self.languages = _LANGUAGES.split()
        self._config = json.loads((folder / "config.json").read_text("utf-8"))
        self._tokenizer = Tokenizer(folder)
        self._encoder = Network(folder / "encoder.onnx", threads)
        self._decoder = Network(folder / "decoder.onnx", threads)
        self._filters = slaney_filters(self._config["encoder_config"]["num_mel_bins"], _FFT)
        self._taper = np.pad(np.hanning(_WINDOW), (_FFT - _WINDOW) // 2).astype(np.float32)

    def _transcribe_piece(self, samples: Floats, language: str | None, stop: Stop) -> Transcription:
        tokens, logprobs = self._decode(self._encode(samples, stop), stop)
        text = self._tokenizer.decode(tokens).strip()
        logprob = float(np.mean(logprobs or [0.0]))
        # Unlike the others it has no first token for "no speech": it just writes nothing.
        return Transcription(
            text if believable(text, logprob, 0.0) else "", language, math.exp(logprob)
        )

    def _encode(self, samples: Floats, stop: Stop) -> Floats:
        samples = np.pad(samples, (0, max(0, _SHORTEST - len(samples))))
        samples = np.append(samples[:1], samples[1:] - _PRE_EMPHASIS * samples[:-1])
        mel = np.log(mel_power(np.pad(samples, _FFT // 2), self._taper, self._filters).T + 2**-24)
        mel = (mel - mel.mean(axis=0)) / (mel.std(axis=0, ddof=1) + 1e-5)
        config, count = self._config["encoder_config"], math.ceil(len(mel) / _SUBSAMPLING)
        speeds = 10000.0 ** (-np.arange(0, config["hidden_size"], 2) / config["hidden_size"])
        angles = np.outer(np.arange(count - 1, -count, -1), speeds)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(1, len(angles), -1)
        distances = count - 1 - np.subtract.outer(np.arange(count), np.arange(count))
        inputs = {
            "mel": mel[None, None].astype(np.float32),
            "waves": waves.astype(np.float32),
            "distances": np.tile(distances, (1, config["num_attention_heads"], 1, 1)),
        }
        return self._encoder.run(inputs, stop)[0]

    def _decode(self, frames: Floats, stop: Stop) -> tuple[list[int], list[float]]:
        """Each step gives a token or a blank, and how many frames to skip."""
        blank, durations = self._config["blank_token_id"], self._config["durations"]
        names = [name.replace("present", "past") for name in self._decoder.output_names[1:]]
        state = {name: np.zeros_like(frames[:, :1]) for name in names}
        tokens, logprobs, at = [blank], [], 0
        for _ in range(frames.shape[1] * self._config["max_symbols_per_step"]):
            if at >= frames.shape[1]:
                break
            inputs = {"token": np.array([tokens[-1:]], np.int64), "frame": frames[:, at : at + 1]}
            logits, *after = self._decoder.run(state | inputs, stop)
            scores, skips = np.split(logits[0, 0], [blank + 1])
            token, skip = int(scores.argmax()), durations[int(skips.argmax())]
            if token != blank:
                tokens.append(token)
                logprobs.append(log_probability(scores, token))
                state = dict(zip(names, after, strict=True))
            at += max(skip, token == blank)
        return tokens[1:], logprobs
