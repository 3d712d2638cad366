"""What a listener hears around an interruption, and what the overlap detector is asked."""

import logging

import numpy as np
import pytest
import trio
from rule_kit import ADAPTIVE, GREETING, SpyDetector, count_to, says

from trio_agent import Agent, AudioFrame, ConfigError, ProviderError
from trio_agent.providers.scripted import ScriptedSTT
from trio_agent.testing import Action, open_simulation, simulate

FULL = 0.25
YEAH = says(4, 4.8, "Yeah.", overlap="backchannel")


def level(result, time):
    audio = result.audio
    first = round(time * audio.sample_rate)
    return np.abs(audio.to_floats()[first : first + 240]).max()


@pytest.mark.parametrize("volume", [0.3, 1.0])
async def test_i8_a_sound_ducks_the_speech_until_it_is_over(volume, autojump_clock):
    script = {**GREETING, "user": [says(2, 2.3)]}
    result = await simulate(script, options={"interruption.duck_volume": volume})
    levels = [level(result, time) for time in (1.9, 2.25, 3.1)]
    assert levels == pytest.approx([FULL, FULL * volume, FULL], abs=0.003)
    assert result.audible == [pytest.approx((0.2, 10.2), abs=0.003)]


async def test_i8_a_protected_speech_is_not_ducked(autojump_clock):
    script = {**GREETING, "user": [says(2, 3)], "options": {"interruption.enabled": False}}
    assert level(await simulate(script), 2.5) == pytest.approx(FULL, abs=0.003)


@pytest.mark.parametrize("lead", [0.12, 1.0])
@pytest.mark.parametrize("shift", [0.0, 0.0011, 0.0023])
async def test_i8_ducks_pauses_resumes_and_cuts_never_click(shift, lead, autojump_clock):
    script = {
        **GREETING,
        "call": {"lead": lead},
        "user": [says(2 + shift, 3 + shift)],
        "action": [Action(at=7 + shift, do="interrupt")],
    }
    result = await simulate(script)
    assert result.audible == [pytest.approx(span, abs=0.015) for span in [(0.2, 2.5), (5.5, 7)]]
    steepest = FULL * 2 * np.pi * 220 / result.audio.sample_rate
    assert np.abs(np.diff(result.audio.to_floats(), append=0)).max() < 1.3 * steepest


async def test_f1_a_resume_loses_and_repeats_no_audio(autojump_clock):
    result = await simulate({**GREETING, "user": [says(2, 3), says(7, 8)]})
    assert len(result.audible) == 3
    assert sum(end - start for start, end in result.audible) == pytest.approx(10, abs=0.025)


async def test_h1_a_line_that_cannot_retract_hears_its_lead(autojump_clock):
    script = {**GREETING, "call": {"retracts": False}, "action": [Action(at=2, do="interrupt")]}
    result = await simulate(script)
    ((start, end),) = result.audible
    assert 2 < end <= 3.1
    assert result.lines == [f"assistant (interrupted): {count_to(int((end - start + 0.002) * 2))}"]


@pytest.mark.parametrize(
    "missing", [{"vad": None}, {"overlap": None}, {"stt": ScriptedSTT(aligned=False)}]
)
async def test_a1_asking_for_adaptive_without_its_parts_fails_at_the_start(missing, autojump_clock):
    with pytest.raises(ConfigError, match="adaptive"):
        await simulate(ADAPTIVE, options={"interruption.mode": "adaptive"}, providers=missing)


@pytest.mark.parametrize(("backup_is_timed", "pauses"), [(True, []), (False, [4.5])])
async def test_a1_a_chain_claims_only_what_every_member_does(
    backup_is_timed, pauses, autojump_clock
):
    chain = [ScriptedSTT(utterances=[YEAH], aligned=timed) for timed in (True, backup_is_timed)]
    result = await simulate({**ADAPTIVE, "user": [YEAH]}, providers={"stt": chain})
    assert result.times("playback_paused") == pauses


@pytest.mark.parametrize("at", [0, 0.5])
@pytest.mark.parametrize("by_handoff", [False, True])
@pytest.mark.parametrize(("timed", "pauses"), [(True, []), (False, [4.5])])
async def test_a1_a_new_stt_changes_the_claim(at, by_handoff, timed, pauses, autojump_clock):
    stt = ScriptedSTT(utterances=[YEAH], aligned=timed)
    script = {"stt": {"aligned": not timed}, "overlap": {}, "user": [YEAH]}
    async with open_simulation(script) as sim:
        if at:
            await sim.sleep_until(at)
        if by_handoff:
            sim.session.update_agent(Agent(stt=stt))
        else:
            await sim.session.update_providers(stt=stt)
        await sim.sleep_until(1)
        sim.session.say(count_to(20))
    assert sim.result.times("playback_paused") == pauses


async def test_a1_times_stay_true_after_a_reconnect(autojump_clock):
    script = {**ADAPTIVE, "stt": {"aligned": True, "fail_at": [2]}, "user": [YEAH]}
    (await simulate(script)).check(counts={"playback_paused": 0, "user_turn_dropped": 1})


