"""Updates are atomic, tasks and handoffs inherit by one rule, and what is replaced is closed."""

from contextlib import asynccontextmanager

import numpy as np
import pytest
import trio
from conversation_kit import OKAY, Echo, Voice, calls, errors, says, spoken, typing, with_tool

from trio_agent import Agent, AudioFrame, ConfigError, Toolset, TurnModel, function_tool
from trio_agent.testing import open_simulation, simulate


async def test_a_provider_that_cannot_open_changes_nothing(autojump_clock):
    first, later = Voice(), Voice()
    async with open_simulation(typing("a", "b"), providers={"tts": first}) as sim:
        llm = sim.session.llm
        with pytest.raises(OSError, match="no route"):
            await sim.session.update_providers(llm=None, tts=Voice(fails_to_open=True))
        assert (sim.session.tts, sim.session.llm) == (first, llm)
        sim.session.update_agent(Agent(name="Next"))
        await sim.sleep_until(5)
        await sim.session.update_providers(tts=later)
    assert (len(first.languages), len(later.languages)) == (1, 1)
    assert [source for source, _ in errors(sim.result)] == ["update"]


async def test_refused_options_bring_no_turn_model(autojump_clock):
    class Model(TurnModel):
        async def predict(self, question):
            raise AssertionError("it was refused")

    async with open_simulation({"user": [says(1, "Hi.")], "reply": [OKAY]}) as sim:
        with pytest.raises(ConfigError, match="max_tool_steps"):
            sim.session.update_options(turn_detection=Model(), max_tool_steps=-1)
        await sim.sleep_until(0.5)
        assert sim.session.options.turn_detection == "vad"


async def test_refused_tools_leave_the_old_ones(autojump_clock):
    async def work():
        pass

    agent = Agent(tools=[work])
    async with open_simulation(typing("a"), agent) as sim:
        with pytest.raises(ConfigError, match="two tools"):
            agent.update_tools([work, work])
        await agent.update_instructions("Be brief.")
    assert [tool.name for tool in sim.result.requests[0].tools] == ["work"]


async def test_updates_apply_in_the_order_asked(autojump_clock):
    class Slow(Voice):
        async def prepare(self, runtime):
            await trio.sleep(2)

    slow, quick = Slow(), Voice()
    async with open_simulation(typing()) as sim:
        sim.session.update_providers(tts=slow)
        await sim.session.update_providers(tts=quick)
        await trio.sleep(0.1)
        assert (sim.session.tts, slow.is_open) == (quick, False)


async def test_providers_that_a_task_updates_stay(autojump_clock):
    voice = Voice()

    class Switch(Echo):
        async def on_enter(self):
            await self.session.update_providers(tts=voice)

    async def work():
        return await Switch()

    result = await simulate(typing("go", "x", reply=[calls("go", "work"), OKAY]), with_tool(work))
    assert (spoken(result), len(voice.languages)) == (["Okay."], 1)


@pytest.mark.parametrize("by_handoff", [False, True])
async def test_replaced_providers_close(autojump_clock, by_handoff):
    voices = [Voice() for _ in range(10)]
    async with open_simulation(typing()) as sim:
        for voice in voices:
            if by_handoff:
                sim.session.update_agent(Agent(tts=voice))
            else:
                await sim.session.update_providers(tts=voice)
            await sim.session.say("Hello.")
        assert [voice.is_open for voice in voices] == [False] * 9 + [True]
    assert (errors(sim.result), voices[-1].is_open) == ([], False)


async def test_a_replaced_voice_finishes_its_speech_first(autojump_clock):
    old = Voice()
    async with open_simulation(typing(), providers={"tts": old}) as sim:
        speech = sim.session.say("word " * 20)
        await trio.sleep(0.05)
        await sim.session.update_providers(tts=Voice())
        await trio.sleep(1)
        assert old.is_open
        assert (await speech).outcome == "played"
        await trio.sleep(0.01)
        assert not old.is_open


