import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
import trio

from trio_agent.actors.core.clock import SkippingClock
from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.errors import ConfigError
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.transports import Recording, find_recordings


def voice(seconds=1.0, rate=16000, level=0.3):
    """A tone in syllables."""
    t = np.arange(round(seconds * rate)) / rate
    return level * np.sin(2 * np.pi * 300 * t) * np.sin(2 * np.pi * 2 * t) ** 2


def noise(seconds, level):
    return np.random.default_rng(0).normal(0, level, round(seconds * 16000))


def save(folder, samples, rate=16000, kind="WAV", subtype=None):
    path = folder / f"call.{kind.lower()}"
    soundfile.write(path, samples, rate, subtype, format=kind)
    return path


def in_call(path, use):
    async def main():
        async with open_runtime() as runtime:
            call = CallContext(runtime, "test", [])
            async with Recording(path).open(call) as recording:
                call.begin()
                return await use(recording, call)

    return trio.run(main, clock=SkippingClock())


def hear(path):
    async def use(recording, call):
        frames, end = [], 0.0
        while isinstance(frame := await recording.receive(), AudioFrame):
            assert frame.start == pytest.approx(end)
            assert frame.end <= call.now() + 1e-6
            frames.append(frame.to_floats())
            end = frame.end
        return np.concatenate(frames)

    return in_call(path, use)


def assert_same_sound(heard, spoken):
    assert len(heard) == len(spoken)
    assert np.abs(heard - spoken).max() < 0.04


@pytest.mark.parametrize(
    ("kind", "subtype", "rate"),
    [
        ("WAV", "PCM_U8", 11025),
        ("WAV", "PCM_16", 22050),
        ("WAV", "PCM_32", 48000),
        ("WAV", "DOUBLE", 44100),
        ("WAV", "ULAW", 8000),
        ("WAVEX", "PCM_24", 96000),
        ("FLAC", None, 44100),
        ("OGG", "VORBIS", 16000),
        ("OGG", "OPUS", 48000),
        ("MP3", None, 16000),
    ],
)
def test_formats(tmp_path, kind, subtype, rate):
    spoken = voice(4.5, rate)
    assert_same_sound(hear(save(tmp_path, spoken, rate, kind, subtype)), spoken)


@pytest.mark.parametrize("sides", [(1, 0), (0, 1), (1, 1), (1, -1), (0, 0, 1, 0)])
def test_the_voice_may_be_on_any_side(tmp_path, sides):
    assert_same_sound(hear(save(tmp_path, np.outer(voice(), sides))), voice())


def test_both_sides_are_kept_when_they_take_turns(tmp_path):
    both = np.concatenate([np.outer(voice(), (1, 0)), np.outer(voice(level=0.1), (0, 1))])
    assert_same_sound(hear(save(tmp_path, both)), both.sum(axis=1))


QUIET_WORD = np.pad(voice(0.25, level=0.005), 80000)


@pytest.mark.parametrize(
    "spoken",
    [
        voice(3, level=0.005),
        voice(3, level=0.005) + 0.05,
        QUIET_WORD,
        QUIET_WORD + noise(10.25, 1e-4),
        voice(3, level=20000),
    ],
)
def test_an_odd_level_is_mended(tmp_path, spoken):
    assert 0.08 < np.abs(hear(save(tmp_path, spoken, subtype="FLOAT"))).max() < 0.3


def test_a_click_does_not_keep_a_voice_quiet(tmp_path):
    spoken = voice(3, level=0.005)
    spoken[0] = 0.9
    assert hear(save(tmp_path, spoken))[1:].max() > 0.08


@pytest.mark.parametrize(
    "spoken",
    [
        np.zeros(100),
        noise(5, 0.002),
        np.pad(noise(3, 0.002), 32000),
        np.pad(voice(0.25), 80000) + noise(10.25, 0.001),
        np.clip(voice(level=9), -1, 1),
    ],
)
def test_noise_and_ordinary_levels_are_left_alone(tmp_path, spoken):
    path = save(tmp_path, spoken)
    assert np.array_equal(hear(path), soundfile.read(path)[0])


def test_samples_that_are_not_numbers_are_silence(tmp_path):
    spoken = voice()
    spoken[:3] = np.nan, np.inf, -1e38
    assert_same_sound(hear(save(tmp_path, spoken, subtype="FLOAT")), voice())


