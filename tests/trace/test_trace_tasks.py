"""Calls that use tasks, as scenarios and as exported tests."""

import pytest
import trio
from traced_calls import record, says

from trio_agent import Agent, AgentTask, ConfigError, StopResponse, function_tool
from trio_agent.tasks import AskDigits, AskYesNo
from trio_agent.testing import Scenario, simulate
from trio_agent.trace import export_scenario, replay


class Colour(AgentTask[str]):
    """Talks through the LLM, and ends by a tool."""

    async def on_enter(self):
        self.session.generate_reply(instructions="Ask for a colour.")

    @function_tool
    async def choose(self) -> None:
        """Note the colour."""
        self.complete("red")


class Code(AgentTask[str]):
    """Refers questions to its parent."""

    async def on_enter(self):
        self.session.say("Your code?", private=False)

    on_resume = on_enter

    async def on_user_turn_completed(self, turn_ctx, new_message):
        if "?" in new_message.text:
            self.refer_to_parent(said=new_message.text if self.private else None)
        else:
            self.complete("paid")
        raise StopResponse


class Shop(Agent):
    @function_tool
    async def code(self) -> str:
        """Ask for a code."""
        return await Code()

    @function_tool
    async def secret(self) -> str:
        """Ask for it privately."""
        return await Code(private=True)

    @function_tool(timeout=2)
    async def impatient(self) -> str:
        """Wait behind another tool's task for longer than the timeout."""
        return await Code()

    @function_tool
    async def pay(self) -> str:
        """Take a payment."""
        await trio.sleep(0.4)
        return "paid" if await AskYesNo("Shall I pay?") else "unpaid"

    @function_tool
    async def unlock(self) -> str:
        """Ask two things."""
        await AskDigits("Your code?", length=2)
        return "paid" if await AskYesNo("Shall I pay?") else "unpaid"

    @function_tool
    async def paint(self) -> str:
        """Ask for a colour."""
        return await Colour()

    @function_tool
    async def hurry(self) -> str:
        """Ask, but not for long."""
        with trio.move_on_after(3):
            await AskYesNo("Shall I pay?")
        return "paid"


class Consent(Agent):
    async def on_enter(self):
        self.session.say("Good." if await AskYesNo("May I record?") else "Pity.")


class Checker(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        if "pay" in new_message.text:
            await AskYesNo("Are you sure?")


def calling(tool, /, *user, **tables):
    replies = [
        {"on": "Go on*", "calls": [{"name": name} for name in tool.split()]},
        {"on": "Must I*", "calls": [{"name": "leave_question"}]},
        {"on": "Ask for*", "text": "Which colour?"},
        {"on": "Red*", "calls": [{"name": "choose"}]},
        {"text": "That is done."},
    ]
    return {"user": [says(0.5, "Go on, pay."), *user], "reply": replies, **tables}


KEYS = [{"at": 5, "do": "keys", "text": "42#"}]
CALLS = {
    "asked again": (Shop, calling("pay", says(5, "Hmm what?"), says(14, "Yes please."))),
    "two tasks": (Shop, calling("unlock", *(says(t, "Yes.") for t in (12, 18)), action=KEYS)),
    "by the LLM": (Shop, calling("paint", says(5, "Red, please."), says(12, "Thank you."))),
    "referred": (Shop, calling("code", says(5, "Why?"), says(14, "One two."))),
    "referred privately": (Shop, calling("secret", says(5, "Why?"), says(14, "One two."))),
    "declined": (Shop, calling("code", says(5, "Must I?"), says(14, "Thank you."))),
    "queued": (Shop, calling("code impatient", says(7, "One."), says(12, "Two."))),
    "given up": (Shop, calling("hurry", says(12, "Thank you."))),
    "hung up": (Shop, calling("pay", until=6)),
    "on entering": (
        Consent,
        {"user": [says(3, "Yes."), says(8, "Hi.")], "reply": [{"text": "Hi"}]},
    ),
    "in a hook": (Checker, calling("none", says(5, "Yes."), says(12, "Thank you."))),
}


@pytest.mark.parametrize(
    ("name", "private"), [*((name, False) for name in CALLS), ("two tasks", True), ("queued", True)]
)
def test_a_call_with_tasks_replays_and_exports(name, private, tmp_path, trace_only):
    agent, scenario = CALLS[name]
    _, trace = record(scenario, tmp_path, agent(), options={"recording.private": private})
    assert trace.of_type("task_over") and replay(trace).same
    assert export_scenario(trace, tmp_path / "test.toml") == []
    assert (tmp_path / "test.toml").read_text().count("task = ") == len(trace.of_type("begin_task"))


async def test_a_scripted_task_has_the_call_until_it_completes(autojump_clock):
    runs = [{"stop": True, "say": "Again?"}, {"stop": True, "complete": True}]
    scenario = calling(
        "pay",
        says(5, "What?"),
        says(9, "Yes."),
        tool=[{"name": "pay", "steps": [{"task": "Ask"}], "returns": "paid", "timeout": 2}],
        agents={"Ask": {"greeting": "Sure?", "turn_hook": {"runs": runs}}},
    )
    assert (await simulate(scenario)).lines[1:] == [
        "call: pay",
        "assistant: Sure?",
        "user: What?",
        "assistant: Again?",
        "user: Yes.",
        "output: paid",
        "assistant: That is done.",
    ]


@pytest.mark.parametrize(
    ("tables", "complaint"),
    [
        ({"agent": {"steps": [{"task": "Ask"}]}}, "'Ask' is not defined"),
        ({"tool": [{"name": "a", "runs": [{"steps": [{"task": "B"}]}]}]}, "'B' is not defined"),
        ({"tool": [{"name": "a", "steps": [{"delay": 1}]}]}, "either 'task' or 'update'"),
        ({"agent": {"turn_hook": {"steps": [{"update": "Hm"}]}}}, "only a tool's step"),
    ],
)
def test_a_wrong_step_is_named(tables, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Scenario.from_dict(tables)
