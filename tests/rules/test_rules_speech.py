"""Speeches, nodes, history, text and metrics."""

import attrs
import pytest
import trio
from rule_kit import EXCHANGE, HI, OKAY, SpyTTS, TokenLLM, calls, count_to, now, says

from trio_agent import (
    Agent,
    AgentConfigUpdate,
    AgentHandoff,
    Flush,
    FunctionCall,
    FunctionCallOutput,
    SentenceSplitter,
    function_tool,
)
from trio_agent.testing import Action, Reply, open_simulation, simulate

TYPED = {"action": [Action(at=1, do="text", text="Hi.")]}


async def test_s1_every_handle_ends_as_played_cut_dropped_or_failed(autojump_clock):
    script = {"speech": [{"on": "Broken.", "error": "fatal"}], "until": 9}
    async with open_simulation(script, options={"error_message": False}) as sim:
        texts = ["Fine.", "Broken.", count_to(20), "Queued.", count_to(20), "Never."]
        handles = [sim.session.say(text) for text in texts]
        assert sim.now == 0 and not any(handle.done for handle in handles)
        await handles[0]
        assert sim.now == 0.7
        await sim.sleep_until(3)
        handles[3].interrupt()
        handles[2].interrupt()
        await handles[-1]
        assert sim.now == 9
        handles.append(await sim.session.say("Too late."))
    outcomes = [handle.outcome for handle in handles]
    assert outcomes == ["played", "failed", "cut", "dropped", "cut", "dropped", "dropped"]


async def test_s1_say_takes_a_stream_and_can_stay_out_of_history(autojump_clock):
    async def stream():
        yield "First "
        await trio.sleep(1)
        for piece in ("part.", Flush(), "Second."):
            yield piece

    async with open_simulation({}) as sim:
        await sim.session.say(stream())
        await sim.session.say("Off the record.", add_to_chat_ctx=False)
    sim.result.check(history=["assistant: First part. Second."], counts={"playback_finished": 3})


async def test_s1_a_stream_that_raises_fails_its_speech_alone(autojump_clock):
    async def stream():
        await trio.sleep(1)
        raise KeyError("gone")
        yield

    async with open_simulation({}, options={"error_message": False}) as sim:
        broken, _ = sim.session.say(stream()), sim.session.say("Next.")
    assert broken.outcome == "failed"
    sim.result.check(history=["assistant: Next."], counts={"error": 1})


async def test_s1_generate_reply_stores_its_input_but_not_its_instructions(autojump_clock):
    async with open_simulation({"reply": [OKAY]}) as sim:
        assert (await sim.session.generate_reply("Hi.", "Be brief.")).outcome == "played"
    sim.result.check(requests=[{"instructions": "Be brief.", "history": ["user: Hi."]}])
    assert "brief" not in repr(sim.result.history)


async def test_s5_nodes_rewrite_each_stage_and_pronunciation_stays_out_of_history(autojump_clock):
    class Editor(Agent):
        async def stt_node(self, audio):
            async for transcript in super().stt_node(audio):
                yield attrs.evolve(transcript, text=transcript.text.replace("Hi", "Hello"))

        async def llm_node(self, chat_ctx, tools):
            async for chunk in super().llm_node(chat_ctx, tools):
                yield chunk.replace("Okay", "Use SQL")

        def tts_node(self, text):
            return super().tts_node(each.replace("SQL", "sequel") async for each in text)

    voice = SpyTTS()
    result = await simulate(EXCHANGE, Editor(), providers={"tts": voice})
    assert result.lines == ["user: Hello.", "assistant: Use SQL."]
    assert voice.pieces == ["Use sequel."]


@pytest.mark.parametrize(("answer", "said"), [("Canned.", ["assistant: Canned."]), ("", [])])
async def test_s5_llm_node_replaces_or_cancels_the_model(answer, said, autojump_clock):
    class Canned(Agent):
        async def llm_node(self, chat_ctx, tools):
            return answer

    result = await simulate(EXCHANGE, Canned())
    result.check(history=["user: Hi.", *said], counts={"error": 0})
    assert result.requests == []


async def test_s5_tts_node_and_stt_node_can_cancel_their_stage(autojump_clock):
    class Mute(Agent):
        async def tts_node(self, text):
            return None

    class Deaf(Agent):
        async def stt_node(self, audio):
            async for transcript in super().stt_node(audio):
                if "Hi" not in transcript.text:
                    yield transcript

    muted = (await simulate(EXCHANGE, Mute())).check(counts={"error": 0})
    assert muted.audible == [] and muted.agent_states[-1] == "listening"
    (await simulate(EXCHANGE, Deaf())).check(history=[], counts={"error": 0})


async def test_s5_a_cut_closes_a_nodes_generator(autojump_clock):
    class Endless(Agent):
        async def llm_node(self, chat_ctx, tools):
            try:
                while True:
                    yield "More. "
                    await trio.sleep(1)
            finally:
                closed.append(now())

    closed = []
    await simulate({"action": [*TYPED["action"], Action(at=4.5, do="interrupt")]}, Endless())
    assert closed == [4.5]


async def test_s6_words_are_emitted_as_they_play_and_stop_in_a_pause(autojump_clock):
    result = await simulate({"agent": {"greeting": count_to(7)}, "user": [says(2, 3)]})
    words = result.find("agent_transcript")
    assert "".join(event.text for event in words) == count_to(7)
    times = [0.2, 0.7, 1.2, 1.7, 2.2, 5.7, 6.2]
    assert [event.t for event in words] == pytest.approx(times, abs=0.045)


