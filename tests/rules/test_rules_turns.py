"""The rules on options, turns and early replies that need more than a scenario file."""

from operator import attrgetter

import numpy as np
import pytest
import trio
from rule_kit import EXCHANGE, GREETING, HI, OKAY, SpySTT, SpyVAD, now, says

from trio_agent import (
    Agent,
    AudioFrame,
    Flush,
    Graph,
    RealtimeModel,
    ReplyId,
    Transcript,
    TurnAnswer,
    TurnModel,
    function_tool,
)
from trio_agent.providers.scripted import ScriptedLLM, ScriptedTurnModel
from trio_agent.testing import Action, open_simulation, simulate

HUM = np.full(24000, 0.1)
DEFAULTS = {
    "endpointing.min_delay": 0.3,
    "endpointing.max_delay": 2.5,
    "endpointing.mode": "fixed",
    "endpointing.alpha": 0.9,
    "endpointing.punctuation_factor": 1.0,
    "endpointing.stuck_timeout": 30,
    "interruption.enabled": True,
    "interruption.mode": "auto",
    "interruption.min_duration": 0.5,
    "interruption.min_words": 0,
    "interruption.resume_false_interruption": True,
    "interruption.false_interruption_timeout": 2.0,
    "interruption.backchannel_boundary": (1.0, 1.0),
    "interruption.max_backchannel_duration": 1.5,
    "interruption.threshold": 0.5,
    "interruption.min_overlap_duration": 0.05,
    "interruption.duck_volume": 0.3,
    "interruption.discard_if_protected": False,
    "preemptive_generation.enabled": True,
    "preemptive_generation.preemptive_tts": False,
    "preemptive_generation.max_speech_duration": 10,
    "preemptive_generation.max_attempts": 3,
    "aec_warmup_duration": 0,
    "max_tool_steps": 3,
    "user_away_timeout": 15,
    "keypad_timeout": 2,
    "timeouts.llm_first_token": 10,
    "timeouts.tts_first_audio": 10,
    "timeouts.stream_idle": 10,
    "timeouts.turn_hook": 15,
    "timeouts.tool": 120,
    "timeouts.close": 30,
}


def commits(result):
    return result.times("conversation_item_added", item={"role": "user"})


async def test_the_defaults(autojump_clock):
    async with open_simulation({"options": {"turn_detection": "model"}}) as sim:
        assert {key: attrgetter(key)(sim.session.options) for key in DEFAULTS} == DEFAULTS
    async with open_simulation({"call": {"hears_itself": True}}) as sim:
        options = sim.session.options
        assert (options.endpointing.min_delay, options.endpointing.max_delay) == (0.5, 3.0)
        assert options.aec_warmup_duration == 3.0


async def test_t4_options_resolve_key_by_key(autojump_clock):
    llm = ScriptedLLM()
    llm.recommended_options = {"timeouts": {"tool": 1, "close": 1, "turn_hook": 1}}
    agent = Agent(options={"timeouts.tool": 3})
    options = {"timeouts": {"tool": 2, "close": 2}}
    async with open_simulation({}, agent, options=options, providers={"llm": llm}) as sim:
        got = sim.session.options.timeouts
        assert (got.tool, got.close, got.turn_hook, got.stream_idle) == (3, 2, 1, 10)


async def test_t4_a_recommendation_never_replaces_what_was_set_to_the_default(autojump_clock):
    model = ScriptedTurnModel()
    model.recommended_options = {"endpointing.min_delay": 1.5}
    script = {**EXCHANGE, "vad": {"min_silence": 0.2}}
    assert commits(await simulate(script, options={"turn_detection": model})) == [3.5]
    options = {"turn_detection": model, "endpointing.min_delay": 0.3}
    assert commits(await simulate(script, options=options)) == [2.3]


def test_t6_a_vad_and_a_turn_model_come_unless_opted_out():
    default, vad = Graph().providers, SpyVAD()
    assert default["vad"] and default["turn_model"]
    bare = Graph(vad=None, turn_model=None).providers
    assert (bare["vad"], bare["turn_model"]) == ((), ())
    assert Graph(vad=vad).providers["vad"][0] is vad


async def test_t3_a_detector_object_is_asked_about_the_turn(autojump_clock):
    class Doubter(TurnModel):
        async def predict(self, question):
            asked.append((question.transcript, question.start, question.end))
            return TurnAnswer(0.0)

    asked = []
    result = await simulate(EXCHANGE, Agent(options={"turn_detection": Doubter()}))
    assert (asked, commits(result)) == ([("Hi.", 1, 2)], [4.5])


async def test_t3_the_stts_end_of_turn_resets_the_vad_without_reloading_it(autojump_clock):
    vad = SpyVAD()
    await simulate(EXCHANGE, options={"turn_detection": "stt"}, providers={"vad": vad})
    assert (vad.opened, vad.runs) == (1, [[Flush()]])


