"""Random sounds over a greeting, with an STT whose interims are often wrong."""

import random

import pytest

from trio_agent import Agent
from trio_agent.testing import simulate

GREETING = " ".join(["la"] * 30)


def draw(rng, finals):
    at, user = 2.0, []
    for final in finals:
        end = at + rng.choice([0.2, 0.5, 1.0, 1.8])
        guess = {"at": at + 0.15, "text": rng.choice(["Yet", "Yeah", "Stop"])}
        interim = [guess] if final and rng.random() < 0.7 else False
        delay = rng.choice([0.1, 0.3, 0.8])
        user.append(
            {"start": at, "end": end, "text": final, "interim": interim, "stt_delay": delay}
        )
        # A real STT's results keep their order.
        at = end + max(delay, rng.choice([0.1, 0.4, 0.9, 1.5]))
    stt = {"aligned": True, "reports_noise": True}
    return {"user": user, "vad": {"min_silence": 0.25}, "stt": stt}


def nothings(rng):
    return rng.choices(["Yeah.", "Mm-hmm, okay.", ""], k=rng.randint(1, 4))


async def call(scenario, **more):
    return await simulate(
        scenario, Agent(greeting=GREETING), providers={"overlap": "local"}, **more
    )


@pytest.mark.parametrize("seed", range(25))
async def test_backchannels_and_noises_cost_at_most_a_pause(seed, autojump_clock):
    rng = random.Random(seed)
    scenario = draw(rng, nothings(rng))
    result = await call(scenario)
    assert result.lines == [f"assistant: {GREETING}"]
    back_by = [u["end"] + wait + 0.01 for u in scenario["user"] for wait in (u["stt_delay"], 0.25)]
    for resumed in result.find("playback_resumed"):
        assert any(0 <= time - resumed.t < 0.02 for time in back_by)


@pytest.mark.parametrize("seed", range(15))
async def test_a_real_word_after_them_stops_the_agent_and_is_heard(seed, autojump_clock):
    rng = random.Random(seed)
    result = await call(draw(rng, [*nothings(rng)[:2], "Wait."]))
    assert result.lines[0].startswith("assistant (interrupted)")
    assert [line for line in result.lines if line.startswith("user")][-1].endswith("Wait.")
