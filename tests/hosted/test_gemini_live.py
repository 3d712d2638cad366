"""Gemini Live in real sessions: its own answers, tools, cuts, and one connection after another."""

from contextlib import asynccontextmanager

import pytest
import trio
from openai_driving import generate, opened
from pydantic import BaseModel
from test_hosted_conversations import FIRST, SECOND, Call, Caller
from vendor_live import STORY, Live, types
from vendor_servers import COUGH, KEY, serving, speech

from trio_agent import Agent, Graph, ProviderError, function_tool, open_session
from trio_agent.actors.messages.chat import ToolSchema
from trio_agent.providers.google import GoogleRealtime
from trio_agent.providers.google._live.schema import declaration_of
from trio_agent.testing import conformance


@asynccontextmanager
async def live(mind=lambda said: STORY if "table" in said else f"Heard {said or 'nothing'}."):
    async with serving(Live) as server:
        server.mind, server.handles = mind, {}
        yield server


def model(server, **settings):
    return GoogleRealtime(**{"base_url": server.url, "api_key": KEY} | settings)


def conversations(server):
    return [peer for peer in server.peers if peer.setup and not peer.reads_aloud]


async def hold_call(server, *parts, agent=None, cues=()):
    call = Call(Caller(*parts))
    graph = Graph(vad="energy", realtime={"use": "google", "base_url": server.url, "api_key": KEY})

    async def act():
        for time, action in cues:
            await trio.sleep_until(call.caller.call.deadline(time))
            action(session)

    with trio.fail_after(120):
        async with open_session(agent or Agent("Be kind."), call.caller, graph) as session:
            session.start_soon(act)
            call.events = [event async for event in session.events()]
    return call


def spoken(call):
    return [item.text.strip() for item in call.events[-1].history if item.type == "message"]


async def test_conformance(clock):
    async with live() as server:
        await conformance.check_stt(model(server), speech=speech(FIRST), says=FIRST)
        await conformance.check_llm(model(server))
        await conformance.check_tts(model(server))


async def test_a_greeting_a_tool_and_a_barge_in_need_one_connection(autojump_clock):
    @function_tool
    async def find(people: int | None = None) -> str:
        """Look for a table."""
        return STORY

    agent = Agent("Be kind.", greeting="Good day.", tools=[find])
    async with live() as server:
        call = await hold_call(server, 2, FIRST, 4, SECOND, 6, agent=agent)
    greeting, asked, cut, corrected, answer = spoken(call)
    assert (greeting, asked, corrected, answer) == ("Good day.", FIRST, SECOND, f"Heard {SECOND}.")
    assert STORY.startswith(cut) and 0 < len(cut) < len(STORY) / 2 and not call.of("error")
    (peer,) = conversations(server)
    # The server still believes that all of the story was told.
    assert peer.history == ["Good day.", FIRST, STORY, STORY, SECOND, answer]
    totals = call.of("metrics_collected")[-1].metrics
    assert totals.llm_prompt_tokens >= 50


async def test_a_long_reply_plays_out_and_a_cough_does_not_cut_it(autojump_clock):
    async with live() as server:
        call = await hold_call(server, 0.4, FIRST, 9, COUGH, 14, "hello", 4)
    assert spoken(call) == [FIRST, STORY.strip(), "hello", "Heard hello."]
    assert not call.of("error") and len(conversations(server)) == 1


async def test_a_cough_before_the_answer_begins_loses_no_answer(autojump_clock, monkeypatch):
    monkeypatch.setattr(Live, "latency", 1.0)
    async with live(lambda said: STORY) as server:
        call = await hold_call(server, 0.4, "hello", 1, COUGH, 20)
    assert spoken(call) == ["hello", STORY.strip()] and not call.of("error")
    assert server.peers[0].history == ["hello", "", STORY]


