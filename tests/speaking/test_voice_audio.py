"""Recordings, background audio, pronunciations and probes, in whole calls."""

import numpy as np
import pytest
import soundfile
import trio
from voice_kit import RATE, TYPED, Stream, Voice, captions, level, now, reply

from trio_agent import Agent, AudioFrame, ConfigError
from trio_agent.testing import Action, Utterance, open_simulation, simulate

QUIET = {"until": 30, "options": {"error_message": False}}


def samples(result, start, end):
    return result.audio.samples[round(start * RATE) : round(end * RATE)]


async def test_a_pronunciation_reaches_only_the_voice_and_a_cut_counts_its_words(autojump_clock):
    agent = Agent(pronunciations={"IO": "eye oh you see", "Ng": "Ing"})
    script = {"action": [*TYPED["action"], Action(at=3.6, do="interrupt")]}
    voice, result = await reply("Ask IO Ng today.", agent=agent, script=script)
    assert voice.pieces == ["Ask eye oh you see Ing today."]
    assert result.history[-1].text == "Ask IO"


@pytest.mark.parametrize("kind", ["file", "frame", "stream"])
async def test_a_recording_plays_in_place_of_the_voice(kind, tmp_path, autojump_clock):
    async def stream():
        for _ in range(12):
            yield level(4000, 1, 8000)

    soundfile.write(tmp_path / "a.wav", np.full((12 * 8000, 2), 4000, np.int16), 8000)
    audio = {"file": tmp_path / "a.wav", "frame": level(4000, 12, 8000), "stream": stream()}[kind]
    voice = Voice()
    async with open_simulation(QUIET, providers={"tts": voice}) as sim:
        await sim.session.say("It costs $5.", audio=audio)
    result = sim.result
    assert result.find("playback_finished")[0].playback_position == pytest.approx(12, abs=0.001)
    assert np.median(samples(result, 0, 12)) == pytest.approx(4000, abs=5) and not voice.pieces
    assert captions(result) == result.history[-1].text == "It costs $5."


async def test_a_cut_recording_keeps_its_first_words_and_needs_no_tts(autojump_clock):
    async with open_simulation(QUIET, providers={"tts": None}) as sim:
        handle = sim.session.say("one two six ten", audio=level(4000, 4))
        await sim.sleep_until(2.5)
        handle.interrupt()
    assert sim.result.history[-1].text == "one two"


async def test_an_endless_recording_is_read_only_a_little_ahead(autojump_clock):
    given = []

    async def music():
        while True:
            given.append(None)
            yield level(4000, 0.02)

    async with open_simulation(QUIET) as sim:
        handle = sim.session.say("", audio=music())
        await sim.sleep_until(20)
        handle.interrupt()
    assert len(given) * 0.02 < 60 and handle.outcome == "cut" and not sim.result.find("error")


async def test_a_bad_recording_is_named(tmp_path, autojump_clock):
    (tmp_path / "notes.wav").write_text("not audio")
    async with open_simulation(QUIET) as sim:
        for audio, cause in [(tmp_path / "gone.wav", "no audio file"), (b"RIFF", "not bytes")]:
            with pytest.raises(ConfigError, match=cause):
                sim.session.say("Hi.", audio=audio)
        handle = await sim.session.say("Hi.", audio=tmp_path / "notes.wav")
    assert handle.outcome == "failed" and not sim.result.lines
    assert "notes.wav cannot be read" in sim.result.find("error")[0].message


def timeline(result):
    return [(event.type, event.t) for event in result.events if event.type != "agent_transcript"]


async def call_with(background, *, retracts):
    script = {
        **TYPED,
        "user": [Utterance(start=3, end=4, text="Wait a moment.")],
        "call": {"retracts": retracts, "lead": 0.12},
        "until": 12,
    }
    agent = Agent(background_audio=background)
    return (await reply("one two three four five six seven", agent=agent, script=script))[1]


async def test_background_audio_is_unbroken_and_changes_nothing_else(autojump_clock):
    loop = AudioFrame(np.arange(1, 998, dtype=np.int16), RATE)
    plain, mixed = await call_with(None, retracts=True), await call_with(loop, retracts=True)
    # A caption may come with the nearest refill of audio.
    assert timeline(mixed) == timeline(plain) and captions(mixed) == captions(plain)
    assert mixed.lines == plain.lines and plain.find("playback_paused")
    voice = np.pad(plain.audio.samples, (0, 12 * RATE))[: 11 * RATE]
    assert np.array_equal(samples(mixed, 0, 11) - voice, np.resize(loop.samples, 11 * RATE))


async def test_background_audio_does_not_slow_a_barge_in_that_cannot_retract(autojump_clock):
    result = await call_with(level(100, 1), retracts=False)
    paused = result.find("playback_paused")[0].t
    assert samples(result, 1.12, 3).min() == 8100 and samples(result, 0, 11).min() == 100
    assert samples(result, paused + 0.126, 4).max() == 100


async def test_background_audio_puts_no_gap_in_a_voice_that_is_just_in_time(autojump_clock):
    class Paced(Voice):
        async def speak(self, sentence, chunks, language):
            await chunks.send(level(8000, 0.02))
            for _ in range(50):
                await chunks.send(level(8000, 0.02))
                await trio.sleep(0.02)

    _, result = await reply("Hi.", voice=Paced(), agent=Agent(background_audio=level(100, 1)))
    assert samples(result, 1, 2).min() == 8100


class Hangs(Voice):
    recovers_at = 100

    async def speak(self, sentence, chunks, language):
        if now() < self.recovers_at:
            self.pieces.append(sentence)
            await trio.sleep_forever()
        await super().speak(sentence, chunks, language)


class Loud(Agent):
    async def tts_node(self, text):
        async def shouted():
            async for sentence in text:
                yield sentence.replace("OK", "never to be seen")

        async for frame in super().tts_node(shouted()):
            yield frame


@pytest.mark.parametrize("agent", [Agent, Loud])
async def test_a_hung_voice_is_probed_and_gets_no_speech_until_it_answers(agent, autojump_clock):
    first, second = Hangs(), Voice()
    turns = [Action(at=1 + 15 * n, do="text", text="Hi.") for n in range(16)]
    providers = {"llm": Stream("Hello."), "tts": [first, second]}
    result = await simulate({"action": turns}, agent(), providers=providers)
    waits = [e.t - turn.at for e, turn in zip(result.find("playback_started"), turns, strict=True)]
    assert waits == [10] + [0] * 15 and len(result.find("error")) == 1
    assert first.pieces[:3] == ["Hello.", "Say OK.", "Say OK."] and first.pieces[-1] == "Hello."
    sent = "".join(first.pieces + second.pieces)
    assert result.find("metrics_collected")[-1].metrics.tts_characters == len(sent)
