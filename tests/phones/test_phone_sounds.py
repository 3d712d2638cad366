import numpy as np
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from phones_kit import music

from trio_agent import AudioFrame, SpeechEnded, SpeechStarted
from trio_agent.phones._sounds import Beep, BeepBegan, Music, SoundDetector
from trio_agent.testing.carrier._tones import ToneSTT, encode

RATE = 16000
QUIET = np.zeros(RATE)


def found(*parts, noise=0.0):
    samples = np.concatenate(parts)
    samples = samples + noise * np.random.default_rng(0).normal(size=len(samples))
    detector = SoundDetector()
    frames = (
        AudioFrame.from_floats(samples[at : at + 640], RATE, at / RATE)
        for at in range(0, len(samples), 640)
    )
    sounds = [sound for frame in frames for sound in detector.push(frame)]
    return [sound for sound in sounds if not isinstance(sound, BeepBegan)]


def tone(pitch, seconds, level=0.2):
    return level * np.sin(2 * np.pi * np.cumsum(np.broadcast_to(pitch, int(seconds * RATE))) / RATE)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(350, 3300), st.floats(0.16, 2), st.floats(0.02, 0.8), st.floats(0, 0.2))
def test_a_beep_of_any_pitch_length_and_level_is_found_once(pitch, seconds, level, noise):
    [beep] = found(QUIET, tone(pitch, seconds, level), QUIET, noise=noise * level)
    assert beep.pitch == pytest.approx(pitch, abs=10)
    assert (beep.start, beep.end) == pytest.approx((1, 1 + seconds), abs=0.06)


@pytest.mark.parametrize(
    "sound",
    [
        tone(770, 0.4) + tone(1336, 0.4),
        tone(440, 1.2) + tone(480, 1.2),
        tone(400, 0.4) + tone(450, 0.4),
        tone(np.linspace(500, 560, RATE // 2), 0.5),
        tone(1000, 6),
        QUIET,
    ],
    ids=["a key", "American ringing", "British ringing", "a gliding vowel", "a hum", "noise"],
)
def test_other_sounds_are_neither_beep_nor_music(sound):
    assert found(QUIET, sound, QUIET, noise=0.005) == []


@pytest.mark.parametrize("seed", range(3))
def test_music_is_found_and_so_is_its_end(seed):
    sounds = found(QUIET, music(8, RATE, seed).to_floats(), QUIET, noise=0.003)
    assert not any(isinstance(each, Beep) for each in sounds)
    assert [each.playing for each in sounds] == [True, False]
    assert sounds[1] == Music(False, pytest.approx(9, abs=0.3))


@pytest.mark.parametrize(("note", "rest"), [(0.25, 0), (0.25, 0.1), (1, 0)])
def test_a_tune_of_plain_notes_is_music(note, rest):
    notes = [np.pad(tone(pitch, note), (0, int(rest * RATE))) for pitch in [392, 523, 440, 587] * 2]
    assert [each.playing for each in found(*notes) if isinstance(each, Music)] == [True]


def test_a_radio_behind_a_voice_is_not_a_hold():
    voice = np.random.default_rng(1).normal(0, 0.2, RATE)
    assert found(voice, 0.1 * music(6, RATE).to_floats()) == []


async def test_tones_that_came_ahead_of_the_vad_stay_with_their_own_utterance():
    first, second = encode("abc"), encode("xyz")
    samples = np.concatenate([first.samples, np.zeros(8000, np.int16), second.samples])
    audio, to_hear = trio.open_memory_channel(100)
    found, transcripts = trio.open_memory_channel(10)
    with audio:
        for at in range(0, len(samples), 320):
            audio.send_nowait(AudioFrame(samples[at : at + 320], 8000, at / 8000))
        for start in (0, first.duration + 1):
            audio.send_nowait(SpeechStarted(start))
            audio.send_nowait(SpeechEnded(start, start + first.duration))
    with found:
        await ToneSTT().transcribe(to_hear, found, None)
    assert [each.text async for each in transcripts] == ["abc", "xyz"]
