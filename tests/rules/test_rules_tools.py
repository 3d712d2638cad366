"""Tools and handoffs, as users write them."""

import enum
import threading

import pydantic
import pytest
import trio
from rule_kit import HI, OKAY, SpyTTS, calls, count_to, llm_that_says, now, says

from trio_agent import (
    Agent,
    RunContext,
    ToolError,
    ToolFlag,
    Toolset,
    end_call,
    function_tool,
)
from trio_agent.providers.scripted import ScriptedSTT
from trio_agent.testing import Action, Reply, open_simulation, simulate


class Room(enum.Enum):
    GARDEN = "garden"
    BAR = "bar"


class Guest(pydantic.BaseModel):
    name: str


def one_call(name, **arguments):
    call = {"name": name, "arguments": arguments}
    return {"user": [HI], "reply": [Reply(on="Hi.", calls=[call]), OKAY]}


async def test_l1_a_method_gets_a_schema_typed_arguments_and_the_context(autojump_clock):
    class Host(Agent):
        @function_tool
        async def book(self, context: RunContext, room: Room, guest: Guest, note: str = "none"):
            """Book a table."""
            context.userdata.extend([context.session is self.session, room, guest, note])
            return "booked"

    script = one_call("book", room="bar", guest={"name": "Ada"})
    result = await simulate(script, Host(), userdata=[])
    assert result.userdata == [True, Room.BAR, Guest(name="Ada"), "none"]
    (schema,) = result.requests[0].tools
    assert (schema.description, schema.parameters["required"]) == (
        "Book a table.",
        ["room", "guest"],
    )


async def test_l1_a_sync_tool_runs_in_a_thread_and_reaches_the_session_from_it(autojump_clock):
    def look(context: RunContext) -> bool:
        trio.from_thread.run_sync(context.session.say, "Looking.")
        return threading.current_thread() is not threading.main_thread()

    result = await simulate(one_call("look"), Agent(tools=[look]))
    assert {"assistant: Looking.", "output: true"} <= set(result.lines)


async def test_l1_a_thread_that_overruns_is_abandoned(autojump_clock):
    release = threading.Event()
    stuck = function_tool(lambda: release.wait(30), name="stuck", timeout=0.05)
    try:
        result = await simulate(one_call("stuck"), Agent(tools=[stuck]))
    finally:
        release.set()
    result.check(history=["user: Hi.", "call: stuck", "error: *unknown*", "assistant: Okay."])


async def test_l1_an_async_tool_that_overruns_is_cancelled(autojump_clock):
    @function_tool(timeout=2)
    async def stuck():
        try:
            await trio.sleep_forever()
        finally:
            ended.append(now())

    ended = []
    await simulate(one_call("stuck"), Agent(tools=[stuck]))
    assert ended == [4.5]


async def test_l2_a_tool_error_inside_a_group_reaches_the_model(autojump_clock):
    async def book():
        async with trio.open_nursery():
            raise ToolError("Fully booked.")

    assert "error: Fully booked." in (await simulate(one_call("book"), Agent(tools=[book]))).lines


async def test_l2_any_other_exception_is_logged_and_hidden(caplog, autojump_clock):
    async def book():
        raise KeyError("hunter2")

    result = await simulate(one_call("book"), Agent(tools=[book]))
    assert "error: An internal error occurred" in result.lines
    assert "hunter2" in caplog.text and "hunter2" not in repr(result.requests)


async def test_l4_a_flagged_toolset_is_hidden_only_from_its_own_agents_greeting(autojump_clock):
    class Greeter(Agent):
        async def on_enter(self):
            self.session.generate_reply(instructions="greet")
            await trio.sleep(20)

    hidden = Toolset([function_tool(lambda: None, name="hidden")], flags=ToolFlag.IGNORE_ON_ENTER)
    script = {
        "user": [says(5, 6, "Hi.")],
        "action": [Action(at=2, do="generate_reply", instructions="outside")],
    }
    (await simulate(script, Greeter(tools=[hidden]))).check(
        requests=[
            {"input": "greet", "tools": []},
            {"input": "outside", "tools": ["hidden"]},
            {"input": "Hi.", "tools": ["hidden"]},
        ]
    )


