"""A Piper voice that streams, that can be stopped, and that says when each word is spoken."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import onnx

from .alignment import WordSpan, time_words
from .onnx import Floats, Network, Stop
from .vocoder import take_vocoder

_PEAK = 0.7
_MOST_GAIN = 4.0
_FOR_THE_LEVEL = "Hello, how are you? All is fine: 1, 2, 3, 4."


@attrs.frozen(eq=False)
class Synthesis:
    samples: Floats
    words: tuple[WordSpan, ...]
    """Empty where the sounds could not be matched to the written words."""


@attrs.frozen(eq=False)
class Utterance:
    pieces: Iterator[Floats]
    """Each is made when it is asked for."""
    words: tuple[WordSpan, ...]


@attrs.frozen
class _StoppableSession:
    """What Piper needs of a session. It has no way of its own to pass run options."""

    network: Network
    stop: Stop
    sentences: list[Floats] = attrs.Factory(list)
    """The model's output as it was before Piper clipped it."""

    def run(self, _names: None, inputs: dict[str, Any]) -> list[Floats]:
        outputs = self.network.run(inputs, self.stop)
        self.sentences.append(outputs[0])
        return outputs


class Voice:
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        # Piper imports onnxruntime, which `.onnx` must do first to turn off its telemetry.
        import piper
        from piper.patch_voice_with_alignment import add_alignment_output

        self._piper = piper
        settings = json.loads((folder / "model.onnx.json").read_text("utf-8"))
        self._config = piper.PiperConfig.from_dict(settings)
        self.sample_rate: int = self._config.sample_rate
        model = onnx.load(folder / "model.onnx")
        with suppress(ValueError):  # It has them already, or cannot have them.
            add_alignment_output(model)
        self._vocoder = take_vocoder(model, threads)
        self._network = Network(model.SerializeToString(), threads)
        # A sentence's own peak is not known when it starts to play, so the voice has one gain.
        self._gain = 1.0
        peak = np.abs(self.synthesize(_FOR_THE_LEVEL, variation=0).samples).max(initial=0)
        self._gain = _PEAK / max(float(peak), _PEAK / _MOST_GAIN)

    def synthesize(self, text: str, *, speed: float = 1.0, variation: float = 1.0) -> Synthesis:
        utterance = self.begin(text, speed, variation, Stop())
        samples = np.concatenate([np.zeros(0, np.float32), *utterance.pieces])
        return Synthesis(samples, utterance.words)

    def begin(self, text: str, speed: float, variation: float, stop: Stop) -> Utterance:
        session: Any = _StoppableSession(self._network, stop)
        voice = self._piper.PiperVoice(session, self._config)
        settings = self._piper.SynthesisConfig(
            length_scale=self._config.length_scale / speed,
            noise_scale=self._config.noise_scale * variation,
            noise_w_scale=self._config.noise_w_scale * variation,
            normalize_audio=False,
        )
        chunks = list(voice.synthesize(_plain(text), settings, include_alignments=True))
        pieces = self._pieces(session.sentences, stop)
        if not all(chunk.phoneme_alignments for chunk in chunks):
            return Utterance(pieces, ())
        sounds = [
            (sound.phoneme, sound.num_samples / self.sample_rate)
            for chunk in chunks
            for sound in chunk.phoneme_alignments or ()
        ]
        written = [
            (word, "".join(itertools.chain(*voice.phonemize(_plain(word)))))
            for word in text.split()
        ]
        return Utterance(pieces, time_words(written, sounds))

    def _pieces(self, sentences: list[Floats], stop: Stop) -> Iterator[Floats]:
        for output in sentences:
            for piece in self._vocoder.pieces(output, stop) if self._vocoder else [output.ravel()]:
                yield np.clip(piece * self._gain, -1, 1)


def _plain(text: str) -> str:
    """Piper reads [[this]] as phonemes, and eSpeak stops at a NUL."""
    return text.replace("[", " ").replace("]", " ").replace("\0", " ")
