"""An `AgentTask` from every place that can await one, and every way that it can end."""

import pytest
import trio
from task_kit import Asker, calls, script, spoken

from trio_agent import Agent, AgentTask, StopResponse, TaskAborted, function_tool
from trio_agent.tasks import AskYesNo
from trio_agent.testing import open_simulation, simulate


class Echo(AgentTask[str]):
    """Gives the next thing that the caller says."""

    exits = 0

    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.complete(new_message.text)

    async def on_exit(self):
        self.exits += 1


def agent_with(body, options=None, **settings):
    return Agent(tools=[function_tool(name="ask", **settings)(body)], options=options)


def after(output):
    return [calls("go", "ask"), {"on": output, "text": "Noted."}]


def handoffs(result):
    return [item.new_agent for item in result.history if item.type == "agent_handoff"]


async def test_from_a_tool(autojump_clock):
    task = Echo(greeting="Colour?")

    async def ask():
        return await task

    result = await simulate(script("go", "red", reply=after("red")), agent_with(ask))
    lines = ["user: go", "call: ask*", "assistant: Colour?", "user: red", "output: red"]
    result.check(history=[*lines, "assistant: Noted."])
    assert (handoffs(result), task.exits) == (["Agent", "Echo", "Agent"], 1)


async def test_from_on_enter(autojump_clock):
    agent = Asker(Echo(greeting="Colour?"), Echo(greeting="Size?"))
    result = await simulate(
        script("red", "big", "hello", reply=[{"on": "hello", "text": "Hi."}]), agent
    )
    assert (agent.outcomes, spoken(result)) == (["red", "big"], ["Colour?", "Size?", "Hi."])


async def test_from_the_turn_hook_for_longer_than_its_timeout(autojump_clock):
    class Careful(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            if not await AskYesNo("Sure?"):
                raise StopResponse

    scenario = script("cancel", "no", "cancel", "yes", reply=[{"text": "Cancelled."}])
    result = await simulate(scenario, Careful(), options={"timeouts.turn_hook": 1})
    asking = ["user: cancel", "assistant: Sure?"]
    history = [*asking, "user: no", *asking, "user: yes", "assistant: Cancelled."]
    result.check(history=history, counts={"error": 0})


async def test_nested(autojump_clock):
    class Order(AgentTask[str]):
        async def on_enter(self):
            colour = await Echo(greeting="Colour?")
            self.complete(f"{await Echo(greeting='Size?')} {colour}")

    agent = Asker(Order())
    result = await simulate(script("red", "big"), agent)
    assert agent.outcomes == ["big red"]
    assert handoffs(result) == ["Asker", "Order", "Echo", "Order", "Echo", "Order", "Asker"]


async def test_two_at_once_take_turns(autojump_clock):
    answers = {}

    def asking(name):
        async def ask():
            answers[name] = await Echo(greeting=name)
            return "done"

        return function_tool(name=name)(ask)

    replies = [calls("go", "colour", "size"), {"on": "done", "text": "Noted."}]
    agent = Agent(tools=[asking("colour"), asking("size")])
    result = await simulate(script("go", "one", "two", reply=replies), agent)
    first, second, last = spoken(result)
    assert (answers, last) == ({first: "one", second: "two"}, "Noted.")


async def test_its_own_instructions_tools_and_options(autojump_clock):
    class Seat(AgentTask[str]):
        @function_tool
        async def choose(self):
            self.complete("window")

    async def ask():
        return await Seat("Ask for a seat.", options={"endpointing.min_delay": 2})

    replies = [*after("window"), calls("by the glass", "choose")]
    scenario = script("go", "by the glass", "thanks", reply=replies)
    result = await simulate(scenario, agent_with(ask, {"preemptive_generation.enabled": False}))
    assert [[tool.name for tool in each.tools] for each in result.requests] == [
        ["ask"],
        ["choose"],
        ["ask"],
        ["ask"],
    ]
    assert result.requests[1].items[0].text == "Ask for a seat."
    assert result.times("conversation_item_added", item={"role": "user"}) == [4.5, 12.0, 16.5]
    assert spoken(result) == ["Noted."]


async def test_the_tools_timeout_stands_still_and_then_runs_on(autojump_clock):
    answers = []

    async def ask():
        await trio.sleep(1)
        answers.append(await Echo())
        await trio.sleep_forever()

    scenario = script("go", None, "red", reply=after("*timed out*"))
    result = await simulate(scenario, agent_with(ask, timeout=3))
    assert (answers, spoken(result)) == (["red"], ["Noted."])
    assert result.times("function_tools_executed") == [16.5 + 2]


async def test_cancelling_the_wait_gives_the_conversation_back(autojump_clock):
    async def ask():
        with trio.move_on_after(2):
            await Echo()
        return "gave up"

    replies = [*after("gave up"), {"on": "hello", "text": "Hi."}]
    result = await simulate(script("go", "hello", reply=replies), agent_with(ask))
    assert spoken(result) == ["Noted.", "Hi."]


async def test_a_barge_in_on_its_question_does_not_cancel_the_tool(autojump_clock):
    async def ask():
        return await Echo(greeting="word " * 80)

    scenario = script("go", "red", reply=after("red"))
    result = await simulate(scenario, agent_with(ask, cancellable=True))
    assert result.find("playback_finished")[0].interrupted
    assert spoken(result)[1:] == ["Noted."]


async def test_an_exception_can_be_its_result(autojump_clock):
    class Refusing(AgentTask[str]):
        async def on_enter(self):
            self.complete(KeyError("none left"))

    async def ask():
        with pytest.raises(KeyError):
            await Refusing()
        return "raised"

    result = await simulate(script("go", reply=after("raised")), agent_with(ask))
    assert spoken(result) == ["Noted."]


@pytest.mark.parametrize("ending", ["hang_up", "close"])
async def test_the_call_ends_in_the_middle(autojump_clock, ending):
    inner, reasons = Echo(), []

    class Outer(AgentTask[str]):
        async def on_enter(self):
            self.complete(await inner)

    async def ask():
        for task in (Outer(), Echo()):
            try:
                await task
            except TaskAborted as error:
                reasons.append(error.reason)

    scenario = script("go", reply=after("*"), action=[{"at": 8, "do": ending}])
    result = await simulate(scenario, agent_with(ask))
    assert (reasons, inner.exits) == (["closed", "closed"], 1)
    assert (result.times("close"), result.find("error")) == ([8.0], [])


async def test_a_handoff_in_the_middle(autojump_clock):
    async def ask():
        return await AskYesNo("Sure?")

    replies = [calls("go", "ask"), {"on": "yes", "text": "Billing here."}]
    async with open_simulation(script("go", "yes", reply=replies), agent_with(ask)) as call:
        await call.sleep_until(7)
        call.session.update_agent(Agent(name="billing"))
    [output] = [item for item in call.result.history if item.type == "function_call_output"]
    assert output.is_error and "handoff" in output.output
    assert spoken(call.result) == ["Sure?", "Billing here."]
    assert handoffs(call.result)[-1] == "billing"


async def test_only_the_one_in_charge_deals_with_silence(autojump_clock):
    class Patient(Asker):
        async def on_user_idle(self, count):
            self.session.close(reason="silence")

    agent = Patient(AskYesNo("Ready?", attempts=2, silence_timeout=2))
    result = await simulate(script(), agent, options={"user_away_timeout": 5})
    assert spoken(result) == ["Ready?", "I didn't hear anything. Ready?"]
    assert (result.close_reason, result.times("close")) == ("silence", [4.8 + 5])
