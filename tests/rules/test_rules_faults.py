"""Fallback chains, deadlines and restarts."""

import pytest
import trio
from rule_kit import EXCHANGE, HI, SpySTT, SpyVAD, TokenLLM, llm_that_says, says

from trio_agent import Agent, AudioFrame, SpeechEnded, SpeechStarted, Transcript
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT, ScriptedTTS, ScriptedVAD
from trio_agent.testing import Action, Reply, open_simulation, simulate


def typed_at(*times):
    return {"action": [Action(at=time, do="text", text="Hi.") for time in times]}


def replies(result):
    return [line.removeprefix("assistant: ") for line in result.lines if "user" not in line]


@pytest.mark.parametrize("error", ["retryable", "fatal"])
async def test_e1_the_next_llm_takes_over_at_once_and_the_first_returns(error, autojump_clock):
    first = ScriptedLLM(replies=[Reply(error=error, times=1), Reply(text="First.")])
    result = await simulate(typed_at(1, 600), providers={"llm": [first, llm_that_says("Second.")]})
    assert replies(result) == ["Second.", "First."]
    assert result.times("playback_started")[0] == 1.6
    assert [(event.t, event.recoverable) for event in result.find("error")] == [(1.1, True)]


async def test_e1_a_stalled_first_choice_does_not_delay_every_turn(autojump_clock):
    chain = [llm_that_says("", error="stall"), llm_that_says("Second.")]
    result = await simulate(typed_at(1, 13), providers={"llm": chain})
    assert result.times("playback_started") == [11.5, 13.5]


async def test_e1_the_next_voice_gets_the_whole_text(autojump_clock):
    chain = [ScriptedTTS(error="retryable"), ScriptedTTS()]
    result = await simulate(
        {"agent": {"greeting": "One two. Three four."}}, providers={"tts": chain}
    )
    assert result.lines == ["assistant: One two. Three four."]
    assert result.audible == [pytest.approx((0.4, 2.4), abs=0.002)]


async def test_e1_no_fallback_after_output(autojump_clock):
    chain = [llm_that_says("Half.", error="retryable", fail_after_text=True), llm_that_says("No.")]
    result = await simulate(typed_at(1), providers={"llm": chain})
    assert len(result.requests) == 1 and result.times("error", recoverable=False) == [1.3]


async def test_e1_a_chain_that_fails_throughout_is_one_final_fault(autojump_clock):
    chain = [llm_that_says("", error="fatal"), llm_that_says("", error="fatal")]
    result = await simulate(typed_at(1), providers={"llm": chain}, options={"error_message": "Oh."})
    assert [event.recoverable for event in result.find("error")] == [True, False]
    assert replies(result) == ["Oh."]


async def test_e1_a_dead_voice_does_not_loop_on_the_apology(autojump_clock):
    result = await simulate({**EXCHANGE, "tts": {"error": "fatal"}, "until": 9})
    assert result.close_reason == "hang_up" and result.lines == ["user: Hi."]
    assert result.find("error", source="tts", recoverable=False)


@pytest.mark.parametrize("stage", ["stt", "vad"])
async def test_e1_the_next_listener_takes_over(stage, autojump_clock):
    kind = {"stt": ScriptedSTT, "vad": ScriptedVAD}[stage]
    chain = [kind(fail_at=[0.5]), kind(utterances=[HI])]
    (await simulate(EXCHANGE, providers={stage: chain})).check(
        history=["user: Hi.", "assistant: Okay."],
        events=[{"type": "user_state_changed", "t": 1.05}, {"type": "error", "recoverable": True}],
    )


async def test_e1_the_first_stt_returns(autojump_clock):
    turns = [(1, 2), (600, 601), (610, 611)]
    first = ScriptedSTT(says=["First."], fail_at=[0.5])
    script = {"user": [says(*turn) for turn in turns], "options": {"user_away_timeout": False}}
    result = await simulate(script, providers={"stt": [first, ScriptedSTT(says=["Second."])]})
    assert (result.lines[0], result.lines[-1]) == ("user: Second.", "user: First.")


async def test_e2_signs_of_life_keep_a_thinking_model_alive(autojump_clock):
    result = await simulate(typed_at(1), providers={"llm": TokenLLM(8, "", 8, "Okay.")})
    result.check(history=["user: Hi.", "assistant: Okay."], counts={"error": 0})