@pytest.mark.parametrize("name", ["-a b'ü%s#[1].WAV", "no suffix", "wrong.mp3", "wrong.raw"])
def test_the_name_does_not_matter(tmp_path, name):
    assert_same_sound(hear(save(tmp_path, voice()).rename(tmp_path / name)), voice())


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_streamed_wav_plays(tmp_path, length):
    path = save(tmp_path, voice())
    data, field = path.read_bytes(), struct.pack("<I", length)
    path.write_bytes(data[:4] + field + data[8:40] + field + data[44:])
    assert_same_sound(hear(path), voice())


def test_a_streamed_flac_plays(tmp_path):
    path = save(tmp_path, voice(), kind="FLAC")
    data = path.read_bytes()
    path.write_bytes(data[:22] + bytes(4) + data[26:])
    assert_same_sound(hear(path), voice())


@pytest.mark.parametrize("kind", ["WAV", "RF64", "W64", "AIFF", "AU", "FLAC", "OGG", "MP3"])
def test_a_cut_off_file_is_refused_before_the_call(tmp_path, kind):
    path = save(tmp_path, noise(6, 0.1), kind=kind)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(ConfigError, match=f"{path.name} is cut off"):
        Recording(path)


def test_an_mp3_is_never_shortened_to_a_guessed_length(tmp_path):
    path = save(tmp_path, noise(8, 0.1), kind="MP3")
    path.write_bytes(path.read_bytes().replace(b"Xing", bytes(4)))
    with pytest.raises(ConfigError, match="does not state its length"):
        Recording(path)


def test_a_constant_rate_mp3_needs_no_length(tmp_path):
    path = tmp_path / "call.mp3"
    soundfile.write(path, voice(5, 44100), 44100, bitrate_mode="CONSTANT", compression_level=0.5)
    path.write_bytes(path.read_bytes().replace(b"Info", bytes(4)) + b"TAG" + bytes(125))
    assert len(hear(path)) / 44100 == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.mkdir(), "is not a regular file"),
        (lambda path: path.write_text("Dear Sir,\n" * 99), "is not audio"),
        (lambda path: path.write_bytes(b"RIFF\0\0"), "is not audio"),
        (lambda path: soundfile.write(path, [], 8000), "holds no audio"),
        (lambda path: soundfile.write(path, [0.0], 10), "has a rate of 10 Hz"),
    ],
)
def test_a_bad_file_is_named(tmp_path, make, problem):
    make(tmp_path / "bad.wav")
    with pytest.raises(ConfigError, match=f"bad.wav {problem}"):
        Recording(tmp_path / "bad.wav")


def test_the_size_limit_is_stated(tmp_path):
    with open(tmp_path / "big.wav", "wb") as sparse:
        sparse.truncate(2 * 10**9 + 1)
    with pytest.raises(ConfigError, match="limit of 2 GB"):
        Recording(tmp_path / "big.wav")


def test_silence_follows_the_end(tmp_path):
    async def use(recording, call):
        while isinstance(await recording.receive(), AudioFrame):
            pass
        return [await recording.receive() for _ in range(120)]

    frames = in_call(save(tmp_path, voice(0.51)), use)
    assert frames[0].start == 0.51
    assert frames[-1].end > 2.5
    assert not any(frame.samples.any() for frame in frames)


def test_retract_returns_what_has_not_played(tmp_path):
    async def use(recording, call):
        for start in (0.0, 0.5, 2.0):
            recording.play(AudioFrame(np.zeros(12000, np.int16), 24000, start))
        await trio.sleep_until(call.deadline(0.7))
        return recording.retract(seamless=True), recording.retract(seamless=False)

    assert in_call(save(tmp_path, voice()), use) == pytest.approx((0.8, 0.0))


def test_memory_does_not_grow_with_length(tmp_path):
    async def use(recording, call):
        while isinstance(await recording.receive(), AudioFrame):
            await call.runtime.ticker.sleep_until(trio.current_time() + 1)

    def peak(seconds):
        path = save(tmp_path, voice(seconds))
        tracemalloc.start()
        try:
            in_call(path, use)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(100) < 1.5 * peak(10)


def test_find_recordings(tmp_path):
    with pytest.raises(ConfigError, match="holds no recordings"):
        find_recordings(tmp_path)
    with pytest.raises(ConfigError, match="absent cannot be read"):
        find_recordings(tmp_path / "absent")
    for name in ("b.MP3", "a.wav", "._a.wav", "notes.txt"):
        (tmp_path / name).touch()
    (tmp_path / "folder.wav").mkdir()
    assert find_recordings(tmp_path) == [tmp_path / "a.wav", tmp_path / "b.MP3"]
    assert find_recordings(tmp_path / "notes.txt") == [tmp_path / "notes.txt"]
