"""The pure parts: the codec, the playback ledger, inbound audio and the load model."""

import io
import random

import numpy as np
import pytest
import soundfile

from trio_agent import CommitTurn
from trio_agent.server._admission import MAX_WAIT
from trio_agent.server._load import PERIOD, LoadModel, Sample, Verdict
from trio_agent.server._protocols.carriers import mulaw
from trio_agent.server._protocols.inbound import Inbound
from trio_agent.server._protocols.playback import MAX_LATENCY, Playback

RAW_MULAW = {"samplerate": 8000, "format": "RAW", "subtype": "ULAW"}


def test_mulaw_agrees_with_libsndfile():
    codes = bytes(range(256))
    decoded, _ = soundfile.read(io.BytesIO(codes), dtype="int16", channels=1, **RAW_MULAW)
    assert mulaw.decode(codes).tolist() == decoded.tolist()
    samples, encoded = np.arange(-32767, 32768).astype(np.int16), io.BytesIO()
    soundfile.write(encoded, samples, **RAW_MULAW)
    assert mulaw.encode(samples) == encoded.getvalue()
    assert mulaw.encode(np.array([-32768], np.int16)) == b"\0"


def test_taking_back_spans_gaps_and_never_reuses_a_number():
    playback = Playback(1000)
    playback.add(500, due=1.0)
    playback.add(200, due=2.0)
    assert playback.take_back(1.4) == (400, 0.3)
    assert playback.take_back(1.4)[1] == 0
    playback.add(100, due=3.0)
    assert playback.take_back(3.05) == (750, 0.05)


@pytest.mark.parametrize(
    ("sample", "now", "latency"),
    [(100, 1.3, 0.2), (400, 1.1, 0), (1, 99, MAX_LATENCY), (-5, 2, 0), (10**400, 2, 0), (0, 2, 0)],
    ids=["honest", "early", "stalled", "negative", "never sent", "waiting"],
)
def test_latency_is_bounded_whatever_is_reported(sample, now, latency):
    playback = Playback(1000)
    playback.add(500, due=1.0)
    playback.report(sample, now)
    assert playback.latency == pytest.approx(latency)


def test_one_slow_report_does_not_raise_the_latency():
    playback = Playback(1000)
    playback.add(5000, due=0.0)
    for sample, now in [(500, 0.6), (1000, 1.9)]:
        playback.report(sample, now)
    assert playback.latency == pytest.approx(0.1)


class Stream:
    def __init__(self):
        self.items = []
        self.inbound = Inbound(8000, self.items.append)

    @property
    def samples(self):
        return np.concatenate([each.samples for each in self.items if hasattr(each, "samples")])


@pytest.mark.parametrize("seed", range(5))
def test_audio_survives_any_split_into_messages(seed):
    rng, stream = random.Random(seed), Stream()
    samples = np.arange(-8000, 8000, dtype="<i2")
    stream.inbound.start(0.0)
    data = samples.tobytes()
    while data:
        size = rng.choice([0, 1, 3, 321, 640, 1999])
        stream.inbound.push(data[:size], 0.0)
        data = data[size:]
    stream.inbound.push_control(CommitTurn(), 0.0)
    assert stream.samples.tolist() == samples.tolist()
    assert stream.items[-1] == CommitTurn()
    assert stream.inbound.ahead == pytest.approx(2.0)


def test_neither_a_stall_nor_a_fast_clock_counts_as_ahead():
    stream = Stream()
    stream.inbound.start(0.0)
    for second in range(1, 3600):
        stream.inbound.push(bytes(16000), 25 if 5 < second < 25 else second / 1.01)
        assert stream.inbound.ahead <= 0


def test_only_the_last_ten_seconds_before_the_answer_are_kept():
    stream = Stream()
    stream.inbound.push_control(CommitTurn(), 0.0)
    stream.inbound.push(np.repeat(np.array([4000, 5000], "<i2"), 80000).tobytes(), 0.0)
    stream.inbound.start(0.0)
    assert stream.items[0] == CommitTurn()
    assert stream.samples.tolist() == [5000] * 80000
    assert stream.inbound.ahead == 0


def burst(cost, offered, fixed=0.0, replies=0.0, seed=0):
    """Offer calls all at once. Return how many got in, and when the last of them had its answer."""
    model, calls, rng = LoadModel(), 0, random.Random(seed)
    for step in range(round(MAX_WAIT / PERIOD)):
        before = calls
        while calls < offered and model.judge(calls, 0.9) is Verdict.ADMIT:
            calls += 1
        if calls == offered or model.judge(calls, 0.9) is Verdict.REFUSE:
            return calls, step * PERIOD
        busy = (fixed + (cost - replies) * calls) * rng.uniform(0.97, 1.03) + 0.04 * (
            calls - before
        )
        model.add(Sample(min(1.0, busy), 0.0, 0.0, calls))
    return calls, MAX_WAIT


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("cost", "replies"), [(0.003, 0.0009), (0.006, 0.0017), (0.02, 0.003), (0.04, 0.003)]
)
def test_a_burst_fills_a_worker_without_overloading_it(cost, replies, seed):
    """Replies begin only after the burst, and the loop has work of its own."""
    holds = (0.95 - 0.06) / cost
    calls, seconds = burst(cost, round(2 * holds), 0.06, replies, seed)
    assert 0.85 * holds <= calls <= holds and seconds <= 2.0


def test_a_burst_that_fits_is_all_let_in_quickly():
    assert burst(0.01, 30) == (30, pytest.approx(0.3))


def settled(*phases):
    model = LoadModel()
    for sample, seconds in phases:
        for _ in range(round(seconds / PERIOD)):
            model.add(sample)
    return model


@pytest.mark.parametrize(
    ("sample", "verdict"),
    [
        (Sample(busy=0.3, cpu=0.2, lag=0.001, calls=20), Verdict.ADMIT),
        (Sample(busy=0.85, cpu=0.5, lag=0.001, calls=20), Verdict.REFUSE),
        (Sample(busy=0.3, cpu=0.2, lag=0.1, calls=20), Verdict.REFUSE),
        (Sample(busy=0.3, cpu=0.99, lag=0.001, calls=20), Verdict.REFUSE),
    ],
    ids=["calm", "busy loop", "lagging", "busy models"],
)
def test_each_sign_of_overload_refuses_at_once(sample, verdict):
    model = settled((sample, 10))
    assert model.judge(20, 0.8) is verdict
    assert model.judge(0, 0.8) is Verdict.ADMIT


def test_one_off_work_is_not_taken_for_the_cost_of_a_call():
    model = settled((Sample(1.0, 0.5, 0.0, 1), 0.3), (Sample(0.01, 0.0, 0.0, 1), 0.5))
    assert model.judge(8, 0.8) is Verdict.ADMIT


def test_a_short_lull_is_not_taken_for_room():
    full, lull = Sample(0.9, 0.5, 0.0, 50), Sample(0.4, 0.2, 0.0, 50)
    assert settled((full, 10), (lull, 1)).judge(50, 0.8) is Verdict.REFUSE
    assert settled((full, 10), (lull, 8)).judge(50, 0.8) is Verdict.ADMIT
