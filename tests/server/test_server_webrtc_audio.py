"""Opus, reordering, loss and RTVI's sentences, with no network."""

import random

import numpy as np
import pytest
from server_kit import tone

pytest.importorskip("aiortc")

from trio_agent.server._protocols.webrtc.audio import Packet, ReceiveBuffer, SendBuffer
from trio_agent.server._protocols.webrtc.rtp import RTPSession
from trio_agent.server._protocols.webrtc.rtvi import EventTranslator


def packets_of(samples, first=65530):
    """Both counters wrap around within a few packets."""
    sender = SendBuffer()
    sender.add(samples)
    return [
        Packet((first + n) % 2**16, (960 * (n - 9)) % 2**32, sender.next_packet())
        for n in range(len(samples) // 480)
    ]


def heard(arrivals):
    buffer, pcm = ReceiveBuffer(), b""
    for at, packet in sorted(arrivals, key=lambda pair: pair[0]):
        buffer.add(packet, at)
        pcm += buffer.read(at)
    return np.frombuffer(pcm + buffer.read(1e9), np.int16)


def in_order(packets):
    return [(n * 0.02, packet) for n, packet in enumerate(packets)]


@pytest.mark.parametrize("seed", range(5))
def test_jitter_reordering_and_duplicates_change_no_sample(seed):
    rng, clean = random.Random(seed), in_order(packets_of(tone(2, 24000)))
    late = [(at + rng.uniform(0, 0.055), p) for at, p in clean[1:] + rng.sample(clean, 20)]
    assert np.array_equal(heard([clean[0], *late]), heard(clean))


@pytest.mark.parametrize("seed", range(5))
def test_lost_packets_leave_no_hole_and_shift_nothing(seed):
    rng, clean = random.Random(seed), in_order(packets_of(tone(2, 24000)))
    lost = rng.sample(range(5, 95), 8)
    mended = heard([each for n, each in enumerate(clean) if n not in lost])
    assert len(mended) == 32000
    assert np.abs(mended.reshape(-1, 320)[lost]).max(axis=1).min() > 2000


def test_only_a_missing_packet_makes_audio_wait_and_only_for_60_ms():
    buffer, (first, lost, third) = ReceiveBuffer(), packets_of(tone(0.06, 24000))
    buffer.add(first, 0.0)
    assert len(buffer.read(0.0)) == 640
    buffer.add(third, 0.0)
    assert (len(buffer.read(0.059)), len(buffer.read(0.06))) == (0, 1280)
    buffer.add(lost, 0.07)
    assert not buffer.read(1.0)


def test_a_sender_that_skips_silence_keeps_its_timing_and_a_new_stream_starts_afresh():
    payload = packets_of(tone(0.02, 24000))[0].payload
    skipping = [Packet(7, 0, payload), Packet(8, 19200, payload)]
    assert len(heard(in_order(skipping))) == 6400 + 320
    restarted = [Packet(30000, 0, payload), Packet(7, 10**9, payload), Packet(8, 5, payload)]
    assert len(heard(in_order(restarted))) == 3 * 320


def test_timestamps_that_race_ahead_make_a_bounded_amount_of_silence():
    buffer, payload = ReceiveBuffer(), packets_of(tone(0.02, 24000))[0].payload
    for n in range(400):
        buffer.add(Packet(n, n * 9 * 48000, payload), 0.0)
    assert len(buffer.read(0.0)) < 30 * 32000


def test_audio_that_is_taken_back_is_never_sent_and_silence_stays_silent():
    sender = SendBuffer()
    sender.add(tone(0.3, 24000))
    payloads = [sender.next_packet() for _ in range(5)]
    assert sender.take_back() == pytest.approx(0.2)
    payloads += [sender.next_packet() for _ in range(95)]
    pcm = heard(in_order([Packet(n, n * 960, each) for n, each in enumerate(payloads)]))
    assert np.abs(pcm[800:1600]).max() > 6000 and np.abs(pcm[4800:]).max() < 20


@pytest.mark.parametrize(
    ("history", "shown"),
    [
        ("One. Two", ["One.", "Two"]),
        ("One. Two three.", ["One.", "Two three."]),
        (None, ["One.", "Two"]),
    ],
)
def test_an_rtvi_client_is_shown_what_history_keeps_of_a_cut_reply(history, shown):
    item = {"type": "conversation_item_added", "item": {"role": "assistant", "text": history}}
    events = [
        *({"type": "agent_transcript", "text": word} for word in ["One.", " Two", " three."]),
        {"type": "playback_finished", "interrupted": True},
        *([item] if history else []),
        {"type": "playback_started", "reason": "floor_free"},
    ]
    translator = EventTranslator()
    sent = [message for event in events for message in translator.translate(event)]
    assert [m["data"]["text"] for m in sent if m["type"] == "bot-transcription"] == shown


def test_reports_tell_of_loss_and_measure_the_round_trip():
    ours, theirs = RTPSession(1, 111), RTPSession(2, 111)
    for n in range(100):
        packet = theirs.wrap(b"\xf8\xff\xfe")
        for data in [packet[:5], b"\x80\xc8\xff"] if n % 4 == 1 else [packet]:
            ours.take(data, 10.0)
    report = ours.report(10.0)
    assert report[32] == 64  # A quarter, in 256ths.
    theirs.take(ours.wrap(b""), 500.0)
    theirs.take(report, 500.0)
    ours.take(theirs.report(500.5), 10.7)
    assert ours.round_trip == pytest.approx(0.2, abs=0.001)
