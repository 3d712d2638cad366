"""Typed turns, for testing prompts."""

import pytest
import trio

from trio_agent import Agent, end_call, function_tool
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.testing import ExpectationError, Reply, open_chat


class Billing(Agent):
    greeting = "Billing here."


class Host(Agent):
    greeting = "Hello."
    tools = (end_call,)

    @function_tool
    async def book(self, people: int, day: str):
        await trio.sleep(30)
        return "booked"

    @function_tool
    async def billing(self):
        return Billing()


LLM = ScriptedLLM(
    replies=[
        Reply(on="Book*", calls=[{"name": "book", "arguments": {"people": 2, "day": "Friday"}}]),
        Reply(on="booked", text="See you on Friday."),
        Reply(on="full", text="We are full."),
        Reply(on="Bill*", calls=[{"name": "billing"}]),
        Reply(on="Bye.", text="Good bye.", calls=[{"name": end_call.name}]),
        Reply(on="Break.", error="fatal"),
    ]
)


async def test_each_turn_holds_its_own_calls_and_replies(autojump_clock):
    async with open_chat(Host(), LLM) as chat:
        assert chat.greeting.reply == "Hello."
        turn = await chat.send("Book for two.")
        assert turn.calls == [("book", {"people": 2, "day": "Friday"})]
        turn.check_call("book", day="Fri*").check_reply("friday", lacks=["hello"])
        turn = await chat.send("Bill me.")
        turn.check_handoff("Billing").check_no_calls("book").check_reply("billing here")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        (lambda turn: turn.check_call("book", people=3), "no call of book with {'people': 3}"),
        (lambda turn: turn.check_call("billing"), "no call of billing"),
        (lambda turn: turn.check_no_calls(), "unwanted calls"),
        (lambda turn: turn.check_reply("Friday"), "the reply lacks 'Friday'"),
        (lambda turn: turn.check_reply(lacks=["FULL"]), "the reply has 'FULL'"),
        (lambda turn: turn.check_handoff("Billing"), "no handoff to Billing"),
    ],
)
async def test_a_failed_check_shows_the_turn(check, message, autojump_clock):
    with pytest.raises(ExpectationError) as caught:
        async with open_chat(Host(), LLM, fakes={"book": "full"}) as chat:
            check(await chat.send("Book for two."))
    assert message in str(caught.value) and "assistant: We are full." in str(caught.value)


async def test_a_failed_llm_fails_the_test(autojump_clock):
    async with open_chat(Host(), LLM) as chat:
        with pytest.raises(ExpectationError, match="llm failed"):
            await chat.send("Break.")


async def test_a_turn_can_end_the_call(autojump_clock):
    async with open_chat(Host(), LLM) as chat:
        (await chat.send("Bye.")).check_reply("good bye").check_call(end_call.name)
        with pytest.raises(ExpectationError, match="the call has closed"):
            await chat.send("Wait.")


@pytest.mark.models
async def test_the_local_model_answers_typed_turns():
    options = {"timeouts": {"llm_first_token": 120, "stream_idle": 120}}
    async with open_chat(Agent("Answer in one short sentence."), "local", options=options) as chat:
        (await chat.send("What is the capital of France?")).check_reply("Paris").check_no_calls()
