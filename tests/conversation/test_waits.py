"""The caller never waits without a reason on record."""

import logging

import pytest
import trio
from conversation_kit import OKAY, QUICK, Voice, calls, errors, says, spoken, typing, with_tool

from trio_agent import Agent, ProviderError, StopResponse
from trio_agent.testing import open_simulation, simulate

GREETING = "This is the clinic, and this call is recorded."


@pytest.mark.parametrize("start", [0.0, 0.1, 0.3, 0.6])
@pytest.mark.parametrize("length", [0.3, 2.0])
async def test_a_greeting_outlasts_a_hello_at_its_start(autojump_clock, start, length):
    scenario = {"user": [says(start, "Hello?", length)], "reply": [OKAY]}
    result = await simulate(scenario, Agent(greeting=GREETING))
    assert result.lines == [f"assistant: {GREETING}", "user: Hello?", "assistant: Okay."]
    assert GREETING in [item.text for item in result.requests[-1].items]
    assert result.find("agent_false_interruption") == []


async def test_a_generated_greeting_outlasts_it_too(autojump_clock):
    class Host(Agent):
        async def on_enter(self):
            self.session.generate_reply(instructions="Greet.")

    reply = [{"on": "Greet.", "text": GREETING}, OKAY]
    result = await simulate({"user": [says(0.1, "Hello?", 0.5)], "reply": reply}, Host())
    assert spoken(result) == [GREETING, "Okay."]


async def test_a_later_barge_in_still_cuts_the_greeting(autojump_clock):
    result = await simulate(
        {"user": [says(1.5, "Stop.")], "reply": [OKAY]}, Agent(greeting=GREETING)
    )
    assert result.history[1].interrupted


async def test_a_sound_with_no_words_is_asked_again_three_times(autojump_clock):
    sounds = [says(3 + 5 * n, None) for n in range(4)]
    user = [*sounds, says(25, "Ann."), says(30, None)]
    scenario = {"tts": QUICK, "stt": {"reports_noise": True}, "user": user, "reply": [OKAY]}
    options = {"not_understood_message": "Pardon?"}
    result = await simulate(scenario, Agent(greeting="Name?"), options=options)
    assert [event.count for event in result.find("user_not_understood")] == [1, 2, 3, 4, 1]
    assert spoken(result) == ["Name?", *["Pardon?"] * 3, "Okay.", "Pardon?"]


async def test_a_cough_over_the_agent_is_no_answer(autojump_clock):
    scenario = {"stt": {"reports_noise": True}, "user": [says(1.5, None)]}
    assert (await simulate(scenario, Agent(greeting=GREETING))).find("user_not_understood") == []


class Silent(Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        raise StopResponse


async def work():
    pass


async def to_a_silent_agent():
    return Agent()


@pytest.mark.parametrize(
    ("agent", "reply", "reason"),
    [
        (Silent, OKAY, "stop_response"),
        (lambda: Agent(llm=None), OKAY, "no_llm"),
        (Agent, {"text": ""}, "empty_reply"),
        (lambda: Agent(tools=[work]), calls("go", "work"), "no_reply"),
        (lambda: with_tool(to_a_silent_agent), calls("go", "work"), "no_reply"),
    ],
)
async def test_a_turn_with_no_reply_says_why(autojump_clock, agent, reply, reason):
    result = await simulate(typing("go", reply=[reply], until=5), agent())
    (skipped,) = result.find("reply_skipped")
    assert (skipped.reason, skipped.item_id) == (reason, result.history[1].id)


async def test_an_answered_turn_is_not_skipped(autojump_clock):
    assert (await simulate(typing("a", "b"))).find("reply_skipped") == []


async def test_a_tools_crash_is_an_event_and_a_log_line_with_the_call(autojump_clock, caplog):
    async def crash():
        raise KeyError("row")

    async with open_simulation(
        typing("go", reply=[calls("go", "work"), OKAY]), with_tool(crash)
    ) as sim:
        pass
    assert errors(sim.result) == [("tool", "work: KeyError: 'row'")]
    assert f"tool error in call {sim.session.id}: work: KeyError: 'row'" in caplog.text
    assert {record.call_id for record in caplog.records} == {sim.session.id}


async def test_a_providers_fault_is_logged_with_its_cause(autojump_clock, caplog):
    class Refused(Voice):
        async def synthesize(self, text, chunks, language):
            raise ProviderError("the key was refused (401)", retryable=False)

    await simulate(typing("a"), providers={"tts": Refused()})
    assert any(r.levelno == logging.ERROR and "(401)" in r.getMessage() for r in caplog.records)


async def test_a_hung_voice_is_probed_and_never_costs_a_second_wait(autojump_clock):
    class Hung(Voice):
        async def synthesize(self, text, chunks, language):
            if trio.current_time() < 60:
                await trio.sleep_forever()
            await super().synthesize(text, chunks, language)

    first, second = Hung(), Voice()
    result = await simulate(typing(*"abcdefgh", every=20), providers={"tts": [first, second]})
    waits = [item.metrics["e2e_latency"] for item in result.history if getattr(item, "metrics", 0)]
    assert (waits[0] > 10, max(waits[1:]) < 1, len(errors(result))) == (True, True, 1)
    assert len(first.languages) > 1


async def test_latency_counts_across_a_handoff(autojump_clock):
    async def hand_off():
        await trio.sleep(6)
        return Agent(greeting="Billing.")

    result = await simulate(typing("go", reply=[calls("go", "work")]), with_tool(hand_off))
    assert result.history[-1].metrics["e2e_latency"] == result.times("playback_started")[0] - 1


async def test_held_turns_are_stored_and_cut_nothing(autojump_clock):
    scenario = {"user": [says(1, "Leave a message."), says(8, "Hello?")], "reply": [OKAY]}
    async with open_simulation(
        scenario, Agent(greeting=GREETING), options={"hold_turns": True}
    ) as sim:
        await sim.sleep_until(7)
        sim.session.update_options(hold_turns=False)
    assert spoken(sim.result) == [GREETING, "Okay."]
    assert (sim.result.lines[1], len(sim.result.requests)) == ("user: Leave a message.", 1)
