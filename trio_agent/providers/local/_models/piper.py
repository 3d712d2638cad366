"""A Piper voice that can be stopped, and that says when each word is spoken."""

import itertools
import json
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from .alignment import WordSpan, time_words
from .onnx import Floats, Network, Stop

_PEAK = 0.8
_MOST_GAIN = 4.0


@attrs.frozen(eq=False)
class Synthesis:
    samples: Floats
    words: tuple[WordSpan, ...]
    """Empty where the sounds could not be matched to the written words."""


@attrs.frozen
class _StoppableSession:
    """What Piper needs of a session. It has no way of its own to pass run options."""

    network: Network
    stop: Stop

    def run(self, _names: None, inputs: dict[str, Any]) -> list[Floats]:
        return self.network.run(inputs, self.stop)


class Voice:
    def __init__(self, folder: Path, *, threads: int | None = None) -> None:
        # Piper imports onnxruntime, which `.onnx` must do first to turn off its telemetry.
        import piper

        self._piper = piper
        settings = json.loads((folder / "model.onnx.json").read_text("utf-8"))
        self._config = piper.PiperConfig.from_dict(settings)
        self._network = Network(_with_alignments(folder / "model.onnx"), threads)
        self.sample_rate: int = self._config.sample_rate

    def synthesize(
        self, text: str, *, speed: float = 1.0, variation: float = 1.0, stop: Stop | None = None
    ) -> Synthesis:
        session: Any = _StoppableSession(self._network, stop or Stop())
        voice = self._piper.PiperVoice(session, self._config)
        settings = self._piper.SynthesisConfig(
            length_scale=self._config.length_scale / speed,
            noise_scale=self._config.noise_scale * variation,
            noise_w_scale=self._config.noise_w_scale * variation,
            normalize_audio=False,
        )
        chunks = list(voice.synthesize(_plain(text), settings, include_alignments=True))
        samples = np.concatenate([np.zeros(0, np.float32), *(c.audio_float_array for c in chunks)])
        samples *= _PEAK / max(float(np.abs(samples).max(initial=0)), _PEAK / _MOST_GAIN)
        if not all(chunk.phoneme_alignments for chunk in chunks):
            return Synthesis(samples, ())
        sounds = [
            (sound.phoneme, sound.num_samples / self.sample_rate)
            for chunk in chunks
            for sound in chunk.phoneme_alignments or ()
        ]
        written = [
            (word, "".join(itertools.chain(*voice.phonemize(_plain(word)))))
            for word in text.split()
        ]
        return Synthesis(samples, time_words(written, sounds))


def _plain(text: str) -> str:
    """Piper reads [[this]] as phonemes, and eSpeak stops at a NUL."""
    return text.replace("[", " ").replace("]", " ").replace("\0", " ")


def _with_alignments(path: Path) -> bytes:
    import onnx
    from piper.patch_voice_with_alignment import add_alignment_output

    model = onnx.load(path)
    try:
        add_alignment_output(model)
    except ValueError:
        return path.read_bytes()  # It has them already, or cannot have them.
    return bytes(model.SerializeToString())
