"""The application is never misled: a mistake is named, and a request does what it says."""

import gc
import json

import pydantic
import pytest
import trio
from conversation_kit import OKAY, Echo, calls, errors, says, typing, with_tool

from trio_agent import Agent, ConfigError, StopResponse, function_tool
from trio_agent.testing import open_simulation, simulate

GO = typing("go", reply=[calls("go", "work"), OKAY])


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: Agent, "the class Agent"),
        (object, "type object"),
        (lambda: {"rows": [object()]}, "type object"),
        (lambda: (Agent(), Agent()), "one agent"),
        (lambda: [Agent(), Agent()], "one agent"),
        (lambda: ("Passing you on.", Agent()), "(agent, result)"),
        (Echo, "await it"),
        (lambda: bool(Echo()), "await Echo(...)"),
    ],
)
async def test_a_tool_that_returns_nonsense_fails_by_name(autojump_clock, make, named):
    async def work():
        return make()

    result = await simulate(GO, with_tool(work))
    ((source, message),) = errors(result)
    assert (source, named in message) == ("tool", True)
    assert "output: An internal error occurred" in result.lines[2].replace("error:", "output:")


async def test_a_task_that_is_never_awaited_is_logged(autojump_clock, caplog):
    async def work():
        Echo()

    await simulate(GO, with_tool(work))
    gc.collect()
    assert "Echo was never awaited" in caplog.text


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("instruction", "instructions"),
        ("system_prompt", "instructions"),
        ("on_user_turn_complete", "on_user_turn_completed"),
        ("on_entered", "on_enter"),
        ("greting", "greeting"),
        ("tool", "tools"),
        ("ttsnode", "tts_node"),
    ],
)
async def test_a_misspelt_setting_or_hook_is_logged(autojump_clock, caplog, wrong, meant):
    await simulate(typing(), type("Host", (Agent,), {wrong: "x"})())
    assert f"Host.{wrong} is never used. Did you mean {meant!r}?" in caplog.text


async def test_an_agents_own_names_are_no_misspellings(autojump_clock, caplog):
    own = {"instructions": "Hi.", "instruction": "", "orders": [], "on_order": None, "names": []}
    await simulate(typing(), type("Host", (Agent,), own)())
    assert caplog.text == ""


@pytest.mark.parametrize(
    "setting", [{"instructions": ("a", "b")}, {"tools": len}, {"pronunciations": {"": "x"}}]
)
def test_a_setting_of_the_wrong_type_is_refused(setting):
    with pytest.raises(ConfigError, match=f"Agent.{next(iter(setting))} must be"):
        Agent(**setting)


async def test_a_hook_that_returns_an_agent_is_told_how_to_hand_off(autojump_clock):
    class Host(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            return Agent()

    assert "update_agent" in errors(await simulate(typing("a"), Host()))[0][1]


@pytest.mark.parametrize("preamble", ["", "word " * 30])
@pytest.mark.parametrize("force", [True, False])
async def test_an_interrupted_tools_result_is_stored_and_not_spoken(
    autojump_clock, preamble, force
):
    async def work():
        await trio.sleep(3)
        return "secret"

    scenario = typing("go", reply=[calls("go", "work", text=preamble), {"text": "It is secret."}])
    async with open_simulation(scenario, with_tool(work, filler="Hm.", filler_delay=2)) as sim:
        await sim.sleep_until(2)
        sim.session.interrupt(force=force)
    assert (sim.result.lines[-1], len(sim.result.requests)) == ("output: secret", 1)


async def test_no_turn_hook_runs_after_a_close(autojump_clock):
    class Guard(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            self.session.say("I must end this call now.", allow_interruptions=False)
            self.session.close()
            raise StopResponse

    result = await simulate({"user": [says(1, "Rude."), says(3, "Ruder.")]}, Guard())
    assert result.lines == ["user: Rude.", "assistant: I must end this call now.", "user: Ruder."]


async def test_a_turn_that_waited_for_the_hook_gets_no_unchecked_reply(autojump_clock):
    class Guard(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            await trio.sleep(2)
            self.session.close()
            raise StopResponse

    result = await simulate(typing("one", "two", every=1), Guard())
    assert (result.lines, result.requests) == (["user: one", "user: two"], [])


class Seat(pydantic.BaseModel):
    row: int
    side: str = "aisle"


@pytest.mark.parametrize(
    "arguments",
    [
        json.dumps({"seats": [{"row": 3, "side": None}]}),
        json.dumps(json.dumps({"seats": [{"row": 3}]})),
        json.dumps({"seats": json.dumps([{"row": 3, "side": None}])}),
    ],
)
async def test_arguments_as_models_really_write_them(arguments):
    @function_tool
    async def book(seats: list[Seat] | None = None):
        return seats

    assert await book.bind(arguments, None)() == [Seat(row=3)]


def test_null_for_a_required_nested_field_is_still_refused():
    @function_tool
    async def book(seat: Seat | None = None):
        pass

    with pytest.raises(Exception, match=r"seat.row: Field required"):
        book.bind('{"seat": {"row": null}}', None)


async def test_a_handle_knows_how_much_was_not_heard(autojump_clock):
    async with open_simulation(typing()) as sim:
        assert (await sim.session.say("Yes?")).unheard == 0
        speech = sim.session.say("word " * 30)
        await trio.sleep(1.1)
        speech.interrupt()
        assert (await speech).unheard == pytest.approx(2.0, abs=0.02)