@pytest.mark.parametrize("ending", ["warning", "drop", "drop and forget"])
async def test_the_conversation_carries_on_across_connections(autojump_clock, ending):
    def end(_):
        if ending == "warning":
            return server.peers[0].tell(goAway={"timeLeft": "10s"})
        if "forget" in ending:
            server.handles.clear()
        server.drop()

    async with live() as server:
        moment = 1.6 if ending == "warning" else 3
        call = await hold_call(server, 0.4, "hello", 8, "two people", 5, cues=[(moment, end)])
    assert spoken(call) == ["hello", "Heard hello.", "two people", "Heard two people."]
    last = conversations(server)[-1]
    assert last.history == spoken(call)
    assert bool(last.setup["sessionResumption"]) == ("forget" not in ending)
    assert all(each.recoverable for each in call.of("error"))
    assert bool(call.of("error")) == (ending != "warning")


async def test_a_drop_in_mid_sentence_loses_no_word(autojump_clock):
    async with live() as server:
        call = await hold_call(server, 0.4, SECOND, 8, cues=[(1.2, lambda _: server.drop())])
    assert spoken(call) == [SECOND, f"Heard {SECOND}."]


async def test_typed_text_and_a_handoff(autojump_clock):
    @function_tool
    async def transfer() -> Agent:
        """Hand over."""
        return Agent("Be a waiter.")

    cues = [(0.5, lambda session: session.send_text("Hi"))]
    async with live(lambda said: "Fine.") as server:
        agent = Agent("Be kind.", tools=[transfer])
        call = await hold_call(server, 3, FIRST, 6, "hello", 4, agent=agent, cues=cues)
    assert spoken(call)[:3] == ["Hi", "Fine.", FIRST] and spoken(call)[-2:] == ["hello", "Fine."]
    last = conversations(server)[-1]
    assert last.setup["systemInstruction"] == {"parts": [{"text": "Be a waiter."}]}
    assert "tools" not in last.setup and FIRST in " ".join(last.history) and not call.of("error")


async def test_an_edited_turn_is_answered_as_edited(autojump_clock):
    class Editor(Agent):
        async def on_user_turn_completed(self, turn_ctx, new_message):
            new_message.text = "a secret"

    async with live() as server:
        call = await hold_call(server, 0.4, "hello", 6, agent=Editor("Be kind."))
    assert spoken(call) == conversations(server)[-1].history == ["a secret", "Heard a secret."]


async def test_a_result_that_comes_after_the_user_spoke_is_told_as_text(autojump_clock):
    @function_tool
    async def find() -> str:
        """Look for a table."""
        await trio.sleep(8)
        return "at nine"

    async with live() as server:
        call = await hold_call(server, 0.4, FIRST, 2, "hello", 14, agent=Agent("Hi.", tools=[find]))
    assert spoken(call)[:3] == [FIRST, "hello", "Heard hello."] and not call.of("error")
    assert spoken(call)[3].endswith("The result of find has arrived: at nine.")
    assert len(conversations(server)) == 1


async def test_each_fault_is_named(clock):
    async def fault(server, **settings):
        async with opened(model(server, **settings)) as llm:
            with pytest.raises(ProviderError) as caught:
                await generate(llm)
        return str(caught.value), caught.value.retryable

    async with live(lambda said: "") as server:
        assert await fault(server) == ("Google: the answer had no speech and no tool call", True)
        said, retryable = await fault(server, api_key="wrong")
        assert "API key was refused" in said and not retryable
        server.refusals.append((429, {}))
        assert "429" in (await fault(server))[0]
        server.stalled = True
        assert await fault(server) == ("Google: the session's setup was never confirmed", True)


def test_a_tools_schema_fits_the_subset():
    class Guest(BaseModel):
        age: int | None = None
        friends: list["Guest"]

    assert "parameters" not in declaration_of(ToolSchema("a", "b", {"properties": {}}))
    tool = ToolSchema(
        "seat",
        "",
        {
            "type": "object",
            "properties": {"guest": {"$ref": "#/$defs/Guest"}},
            "$defs": Guest.model_json_schema()["$defs"],
        },
    )
    guest = types.FunctionDeclaration(**declaration_of(tool)).parameters.properties["guest"]
    assert (guest.properties["age"].type, guest.properties["age"].nullable) == ("INTEGER", True)
    assert guest.properties["friends"].items.type == "OBJECT"