async def ask(detector, *user, **more):
    script = {**ADAPTIVE, "call": {"audio": True}, "user": user, **more}
    return await simulate(script, providers={"overlap": detector})


async def test_a2_it_is_asked_every_tenth_of_a_second_and_once_more_at_the_end(autojump_clock):
    detector = SpyDetector()
    result = await ask(detector, YEAH)
    *during, last = detector.questions
    times = [each.now for each in during if each.now <= 4.8]
    assert len(times) >= 7 and np.diff(times) == pytest.approx(0.1)
    assert last.ended and not any(each.ended for each in during)
    assert last.audio.start <= 4 and last.audio.end >= 4.8 - 0.001
    assert last.transcript == "Yeah." and "one two three" in last.agent_said
    (event,) = result.find("overlapping_speech")
    assert event.num_requests == len(detector.questions) and event.audio is None
    (metrics,) = result.find("metrics_collected", metrics={"type": "interruption_metrics"})
    for name in ("detection_delay", "prediction_duration", "total_duration", "num_requests"):
        assert getattr(metrics.metrics, name) == getattr(event, name)


async def test_a2_it_is_told_the_transcripts_confidence(autojump_clock):
    detector = SpyDetector()
    final = {"at": 4.9, "text": "Yeah.", "start": 4, "end": 4.8, "confidence": 0.4}
    await ask(detector, YEAH, stt={"aligned": True, "transcripts": [final]})
    assert detector.questions[-1].confidence == 0.4


async def test_a2_the_window_is_three_seconds_and_trimmed_for_the_first_overlap(autojump_clock):
    detector = SpyDetector()
    options = {"interruption.keep_audio": True}
    result = await ask(detector, YEAH, says(8, 8.4, overlap="backchannel"), options=options)
    first = [each.audio for each in detector.questions if each.start == 4]
    second = [each.audio for each in detector.questions if each.start == 8]
    assert [audio.start for audio in first] == pytest.approx([3.5] * len(first), abs=0.001)
    assert max(audio.duration for audio in second) == pytest.approx(3, abs=0.001)
    assert {audio.sample_rate for audio in first + second} == {16000}
    assert isinstance(result.find("overlapping_speech")[0].audio, AudioFrame)


async def test_a2_a_long_overlap_is_remembered_within_a_bound(autojump_clock):
    script = {"agent": {"greeting": "word " * 250}, "call": {}}
    options = {"interruption.max_backchannel_duration": 200, "endpointing.stuck_timeout": 200}
    result = await ask(SpyDetector(), says(2, 122), options=options, **script)
    (event,) = result.find("overlapping_speech")
    assert event.num_requests > 1000 > len(event.probabilities)


async def test_a2_an_answer_about_a_closed_overlap_is_ignored(autojump_clock):
    async def late(question):
        await trio.sleep(0.65)
        return True

    action = [Action(at=4.3, do="interrupt"), Action(at=4.3, do="say", text=count_to(10))]
    result = await ask(SpyDetector(late), says(4, 4.1, vad_end_delay=0.1), action=action)
    result.check(counts={"playback_paused": 0})
    assert result.lines[-1] == f"assistant: {count_to(10)}"


async def test_a2_its_settings_change_on_a_live_session(autojump_clock):
    detector = SpyDetector()
    options = {"interruption": {"threshold": 0.9, "min_overlap_duration": 0.2}}
    action = [Action(at=6, do="update_options", options=options)]
    await ask(detector, YEAH, says(7, 7.4), action=action)
    got = {(each.start, each.threshold, each.min_duration) for each in detector.questions}
    assert got == {(4, 0.5, 0.05), (7, 0.9, 0.2)}


@pytest.mark.parametrize("deadline", [0.7, 0.9])
async def test_a6_a_missed_deadline_hands_over_for_that_overlap_only(
    deadline, caplog, autojump_clock
):
    async def stall_once(question):
        await trio.sleep(99 if question.start == 2 else 0)
        return False

    caplog.set_level(logging.INFO, "trio_agent")
    detector = SpyDetector(stall_once)
    detector.deadline = deadline
    result = await ask(detector, says(2, 3.4), says(8, 8.8, "Yeah."))
    gave_up = detector.questions[0].now + deadline
    assert result.times("playback_paused") == [pytest.approx(gave_up)]
    result.check(counts={"error": 0, "user_turn_dropped": 1})
    assert {record.levelno for record in caplog.records} == {logging.INFO}


async def test_a6_a_passing_fault_is_retried(autojump_clock):
    async def fail_once(question):
        if len(detector.questions) == 1:
            raise ProviderError("busy")
        return False

    detector = SpyDetector(fail_once)
    result = await ask(detector, YEAH)
    result.check(counts={"error": 0, "playback_paused": 0, "user_turn_dropped": 1})


async def test_a6_a_detector_that_failed_for_good_is_not_asked_again(autojump_clock):
    async def fail(question):
        raise ProviderError("no such model", retryable=False)

    detector = SpyDetector(fail)
    result = await ask(detector, says(2, 2.8), says(7, 7.8))
    assert (len(detector.questions), result.times("playback_paused")) == (1, [2.5, 7.5])