@pytest.mark.parametrize("by_returning", [True, False])
async def test_l6_other_calls_finish_then_exit_then_enter(by_returning, autojump_clock):
    class Second(Agent):
        async def on_enter(self):
            steps.append(("enter", now()))

    class First(Agent):
        @function_tool
        async def move(self):
            return Second() if by_returning else self.session.update_agent(Second())

        @function_tool
        async def save(self):
            await trio.sleep(2)
            return "saved"

        async def on_exit(self):
            steps.append(("exit", now(), self.session.history[-1].output))
            await trio.sleep(1)

    steps = []
    result = await simulate({"user": [HI], "reply": [calls("Hi.", "move", "save"), OKAY]}, First())
    assert steps == [("exit", 4.5, "saved"), ("enter", 5.5)]
    result.check(counts={"llm_request": 1, "error": 0})


async def test_l6_a_turn_during_a_slow_exit_is_answered_by_the_new_agent(autojump_clock):
    class Lingerer(Agent):
        async def on_exit(self):
            await trio.sleep(4)

    async with open_simulation({"user": [HI], "reply": [OKAY]}, Lingerer("Old.")) as sim:
        await sim.sleep_until(0.5)
        sim.session.update_agent(Agent("New."))
    sim.result.check(history=["user: Hi.", "assistant: Okay."], requests=[{"system": "New."}])


async def test_l6_an_agent_brings_its_own_providers_and_language(autojump_clock):
    voice, ears = SpyTTS(), ScriptedSTT(utterances=[says(5, 6, "Salut.")])
    french = Agent(stt=ears, llm=llm_that_says("Bonjour."), tts=voice, language="fr")
    async with open_simulation({"user": [HI, says(5, 6, "Sally.")], "reply": [OKAY]}) as sim:
        await sim.sleep_until(4)
        sim.session.update_agent(french)
    sim.result.check(
        history=["user: Hi.", "assistant: Okay.", "user: Salut.", "assistant: Bonjour."],
        events=[{"type": "user_input_transcribed", "transcript": "Salut.", "language": "fr"}],
    )
    assert (voice.pieces, voice.languages) == (["Bonjour."], ["fr"])


async def test_s2_a_tool_can_close_the_session_after_its_goodbye(autojump_clock):
    async def leave(context: RunContext):
        await context.session.say("Good bye.")
        context.session.close(reason="done")

    (await simulate(one_call("leave"), Agent(tools=[leave]))).check(
        history=["user: Hi.", "call: leave", "assistant: Good bye.", "output: *"],
        events=[{"type": "close", "t": 3.7, "reason": "done"}],
    )


async def test_s2_a_tool_awaits_speech_behind_its_own_preamble(autojump_clock):
    async def look(context: RunContext):
        await context.session.say("Still looking.")
        return "found"

    script = {"user": [HI], "reply": [calls("Hi.", "look", text=count_to(4)), OKAY]}
    result = await simulate(script, Agent(tools=[look]))
    assert [line for line in result.lines if line.startswith("assistant")] == [
        f"assistant: {text}" for text in (count_to(4), "Still looking.", "Okay.")
    ]


async def test_s2_every_hook_can_await_speech(autojump_clock):
    class Talker(Agent):
        async def on_enter(self):
            await self.session.say("In.")

        async def on_user_turn_completed(self, turn_ctx, new_message):
            await self.session.generate_reply(instructions="aside")

        async def on_exit(self):
            await self.session.say("Out.")

    script = {"user": [HI], "reply": [Reply(on="aside", text="Aside."), OKAY]}
    async with open_simulation(script, Talker()) as sim:
        await sim.sleep_until(6)
        sim.session.update_agent(Agent(greeting="Next."))
    said = [line.partition(": ")[2] for line in sim.result.lines]
    assert said == ["In.", "Hi.", "Aside.", "Okay.", "Out.", "Next."]


async def test_the_ready_made_tool_ends_the_call_after_the_goodbye(autojump_clock):
    script = {"user": [HI], "reply": [calls("Hi.", end_call.name, text="Good bye.")], "until": 30}
    result = await simulate(script, Agent(tools=[end_call]))
    assert "assistant: Good bye." in result.lines and result.times("close") == [3.7]