async def test_h3_an_agents_context_records_its_configuration(autojump_clock):
    agent = Agent("Old.", name="desk", chat_ctx=[{"role": "user", "text": "Earlier."}])
    async with open_simulation(EXCHANGE, agent) as sim:
        await sim.sleep_until(4)
        await agent.update_instructions("New.")
        await agent.update_tools([function_tool(lambda: None, name="extra")])
        await agent.update_instructions("New.")
        await sim.session.generate_reply()
        first, second, *rest = agent.chat_ctx
    assert (first.role, second.instructions) == ("system", "Old.")
    updates = [(i.instructions, i.tools) for i in rest if isinstance(i, AgentConfigUpdate)]
    assert updates == [("New.", ()), ("New.", ("extra",))]
    handoff = sim.result.history[0]
    assert handoff == AgentHandoff(None, "desk", handoff.id)
    sim.result.check(requests=[{"system": "New.", "tools": ["extra"], "contains": ["Earlier."]}])


@pytest.mark.parametrize("limit", range(2, 9))
async def test_h3_trimming_never_splits_a_call_from_its_output(limit, autojump_clock):
    script = {
        "agent": {"instructions": "Be kind."},
        "tool": [{"name": "a", "returns": "found"}],
        "reply": [calls("Hi.", "a", "a"), OKAY],
        "action": [Action(at=3 * turn, do="text", text="Hi.") for turn in range(1, 5)],
    }
    result = await simulate(script, options={"max_history_items": limit})
    assert len(result.lines) == 4 * 6 and len(result.requests[-1].items) <= limit + 6
    for request in result.requests:
        made = [item.call_id for item in request.items if isinstance(item, FunctionCall)]
        answered = [item.call_id for item in request.items if isinstance(item, FunctionCallOutput)]
        assert sorted(made) == sorted(answered) and request.items[0].text == "Be kind."


async def spoken(*tokens, agent=None):
    voice = SpyTTS()
    await simulate(TYPED, agent, providers={"llm": TokenLLM(*tokens), "tts": voice})
    return voice


async def test_x1_the_first_clause_and_each_sentence_go_out_at_once(autojump_clock):
    tokens = [
        "Thank you for calling us, we ",
        2,
        "are open. Come by, if ",
        2,
        "you like.",
        3,
        " Bye",
    ]
    voice = await spoken(*tokens)
    assert voice.pieces == [
        "Thank you for calling us,",
        "we are open.",
        "Come by, if you like.",
        "Bye",
    ]
    assert voice.times[:2] == [1, 3] and 5 <= voice.times[2] <= 5.5


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
async def test_x1_the_split_into_tokens_does_not_matter(size, autojump_clock):
    sentences = ["Dr. Lee paid 3.50 at 10:30 on example.com/a.b today.", "好的。", "谢谢！"]
    text = f"{sentences[0]} {sentences[1]}{sentences[2]}"
    voice = await spoken(*(text[at : at + size] for at in range(0, len(text), size)))
    assert voice.pieces == sentences


async def test_x2_users_supply_their_own_splitters(autojump_clock):
    class Bars(SentenceSplitter):
        def push(self, text):
            return text.split("|")

    class Own(Agent):
        greeting = count_to(20)

        def split_words(self, text):
            return list(text.replace(" ", ""))

    class Barred(Agent):
        def sentence_splitter(self):
            return Bars()

    assert (await spoken("a. b|c", agent=Barred())).pieces == ["a. b", "c"]
    script = {"user": [says(2, 2.3, "Stop")], "options": {"interruption.min_words": 3}}
    assert (await simulate(script, Own())).lines[-1] == "user: Stop"


async def test_x3_markdown_and_emoji_are_not_read_aloud(autojump_clock):
    voice = await spoken("# Menu\n", "Try **the", "** `snake_case` [soup](https://example.com) 🙂")
    words = " ".join(voice.pieces).replace(".", "").split()
    assert words == ["Menu", "Try", "the", "snake_case", "soup"]


TOOL_TURN = {
    "tool": [{"name": "a", "returns": "found", "delay": 1}],
    "reply": [calls("Hi.", "a"), OKAY],
}


@pytest.mark.parametrize(
    ("change", "latency"),
    [
        ({}, 0.7),
        ({"options": {"preemptive_generation.enabled": False}}, 1.0),
        ({"options": {"preemptive_generation.preemptive_tts": True}}, 0.7),
        ({"agent": {"turn_hook": {"delay": 1}}}, 1.7),
        ({"reply": [Reply(text="Okay.", ttft=2)]}, 2.4),
        ({"reply": [Reply(error="retryable", times=1), OKAY]}, 0.9),
        ({"user": [HI, says(2.6, 2.9)]}, 1.4),
        (TOOL_TURN, 2.0),
    ],
)
async def test_m1_the_breakdown_adds_up_to_the_latency(change, latency, autojump_clock):
    result = await simulate({**EXCHANGE, **change})
    parts = dict(result.history[-1].metrics)
    assert parts.pop("e2e_latency") == pytest.approx(latency)
    assert parts.pop("started_speaking_at") == pytest.approx(2 + latency)
    assert parts.pop("stopped_speaking_at") == pytest.approx(2.5 + latency)
    assert {"llm_node_ttft", "tts_node_ttfb"} <= set(parts) and min(parts.values()) >= 0
    assert sum(parts.values()) == pytest.approx(latency)
