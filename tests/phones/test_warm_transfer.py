"""Each way that a warm transfer can end, over loopback sockets to the stand-in."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
import trio
from phones_kit import DESK, llm, serving, until

from trio_agent import Agent, RunContext, function_tool
from trio_agent.phones import TransferFailed
from trio_agent.testing.carrier import tone_graph
from trio_agent.trace import read_trace, replay

BRIEFING = "Sam has a secret."


class FrontDesk(Agent):
    failure = None

    @function_tool
    async def transfer(self, context: RunContext) -> None:
        """Put the caller through."""
        try:
            await context.session.transfer(DESK, briefing=BRIEFING, question="OK?", ring_timeout=3)
        except TransferFailed as failure:
            self.failure = failure
            raise


@asynccontextmanager
async def transferring(colleague, **settings):
    """Yields once the colleague's phone rings. Leaving it checks that no leg is left up."""
    model = llm(
        {"on": "A person*", "calls": [{"name": "transfer", "arguments": {}}]},
        {"on": "The transfer did not*", "text": "Sorry."},
    )
    agent = FrontDesk()
    async with serving(lambda call: call.answer(agent), tone_graph(model), **settings) as (
        carrier,
        server,
    ):
        if colleague:
            carrier.numbers[DESK] = colleague
        caller = carrier.call(server.url)
        await caller.say("A person!")
        await until(lambda: len(carrier.phones) == 2)
        yield carrier, caller, agent
        caller.hang_up()
        await until(lambda: not server.calls)
        await trio.sleep(0.1)
        assert carrier.live == []
    assert "secret" not in caller.heard


def answers(reply):
    async def script(phone):
        await phone.say("Hello?")
        await phone.listen("OK?")
        phone.press(reply) if reply.isdigit() else await phone.say(reply)

    return script


async def machine(phone):
    await phone.say("Leave a message.")


async def hangs_up(phone):
    await phone.say("Hello?")
    await trio.sleep(1)
    phone.hang_up()


def longest_silence(phone):
    frames = phone.audio.samples.reshape(-1, 160)
    return np.diff(np.flatnonzero(np.abs(frames).max(axis=1) > 100)).max() / 50


@pytest.mark.parametrize(("reply", "first_to_leave"), [("Yes.", 0), ("1", 1)])
async def test_the_two_are_joined_until_either_hangs_up(autojump_clock, reply, first_to_leave):
    async with transferring(answers(reply)) as (carrier, caller, agent):
        await agent.session.wait_closed()
        await trio.sleep(3)
        colleague = carrier.phones[1]
        assert (caller.joined_with, carrier.live) == (colleague, [caller, colleague])
        assert (agent.session.close_reason, agent.failure) == ("transferred", None)
        assert colleague.heard == f"{BRIEFING} OK?"
        assert longest_silence(caller) < 0.2
        carrier.phones[first_to_leave].hang_up()
        await until(lambda: not carrier.live)


@pytest.mark.parametrize(
    ("colleague", "reason"),
    [
        (answers("No, at lunch."), "declined"),
        (answers("2"), "declined"),
        (machine, "voicemail"),
        (hangs_up, "colleague_left"),
        (lambda phone: phone.wait_ended(), "no_answer"),
        ("no_answer", "no_answer"),
        ("busy", "busy"),
        (None, "failed"),
    ],
)
async def test_otherwise_the_agent_comes_back_and_knows_why(autojump_clock, colleague, reason):
    async with transferring(colleague) as (carrier, caller, agent):
        await until(lambda: agent.failure)
        assert (agent.failure.reason, carrier.live) == (reason, [caller])
        assert (await caller.listen("Sorry.")).endswith("Thank you for holding. Sorry.")
        assert longest_silence(caller) < 1
        await caller.say("Fine.")
        assert await caller.listen() == "Noted."
        if reason == "voicemail":
            assert carrier.phones[1].heard == ""
        if agent.failure.said:
            assert 'They said: "No, at lunch."' in str(agent.failure)


@pytest.mark.parametrize("after", [0, 0.5, 2, 3, 4.3])
@pytest.mark.parametrize("who", ["caller", "colleague"])
async def test_a_hang_up_at_any_time(autojump_clock, who, after):
    async with transferring(answers("Yes.")) as (carrier, caller, agent):
        await trio.sleep(after)
        await check_after_hang_up(carrier, caller, agent, who)


async def check_after_hang_up(carrier, caller, agent, who):
    (caller if who == "caller" else carrier.phones[1]).hang_up()
    await trio.sleep(6)
    if who == "colleague" and caller.joined_with is None:
        assert (carrier.live, caller.heard[-6:]) == ([caller], "Sorry.")
    else:
        assert (carrier.live, agent.session.close_reason is None) == ([], False)


@pytest.mark.parametrize("before_request", [True, False])
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("who", ["caller", "colleague"])
async def test_a_hang_up_between_the_requests_that_join_them(
    autojump_clock, monkeypatch, who, step, before_request
):
    async with transferring(answers("1")) as (carrier, caller, agent):
        leaver, respond, steps = carrier.phones[who == "colleague"], carrier._respond, []

        def respond_and_hang_up(head, form):
            steps.extend(each for each in form.get("Twiml", []) if "Conference" in each)
            if len(steps) == step and before_request:
                leaver.hang_up()
            answer = respond(head, form)
            if len(steps) == step:
                leaver.hang_up()
            return answer

        monkeypatch.setattr(carrier, "_respond", respond_and_hang_up)
        await leaver.wait_ended()
        await check_after_hang_up(carrier, caller, agent, who)


async def test_lost_answers_and_callbacks_do_not_stop_a_transfer(autojump_clock):
    async with transferring(answers("1")) as (carrier, caller, agent):
        carrier.loses_answers, carrier.callbacks = True, "lost"
        await agent.session.wait_closed()
        await trio.sleep(1)
        assert carrier.live == [caller, caller.joined_with]


async def test_closing_the_session_meanwhile_ends_both_calls(autojump_clock):
    async with transferring(lambda phone: phone.wait_ended()) as (carrier, _, agent):
        await trio.sleep(1)
        agent.session.close(drain=False)
        await trio.sleep(2)
        assert carrier.live == []


async def test_a_recorded_call_has_nothing_of_the_briefing_and_replays(autojump_clock, tmp_path):
    async with transferring(answers("2"), out=tmp_path) as (_, caller, _):
        await caller.listen("Sorry.")
    [folder] = await trio.Path(tmp_path).iterdir()
    assert "secret" not in await (folder / "trace.jsonl").read_text()
    assert (await trio.to_thread.run_sync(replay, read_trace(folder))).same