async def test_a_replaced_toolset_closes_when_its_call_returns(autojump_clock):
    steps = []

    class Shop(Toolset):
        @asynccontextmanager
        async def open(self):
            async def work():
                agent.update_tools([])
                await trio.sleep(2)
                steps.append("returned")

            yield [function_tool(work)]
            steps.append("closed")

    agent = Agent(tools=[Shop()])
    async with open_simulation(typing("go", reply=[calls("go", "work")]), agent) as sim:
        await sim.sleep_until(4)
        assert steps == ["returned", "closed"]


async def test_the_language_stays_unless_a_newcomer_has_its_own(autojump_clock):
    voice, first = Voice(), Agent(language="en")
    async with open_simulation(typing(), first, providers={"tts": voice}) as sim:
        await first.update_language("es")
        for agent in (Agent(), Agent(language="fr"), Agent(), first):
            sim.session.update_agent(agent)
            await sim.session.say("Hola.")
    assert voice.languages == ["es", "fr", "es", "es"]


@pytest.mark.parametrize(("updates", "after"), [(True, "es"), (False, "en")])
async def test_a_tasks_language(autojump_clock, updates, after):
    class Spanish(Echo):
        async def on_enter(self):
            if updates:
                await self.update_language("es")
            self.session.say("Hola.")

    async def work():
        return await Spanish(language=None if updates else "es")

    voice, agent = Voice(), Agent(tools=[work], language="en")
    await simulate(
        typing("go", "x", reply=[calls("go", "work"), OKAY]), agent, providers={"tts": voice}
    )
    assert voice.languages == ["es", after]


async def test_an_update_in_on_exit_reaches_the_successor(autojump_clock):
    class Leaving(Agent):
        async def on_exit(self):
            await self.update_language("de")

    voice = Voice()
    async with open_simulation(typing(), Leaving(), providers={"tts": voice}) as sim:
        sim.session.update_agent(Agent(greeting="Hallo."))
    assert voice.languages == ["de"]


async def test_a_task_inherits_nodes_and_hold_audio(autojump_clock):
    heard = []

    class Slow(Echo):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            pass

        @function_tool
        async def work(self):
            await trio.sleep(3)
            self.complete("done")

    class Parent(Agent):
        hold_audio = AudioFrame(np.full(2400, 3000, np.int16), 24000)

        async def on_enter(self):
            await Slow(greeting="Yes?")

        async def tts_node(self, text):
            async def noted():
                async for sentence in text:
                    heard.append(sentence)
                    yield sentence

            async for frame in super().tts_node(noted()):
                yield frame

    result = await simulate(typing("go", reply=[calls("go", "work")]), Parent())
    assert heard == ["Yes?"]
    assert any(end - start > 2 for start, end in result.audible)


@pytest.mark.parametrize("head_start", [0, 0.3])
async def test_parallel_tools_ask_in_the_models_order(autojump_clock, head_start):
    async def one():
        await trio.sleep(head_start)
        return await Echo(greeting="First?") + await Echo(greeting="Second?")

    async def two():
        return await Echo(greeting="Third?")

    scenario = typing("go", "a", "b", "c", reply=[calls("go", "one", "two"), OKAY])
    for _ in range(5):
        result = await simulate(scenario, Agent(tools=[two, one]))
        assert spoken(result) == ["First?", "Second?", "Third?", "Okay."]


async def test_a_graceful_close_keeps_a_final_that_is_on_its_way(autojump_clock):
    async with open_simulation({"user": [says(1, "One more thing.", stt_delay=1.2)]}) as sim:
        await sim.sleep_until(2.1)
        sim.session.close()
    assert sim.result.lines == ["user: One more thing."]
    assert sim.result.times("close") == [3.2]


async def test_usage_is_summed_for_each_provider(autojump_clock):
    async with open_simulation(typing("a", "b")) as sim:
        pass
    models = {each.stage: each for each in sim.session.usage.models}
    assert (models["llm"].requests, models["tts"].characters) == (2, 10)
    assert sim.result.find("metrics_collected")[-1].metrics == sim.session.usage
