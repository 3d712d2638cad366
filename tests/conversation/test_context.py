"""What the model sees: edits, limits, summaries and side requests."""

from typing import Literal

import pydantic
import pytest
import trio
from conversation_kit import (
    OKAY,
    AnsweringLLM,
    Echo,
    calls,
    errors,
    spoken,
    texts,
    typing,
    with_tool,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from trio_agent import Agent, ConfigError, ProviderError
from trio_agent.actors.errors import ContextOverflowError
from trio_agent.actors.messages.chat import (
    ChatMessage,
    FunctionCall,
    FunctionCallOutput,
    LLMRequest,
)
from trio_agent.actors.policy.tokens import count_request, fit
from trio_agent.testing import open_simulation, simulate

RULE = {"role": "system", "text": "Never swear."}


def without(items, text):
    return [item for item in items if getattr(item, "text", "") != text]


@pytest.mark.parametrize("way", ["method", "setter", "newcomer"])
async def test_a_removed_item_is_gone_for_good_and_history_is_whole(autojump_clock, way):
    agent = Agent("Be kind.")
    async with open_simulation(typing("a", "secret", "c"), agent) as sim:
        await sim.sleep_until(9)
        kept = without(agent.chat_ctx, "secret")
        if way == "method":
            await agent.update_chat_ctx(kept)
        elif way == "setter":
            agent.chat_ctx = kept
        sim.session.update_agent(Agent("Next.", chat_ctx=kept if way == "newcomer" else ()))
        await trio.sleep(1)
        sim.session.update_agent(last := Agent("Last."))
    assert texts(sim.result.requests[-1]) == ["Last.", "a", "Okay.", "Okay.", "c"]
    assert "secret" not in [message.text for message in last.chat_ctx.messages]
    assert "user: secret" in sim.result.lines


async def test_turns_that_come_during_an_edit_are_kept(autojump_clock):
    agent = Agent()
    async with open_simulation(typing("a", "b", "c"), agent) as sim:
        await sim.sleep_until(4)
        context = agent.chat_ctx
        context.items = without(context, "a")
        await sim.sleep_until(9)
        await agent.update_chat_ctx(context)
    assert texts(sim.result.requests[-1]) == ["Okay.", "b", "Okay.", "c"]


async def test_a_tool_that_clears_the_context_still_gets_its_follow_up(autojump_clock):
    async def work():
        await agent.update_chat_ctx([RULE])
        return "cleared"

    agent = with_tool(work)
    result = await simulate(typing("a", "go", reply=[calls("go", "work"), OKAY]), agent)
    assert texts(result.requests[-1]) == ["Never swear.", "call", "cleared"]


async def test_a_tasks_edit_ends_with_it(autojump_clock):
    class Narrow(Echo):
        async def on_enter(self):
            await self.update_chat_ctx([RULE])
            self.session.generate_reply()

    async def work():
        return await Narrow()

    result = await simulate(typing("go", "x", reply=[calls("go", "work"), OKAY]), with_tool(work))
    assert (texts(result.requests[1]), texts(result.requests[2])[0]) == (["Never swear."], "go")


@pytest.mark.parametrize("option", [{"max_history_items": 8}, {"context.max_tokens": 256}])
async def test_system_messages_are_never_trimmed(autojump_clock, option):
    agent = Agent("Be kind.", chat_ctx=[{"role": "user", "text": "old"}, RULE])
    result = await simulate(typing(*["some words here"] * 30, every=2), agent, options=option)
    last = texts(result.requests[-1])
    assert (last[:2], "old" in last, len(last) < 40) == (["Be kind.", "Never swear."], False, True)


@st.composite
def conversations(draw):
    items, running = [ChatMessage("system", "Be kind.")], []
    for kind, size in draw(st.lists(st.tuples(st.sampled_from("uaco"), st.integers(1, 900)))):
        if kind == "c":
            running.append(FunctionCall("look"))
            items.append(running[-1])
        elif kind == "o" and running:
            items.append(FunctionCallOutput(running.pop(0).call_id, "x" * size))
        else:
            items.append(ChatMessage("user" if kind == "u" else "assistant", "é1 " * size))
    ends = [FunctionCallOutput(call.call_id, "done") for call in running]
    return LLMRequest((*items, *ends, ChatMessage("user", "y" * draw(st.integers(1, 9000)))))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(conversations(), st.integers(100, 2000))
def test_a_request_fits_and_no_call_is_parted_from_its_result(request, limit):
    items = (fitted := fit(request, limit)).items
    assert count_request(fitted) <= limit
    assert (items[0], items[-1].id) == (request.items[0], request.items[-1].id)
    called, answered = (
        {item.call_id for item in items if isinstance(item, kind)}
        for kind in (FunctionCall, FunctionCallOutput)
    )
    assert called == answered


@pytest.mark.parametrize("was_cut", [False, True])
def test_a_result_outlasts_its_turn_until_a_reply_has_told_of_it(was_cut):
    call, result = FunctionCall("work", "{}", "c1"), FunctionCallOutput("c1", "found")
    reply, newest = ChatMessage("assistant", "So", was_cut), ChatMessage("user", "And?")
    request = LLMRequest((ChatMessage("user", "word " * 200), call, result, reply, newest))
    assert fit(request, 100).items == ((call, result, newest) if was_cut else (newest,))


async def test_the_limit_bounds_a_huge_result_and_what_a_node_adds(autojump_clock):
    class Retrieving(Agent):
        def llm_node(self, chat_ctx, tools):
            chat_ctx.items.insert(0, ChatMessage("assistant", "fact " * 2000))
            return super().llm_node(chat_ctx, tools)

    async def work():
        return "row, " * 9000

    scenario = typing("go", "go", reply=[calls("go", "work"), OKAY])
    result = await simulate(
        scenario, with_tool(work, Retrieving), options={"context.max_tokens": 400}
    )
    assert max(map(count_request, result.requests)) <= 400
    assert spoken(result) == ["Okay."] * 2


async def test_a_limit_that_cannot_be_met_is_reported_once(autojump_clock):
    result = await simulate(
        typing("a", "b"), Agent("rule " * 500), options={"context.max_tokens": 300}
    )
    assert ([source for source, _ in errors(result)], len(spoken(result))) == (["context"], 2)


@pytest.mark.parametrize("stated", [None, 300])
async def test_a_call_that_outgrows_the_model_is_trimmed_and_goes_on(autojump_clock, stated):
    async def answer(request):
        if len("".join(texts(request))) > 4 * 300:
            raise ContextOverflowError("too long", limit=stated)
        return "Fine."

    llm = AnsweringLLM(answer)
    result = await simulate(
        typing(*["words " * 20] * 40, "z" * 50_000, every=2), providers={"llm": llm}
    )
    assert (spoken(result), errors(result)) == (["Fine."] * 41, [])
    assert len(llm.requests) <= 41 + 4


async def test_summaries_keep_old_facts_and_delay_no_reply(autojump_clock):
    async def answer(request):
        if "Summarize" not in (prompt := texts(request)[-1]):
            return "Fine."
        await trio.sleep(3)
        return "The caller is Zelda." if "Zelda" in prompt else "Nothing."

    llm, options = AnsweringLLM(answer), {"context": {"max_tokens": 600, "summarize": True}}
    scenario = typing("I am Zelda.", *["tell me more about it"] * 200, every=2)
    result = await simulate(scenario, Agent("Be kind."), options=options, providers={"llm": llm})
    replies = [request for request in llm.requests if texts(request)[0] == "Be kind."]
    assert all("Zelda" in "".join(texts(request)) for request in replies)
    assert max(map(count_request, llm.requests)) <= 600
    assert {item.metrics["e2e_latency"] for item in result.history[2::2]} == {0.1}
    assert (len(result.lines), errors(result)) == (402, [])


async def test_a_failed_summary_is_reported_and_the_call_goes_on(autojump_clock):
    async def answer(request):
        if "Summarize" in texts(request)[-1]:
            raise ProviderError("no", retryable=False)
        return "Fine."

    options = {"context.summarize": True, "max_history_items": 10}
    result = await simulate(
        typing(*"abcdefgh"), options=options, providers={"llm": AnsweringLLM(answer)}
    )
    assert (spoken(result), {source for source, _ in errors(result)}) == (
        ["Fine."] * 8,
        {"summary"},
    )


def llm_that_says(*answers):
    queue = list(answers)

    async def answer(request):
        return queue.pop(0)

    return AnsweringLLM(answer)


class Mood(pydantic.BaseModel):
    happy: bool


@pytest.mark.parametrize(
    ("schema", "answers", "value"),
    [
        (None, [" Calm. "], "Calm."),
        (Mood, ['Sure:\n```json\n{"happy": true}\n```'], Mood(happy=True)),
        (Mood, ["Happy, I think.", '{"happy": false}'], Mood(happy=False)),
        (Literal["a", "b"], ['{"answer": "b"}'], "b"),
        (bool, ["true"], True),
        ({"type": "object", "required": ["n"]}, ["{}", '{"n": 1}'], {"n": 1}),
    ],
)
async def test_ask_is_neither_spoken_nor_stored(autojump_clock, schema, answers, value):
    llm = llm_that_says(*answers)
    async with open_simulation(typing("hi")) as sim:
        await sim.sleep_until(3)
        assert await sim.session.ask("Mood?", llm, schema) == value
    assert (texts(llm.requests[0])[:2], llm.requests[0].tools) == (["hi", "Okay."], ())
    assert sim.result.lines == ["user: hi", "assistant: Okay."]
    assert sum(m.requests for m in sim.session.usage.models if m.stage == "llm") == 1 + len(answers)


async def test_ask_fails_loudly_and_works_after_the_close(autojump_clock):
    async def hang(request):
        await trio.sleep_forever()

    async with open_simulation(typing(), providers={"llm": llm_that_says("x", "y", "Bye.")}) as sim:
        with pytest.raises(ProviderError, match="did not fit"):
            await sim.session.ask("Mood?", schema=Mood)
        with pytest.raises(ProviderError, match="no answer for 10 s"):
            await sim.session.ask("Mood?", AnsweringLLM(hang))
        with pytest.raises(ConfigError, match="gives no schema"):
            await sim.session.ask("Mood?", schema=Agent)
        sim.session.close()
        await sim.session.wait_closed()
        assert await sim.session.ask("Sum up.") == "Bye."
