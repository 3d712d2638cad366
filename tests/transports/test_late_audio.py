"""Stalls, gaps and drifting clocks, on a transport that does nothing about them itself."""

import random
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import trio

from trio_agent import Agent, AudioFrame, Graph, PushTransport, SpeechStarted, open_session
from trio_agent.actors.audio.input_timeline import InputTimeline
from trio_agent.actors.audio.stt_replay import STTReplayBuffer
from trio_agent.providers.energy import EnergyVAD
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT, ScriptedTTS
from trio_agent.trace import read_trace, replay

RATE, STEP = 8000, 0.04
FRAME = round(RATE * STEP)


class Line:
    """Drives a timeline as the mic does. Frame n holds the value `levels[n]`."""

    def __init__(self, levels, arrival, until=None):
        self.heard, self.delays = [], []
        timeline = InputTimeline(self._hear, stall_timeout=5.5)
        due = np.inf
        for index, level in [*enumerate(levels), (None, None)]:
            time = (until or arrival(len(levels)) + 1) if index is None else arrival(index)
            while due <= time:
                self.now = due
                due = timeline.poll(due + 1e-9)
            self.now, self.sending = time, index
            if index is not None:
                timeline.push(AudioFrame(np.full(FRAME, level, np.int16), RATE), time)
                due = min(due, time + STEP)

    def _hear(self, frame, start):
        assert start + frame.duration <= self.now + 0.251
        self.heard.append(AudioFrame(frame.samples, RATE, start))
        self.delays.append((int(frame.samples[0]), self.now))

    def sound(self, above=0):
        return [frame for frame in self.heard if frame.samples[0] > above]


def on_time(index):
    return (index + 1) * STEP


@pytest.mark.parametrize("seed", range(30))
def test_stalled_audio_keeps_its_samples_and_its_true_times(seed):
    rng = random.Random(seed)
    stalls = [(at + rng.random(), rng.uniform(0.1, 5)) for at in (1, 15)]
    speed = rng.choice([2, 5, 1000])

    def arrival(index):
        time = on_time(index)
        for start, length in stalls:
            if time > start:
                time = max(time, start + length + (on_time(index) - start) / speed)
        return time

    line = Line(range(5000, 5750), arrival)
    assert [frame.samples[0] for frame in line.heard] == list(range(5000, 5750))
    assert [frame.start for frame in line.heard] == pytest.approx(np.arange(750) * STEP, abs=0.11)
    assert line.delays[-1][1] == pytest.approx(30)


@pytest.mark.parametrize("pause", [0.3, 1.0, 3.0])
def test_a_burst_that_stalls_itself_is_still_whole(pause):
    def arrival(index):
        time = on_time(index)
        return time if time <= 1 else 3 if time <= 2 else max(time, 3 + pause)

    line = Line([5000] * 200, arrival)
    assert len(line.sound()) == len(line.heard) == 200
    assert line.heard[-1].end == pytest.approx(8)


def test_audio_that_never_comes_becomes_silence_and_the_rest_keeps_its_place():
    line = Line([5000] * 50, lambda index: on_time(index) + (2 if index >= 25 else 0))
    assert [line.sound()[at].start for at in (24, 25)] == pytest.approx([0.96, 3.0])
    assert all(b.start == pytest.approx(a.end, abs=1e-3) for a, b in pairwise(line.heard))