async def test_t3_a_manual_commit_flushes_the_stt(autojump_clock):
    class Hoarder(SpySTT):
        async def hear(self, item, out):
            if isinstance(item, Flush):
                await trio.sleep(0.3)
                await out.send(Transcript("Hi."))

    script = {"user": [HI], "action": [Action(at=3, do="commit")]}
    options = {"turn_detection": "manual"}
    assert commits(await simulate(script, options=options, providers={"stt": Hoarder()})) == [3.3]


class Realtime(RealtimeModel):
    async def transcribe(self, audio, transcripts, language):
        await trio.sleep(1)
        await transcripts.send(Transcript("", False, start=1.0, item_id="heard_1"))
        await trio.sleep(3)
        await transcripts.send(Transcript("", False, end=2.0, end_of_turn=True, item_id="heard_1"))
        await trio.sleep(0.1)
        await transcripts.send(Transcript("Hi.", item_id="heard_1"))
        await trio.sleep_forever()

    async def generate(self, request, chunks):
        await trio.sleep(0.2)
        for chunk in (ReplyId("said_1"), "Okay.", AudioFrame.from_floats(HUM, 24000)):
            await chunks.send(chunk)

    async def synthesize(self, text, chunks, language):
        raise AssertionError("the model's own audio must be used")

    async def truncate(self, item_id, heard):
        raise AssertionError("nothing was cut")


async def test_t3_h3_a_speech_to_speech_model_decides_and_keeps_its_ids(autojump_clock):
    stages = dict.fromkeys(("stt", "llm", "tts"), Realtime())
    script = {"user": [HI], "until": 9, "options": {"turn_detection": "realtime"}}
    result = await simulate(script, providers=stages)
    assert result.lines == ["user: Hi.", "assistant: Okay."]
    assert [item.id for item in result.history[-2:]] == ["heard_1", "said_1"]
    assert result.times("playback_started") == [4.2]


async def test_t9_hooks_run_one_at_a_time_and_outlast_a_barge_in(autojump_clock):
    class Slow(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            began = now()
            self.session.say("one moment please while I look that up")
            await trio.sleep(4)
            runs.append((new_message.text, began, now()))

    runs = []
    result = await simulate({"user": [HI, says(3, 4, "And?")], "reply": [OKAY]}, Slow())
    assert runs == [("Hi.", 2.5, 6.5), ("And?", 6.5, 10.5)]
    assert result.lines.count("assistant: Okay.") == 1


async def test_t9_added_context_serves_one_reply(autojump_clock):
    class Retriever(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            if new_message.text == "Hi.":
                turn_ctx.add_message("system", "A regular.")

    result = await simulate({"user": [HI, says(5, 6, "Bye.")], "reply": [OKAY]}, Retriever())
    result.check(
        requests=[
            {"input": "Hi.", "contains": ["regular"]},
            {"input": "Bye.", "lacks": ["regular"]},
        ]
    )
    assert "regular" not in repr(result.history)


async def test_t12_no_audio_reaches_a_deaf_session(autojump_clock):
    vad, stt = SpyVAD(), SpySTT()
    actions = [Action(at=1.01, do="input_off"), Action(at=3.01, do="input_on")]
    script = {"call": {"audio": True}, "action": actions, "until": 4.01}
    await simulate(script, providers={"vad": vad, "stt": stt})
    for frames in (vad.frames(), stt.frames()):
        assert not [frame for frame in frames if frame.end > 1.011 and frame.start < 2.999]
        assert sum(frame.duration for frame in frames) == pytest.approx(2.0)


async def test_p2_a_change_of_tools_discards_the_early_reply(autojump_clock):
    class Equipper(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            self.update_tools([function_tool(lambda: None, name="extra")])

    (await simulate(EXCHANGE, Equipper())).check(
        events=[{"type": "llm_request", "t": 2.5, "tools": ["extra"], "preemptive": False}],
        counts={"llm_request": 2, "playback_started": 1},
    )


async def test_p2_llm_node_runs_inside_the_early_reply(autojump_clock):
    class Retriever(Agent):
        async def llm_node(self, chat_ctx, tools):
            began.append(now())
            chat_ctx.add_message("system", "A regular.")
            async for chunk in super().llm_node(chat_ctx, tools):
                yield chunk

    began = []
    result = await simulate(EXCHANGE, Retriever())
    assert (began, result.times("playback_started")) == ([2.2], [2.7])
    result.check(requests=[{"contains": ["A regular."]}])


async def test_p1_nothing_is_heard_before_the_commit(autojump_clock):
    options = {"endpointing.min_delay": 2, "preemptive_generation.preemptive_tts": True}
    result = await simulate(EXCHANGE, options=options)
    assert result.audible == [pytest.approx((4.0, 4.5), abs=0.002)]


async def test_f4_a_resume_leaves_the_stt_and_its_audio_alone(autojump_clock):
    stt = SpySTT()
    script = {**GREETING, "user": [says(2, 3)], "call": {"audio": True}, "until": 8.01}
    result = await simulate(script, providers={"stt": stt})
    assert result.times("playback_resumed") == [5.5]
    assert len(stt.runs) == 1 and Flush() not in stt.runs[0]
    assert sum(frame.duration for frame in stt.frames()) == pytest.approx(8.0)
