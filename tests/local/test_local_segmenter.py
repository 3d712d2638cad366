import random

import numpy as np
import pytest

from trio_agent.actors.audio.voice_tracker import VoiceTracker
from trio_agent.actors.messages.audio import AudioFrame, Flush, InputEnabled
from trio_agent.providers._segmenter import UtteranceSegmenter

CHUNK = 0.04


def play(script, *, glances=False):
    """From (voiced, seconds) and other inputs, to each step with the time that it came."""
    tracker, segmenter, steps, index = (
        VoiceTracker(min_silence=0.24),
        UtteranceSegmenter(glances=glances),
        [],
        0,
    )
    for part in script:
        if not isinstance(part, tuple):
            steps += [(index * CHUNK, step) for step in segmenter.push(part)]
            continue
        voiced, seconds = part
        for _ in range(round(seconds / CHUNK)):
            frame = AudioFrame(np.full(640, 8192 * voiced, np.int16), 16000, index * CHUNK)
            for item in [*tracker.push(voiced, frame.start, frame.end), frame]:
                steps += [(frame.end, step) for step in segmenter.push(item)]
            index += 1
    return steps + [(index * CHUNK, step) for step in segmenter.close()]


def outline(steps):
    return [(round(at, 2), s.kind, round(s.start, 2), round(s.end, 2)) for at, s in steps]


def test_the_draft_comes_in_the_closing_silence_and_equals_the_final():
    steps = play([(False, 1), (True, 0.4), (False, 1)])
    assert outline(steps) == [
        (1.08, "opened", 1, 1),
        (1.48, "draft", 1, 1.4),
        (1.64, "final", 1, 1.4),
    ]
    assert np.array_equal(steps[1][1].samples, steps[2][1].samples)


def test_a_short_pause_does_not_split_an_utterance():
    steps = play([(True, 1), (False, 0.12), (True, 1), (False, 1)])
    assert [row for row in outline(steps) if row[1] == "final"] == [(2.36, "final", 0, 2.12)]


def test_a_long_turn_is_settled_at_a_pause_while_it_goes_on():
    steps = play([(True, 7), (False, 0.2), (True, 6), (False, 1)])
    (at, first), (_, second) = [(at, step) for at, step in steps if step.kind == "final"]
    assert at < 12
    assert 7 < first.end == second.start < 7.2


def test_glances_thin_out():
    times = [at for at, step in play([(True, 9)], glances=True) if step.kind == "glance"]
    assert times[0] == pytest.approx(0.24)
    assert len(times) < 12
    assert np.diff(times).max() < 1.6


def test_a_flush_is_always_answered():
    assert outline(play([(False, 1), Flush()])) == [(1, "final", 1, 1)]


def test_turning_deaf_settles_what_was_heard():
    assert outline(play([(True, 1), InputEnabled(False)]))[-1] == (1, "final", 0, 1)


@pytest.mark.parametrize("seed", range(20))
def test_every_voiced_sample_is_in_exactly_one_final(seed):
    rng, script, voiced = random.Random(seed), [], 0
    for _ in range(12):
        length = rng.choice([0.08, 0.4, 3, 25])
        script += [(True, length), *[Flush()] * (rng.random() < 0.3)]
        script += [(False, rng.choice([0, 0.04, 0.12, 0.28, 2])), *[Flush()] * (rng.random() < 0.2)]
        voiced += round(length * 16000)
    finals = [step for _, step in play(script) if step.kind == "final"]
    assert sum(np.count_nonzero(step.samples) for step in finals) == voiced
    assert max(len(step.samples) for step in finals) < 12 * 16000