def test_a_sender_that_leaves_gaps_is_waited_for_only_once():
    line = Line([5000] * 75, lambda index: on_time(index) + index // 25 * 8, until=30)
    silences = [now for (a, _), (b, now) in pairwise(line.delays) if a and not b]
    assert silences == pytest.approx([1 + 5.5, 10 + 0.19, 19 + 0.19], abs=0.001)


@pytest.mark.parametrize("noise", [0, 1000])
@pytest.mark.parametrize("cause", ["fast", "slow", "long stall", "early start"])
def test_the_line_returns_to_real_time_and_loses_no_speech(cause, noise):
    arrival = {
        "fast": lambda index: on_time(index) / 1.01,
        "slow": lambda index: on_time(index) * 1.01,
        "long stall": lambda index: 29 if 20 < on_time(index) < 29 else on_time(index),
        "early start": lambda index: max(on_time(index) - 5, 0),
    }[cause]
    levels = [9000 + index if index % 250 < 50 else noise for index in range(250 * 40 + 1)]
    line = Line(levels, arrival)
    assert [frame.samples[0] for frame in line.sound(noise)] == [n for n in levels if n > noise]
    assert all(b.start >= a.end - 1e-6 for a, b in pairwise(line.heard))
    assert line.delays[-1][1] == pytest.approx(arrival(len(levels) - 1), abs=0.001)
    assert line.heard[-1].end == pytest.approx(line.delays[-1][1], abs=0.11)


def test_long_frames_are_not_taken_for_gaps():
    heard = []
    timeline = InputTimeline(lambda frame, start: heard.append(start), 4.0)
    for second in (1, 2, 3):
        timeline.push(AudioFrame(np.ones(RATE, np.int16), RATE), second)
        assert timeline.poll(second + 0.9) > second + 1
    assert heard == [0, 1, 2]


def speech(*spans, length):
    times = np.arange(length * RATE) / RATE
    loud = sum((start <= times) & (times < end) for start, end in spans)
    return (8000 * np.sin(2 * np.pi * 330 * times) * loud).astype(np.int16)


async def call(samples, stall=(0, 0), options=None, record=None):
    line, began = PushTransport(), trio.current_time()
    graph = Graph(
        vad=EnergyVAD(),
        stt=ScriptedSTT(says=["One", "two"]),
        llm=ScriptedLLM(replies=[{"text": "Yes."}]),
        tts=ScriptedTTS(),
        turn_model=None,
        overlap=None,
    )
    async with open_session(Agent(), line, graph, options=options, record=record) as session:
        for at in range(0, len(samples), FRAME):
            due = (at + FRAME) / RATE
            await trio.sleep_until(began + (stall[1] if stall[0] < due < stall[1] else due))
            line.push(AudioFrame(samples[at : at + FRAME], RATE))
        await trio.sleep(8)
    starts = [event.t async for event in session.events() if event.type == "playback_started"]
    return [item.text for item in session.history if item.type == "message"], starts


@pytest.mark.parametrize("stall", [(1.5, 2.5), (1.5, 5.5), (2.2, 5), (2.7, 6)])
async def test_a_stall_in_a_word_or_a_pause_changes_no_turn(stall, autojump_clock, tmp_path):
    samples, options = speech((1, 2), (3, 6), length=10), {"endpointing.min_delay": 1.5}
    clean = await call(samples, options=options)
    history, starts = await call(samples, stall, options, tmp_path)
    assert history == clean[0] == ["One two", "Yes."]
    assert starts == pytest.approx(clean[1], abs=0.001)
    caller = np.abs(soundfile.read(tmp_path / "call.wav")[0][:, 0])
    rate = soundfile.info(tmp_path / "call.wav").samplerate
    seconds = caller[: 8 * rate].reshape(8, rate).mean(axis=1)
    assert (seconds > 0.14).tolist() == [second in (1, 3, 4, 5) for second in range(8)]
    assert (await trio.to_thread.run_sync(replay, read_trace(tmp_path))).same


async def test_frames_that_stop_in_mid_word_get_an_answer(autojump_clock):
    history, starts = await call(speech((1, 2), length=2))
    assert history == ["One", "Yes."]
    assert starts == pytest.approx([2 + PushTransport.stall_timeout + 0.5], abs=0.021)


async def test_frames_that_stop_after_the_turn_has_ended_cost_no_time(autojump_clock):
    assert (await call(speech((1, 2), length=3)))[1] == pytest.approx([3.1], abs=0.001)


def test_a_restarted_stt_gets_all_of_a_burst_that_was_ahead_of_the_vad():
    buffer, silence = STTReplayBuffer(has_vad=True), np.zeros(1600, np.int16)
    for tenths in range(100):
        arrives = 10.0 if tenths >= 60 else (tenths + 1) / 10
        buffer.add(AudioFrame(silence, 16000, tenths / 10), arrives)
    buffer.add(SpeechStarted(6.5), 10.0)
    starts = [each.start for each in buffer.replay() if isinstance(each, AudioFrame)]
    assert 5.0 < starts[0] < 6.2 and starts[-1] == 9.9