async def test_e2_a_voice_that_stalls_midway_meets_a_deadline(autojump_clock):
    script = {"agent": {"greeting": "One two three."}, "tts": {"error": "stall", "fail_after": 1}}
    result = await simulate(script, options={"error_message": False})
    assert result.times("error", source="tts") == [10.2]
    assert result.lines == ["assistant (interrupted): One"]


async def test_e2_the_agent_is_not_speaking_while_its_voice_stalls(autojump_clock):
    script = {"agent": {"greeting": "One two three."}, "tts": {"error": "stall", "fail_after": 1}}
    result = await simulate(script, options={"error_message": False})
    assert result.times("agent_state_changed", old_state="speaking") == [
        pytest.approx(0.7, abs=0.5)
    ]


async def test_e2_a_promised_transcript_that_never_comes_does_not_hold_the_reply(autojump_clock):
    script = {
        "stt": {"reports_noise": True},
        "user": [HI, says(3, 3.3, final=False)],
        "reply": [Reply(text="Okay.", ttft=1)],
    }
    (start,) = (await simulate(script)).times("playback_started")
    assert 3.8 < start <= 13.8


async def test_e3_a_voice_that_is_slow_to_cancel_is_silenced_at_once(autojump_clock):
    speech = {"error": "stall", "fail_after": 4, "cancel_delay": 5}
    script = {"agent": {"greeting": "a b c d"}, "speech": [speech]}
    result = await simulate({**script, "action": [Action(at=1, do="interrupt")]})
    assert result.audible == [pytest.approx((0.2, 1), abs=0.015)]


async def test_e4_a_restarted_stt_gets_the_audio_that_has_no_final_yet(autojump_clock):
    class Fragile(SpySTT):
        async def hear(self, item, out):
            if isinstance(item, SpeechEnded):
                await out.send(Transcript(f"At {item.start}.", True, item.start, item.end))
            elif len(self.runs) == 1 and isinstance(item, AudioFrame) and item.end > 5.5:
                raise KeyError("a bug")

    stt = Fragile()
    script = {"call": {"audio": True}, "user": [says(1, 2), says(5, 6)]}
    result = await simulate(script, providers={"stt": stt})
    assert result.lines == ["user: At 1.", "user: At 5."]
    again = stt.frames(run=1)
    assert 2 <= round(again[0].start, 3) <= 5
    assert sum(f.duration for f in again) == pytest.approx(again[-1].end - again[0].start)


@pytest.mark.parametrize("stage", ["stt", "vad"])
async def test_e4_restarts_are_bounded(stage, autojump_clock):
    class Broken({"stt": SpySTT, "vad": SpyVAD}[stage]):
        async def listen(self, audio, out):
            self.runs.append([])
            raise KeyError("a bug")

    broken = Broken()
    script = {"user": [says(at, at + 1) for at in range(10, 200, 10)], "until": 600}
    result = await simulate(script, providers={stage: broken})
    assert result.close_reason == "error" and 2 <= len(broken.runs) <= 30


async def test_e4_a_vad_that_crashes_in_mid_sound_does_not_strand_the_turn(autojump_clock):
    class Forgetful(SpyVAD):
        async def detect(self, audio, events):
            self.runs.append([])
            if len(self.runs) == 1:
                await trio.sleep(1)
                await events.send(SpeechStarted(1.0))
                await trio.sleep(0.9)
                raise KeyError("a bug")
            await trio.sleep_forever()

    result = await simulate(EXCHANGE, providers={"vad": Forgetful()})
    assert result.lines == ["user: Hi.", "assistant: Okay."]
    assert result.times("playback_started")[0] < 3


async def test_e4_hooks_handlers_and_tasks_that_fail_are_reported(autojump_clock):
    class Clumsy(Agent):
        async def on_enter(self):
            raise KeyError("enter")

        async def on_exit(self):
            raise KeyError("exit")

    async def task():
        raise KeyError("task")

    async with open_simulation(EXCHANGE, Clumsy()) as sim:
        sim.session.on("playback_started", lambda event: {}["handler"])
        sim.session.start_soon(task)
        sim.session.update_agent(Agent())
    names = ("enter", "exit", "task", "handler")
    sim.result.check(
        history=["user: Hi.", "assistant: Okay."],
        events=[{"type": "error", "message": f"*{name}*", "recoverable": True} for name in names],
    )
