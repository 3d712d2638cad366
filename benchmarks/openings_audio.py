"""Synthetic openings of phone calls, at 8 kHz. It needs Piper, and espeak-ng on the path."""

import io
import json
import subprocess
import tomllib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.random import Generator

RATE = 8000
_TEXTS = tomllib.loads(Path(__file__).with_name("openings.toml").read_text("utf-8"))
_SHARES = {"hello": 0.15, "human": 0.35, "machine": 0.42, "menu": 0.05, "screening": 0.03}
_VOICES = {
    "tune": ["en_US-ljspeech-medium", "en_US-john-medium", "espeak:en-us+m3"],
    "test": [
        *["en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high"] * 2,
        *["espeak:en-us+f3", "espeak:en-gb+m2"],
    ],
}
_SEEDS = {"tune": 1, "test": 2}


def make(folder: Path, which: str, count: int) -> None:
    """Write each opening as a WAV file, with what it is in a JSON file beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (kind, text) in enumerate(_lines(which, count)):
        path = folder / f"{number:03}.json"
        if not path.exists():
            random = np.random.default_rng([_SEEDS[which], number])
            samples, facts = _opening(random, kind, text, str(random.choice(_VOICES[which])))
            soundfile.write(path.with_suffix(".wav"), samples, RATE, subtype="ULAW")
            path.write_text(json.dumps(facts))


def _lines(which: str, count: int) -> Iterator[tuple[str, str]]:
    for kind, share in _SHARES.items():
        lines = _TEXTS[which][kind]
        for number in range(round(share * count)):
            yield kind, lines[number % len(lines)]


def _opening(random: Generator, kind: str, text: str, voice: str) -> tuple[Any, dict[str, Any]]:
    text = text.format(
        name=random.choice(_TEXTS["names"]),
        firm=random.choice(_TEXTS["firms"]),
        digits=" ".join(map(str, random.integers(0, 10, 7))),
    )
    speed, pitch = random.uniform(0.85, 1.2), random.uniform(0.88, 1.15)
    parts = [_silence(random.uniform(0.1, 1.5))]
    for sentence in text.split("|"):
        parts += [_say(voice, sentence.strip(), speed, pitch), _silence(random.uniform(0.2, 0.7))]
    parts.pop()
    facts = {"kind": kind, "text": text, "voice": voice, "speech_end": _length(parts)}
    if kind == "machine" and random.random() < 0.7:
        time = np.arange(round(random.uniform(0.15, 1.0) * RATE)) / RATE
        beep = random.uniform(0.2, 0.8) * np.sin(2 * np.pi * random.uniform(400, 2400) * time)
        parts += [_silence(random.uniform(0.2, 1.8)), beep]
        facts["beep_end"] = _length(parts)
    speech = np.concatenate([*parts, _silence(4.0)])
    facts["snr"] = snr = float(random.choice([40, 30, 20, 12]))
    return _on_a_line(random, speech, snr), facts


def _say(voice: str, text: str, speed: float, pitch: float) -> Any:
    if voice.startswith("espeak:"):
        command = ["espeak-ng", "--stdout", "-v", voice[7:], "-s", str(round(160 * speed)), text]
        wav = subprocess.run(command, capture_output=True, check=True).stdout
        samples, rate = soundfile.read(io.BytesIO(wav))
    else:
        model = _piper(voice)
        samples, rate = model.synthesize(text, speed=speed / pitch).samples, model.sample_rate
    samples = soxr.resample(samples, rate * pitch, RATE)
    samples /= np.abs(samples).max()
    loud = np.flatnonzero(np.abs(samples) > 0.03)
    return samples[loud[0] : loud[-1]]


@cache
def _piper(name: str) -> Any:
    import tempfile

    from huggingface_hub import hf_hub_download

    from trio_agent.providers.local._models.piper import Voice

    region, speaker, quality = name.split("-")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".onnx", ".onnx.json"):
            remote = f"en/{region}/{speaker}/{quality}/{name}{suffix}"
            Path(folder, f"model{suffix}").symlink_to(
                hf_hub_download("rhasspy/piper-voices", remote)
            )
        return Voice(Path(folder), threads=1)


def _on_a_line(random: Generator, speech: Any, snr: float) -> Any:
    """Add noise of some colour and a mains hum, keep 300 to 3400 Hz, and set a level."""
    count = len(speech)
    hertz = np.fft.rfftfreq(count, 1 / RATE)
    colour = np.maximum(hertz, 100) ** -random.uniform(0, 1)
    noise = np.fft.irfft(np.fft.rfft(random.normal(size=count)) * colour, count)
    noise = noise / noise.std() + random.uniform(0, 0.5) * np.sin(np.arange(count) * 0.2827)
    mixed = speech + noise / noise.std() * speech[speech != 0].std() * 10 ** (-snr / 20)
    band = np.interp(hertz, [150, 300, 3400, 3800], [0, 1, 1, 0])
    mixed = np.fft.irfft(np.fft.rfft(mixed) * band, count)
    return mixed / np.abs(mixed).max() * random.uniform(0.15, 0.9)


def _silence(seconds: float) -> Any:
    return np.zeros(round(seconds * RATE))


def _length(parts: list[Any]) -> float:
    return sum(map(len, parts)) / RATE
