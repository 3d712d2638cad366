"""What real applications and clients do to a served call, on the mock clock."""

import json
import logging

import pytest
import trio
from server_kit import memory_call, scripted_graph

from trio_agent import Agent, ProviderError, function_tool
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.server import CallRefused, JSONFormatter
from trio_agent.server._http import Refusal
from trio_agent.server._protocols.control import fit
from trio_agent.tasks import AskYesNo


def graph_with(tool):
    replies = [{"on": "Go.", "calls": [{"name": "work", "arguments": {}}]}, {"text": "Done."}]
    return scripted_graph(llm=ScriptedLLM(replies=replies)).with_agent(Agent(tools=[tool]))


@pytest.mark.parametrize(
    ("error", "swallowed", "code", "reason"),
    [
        (OSError("the database is down"), False, 1011, "error"),
        (OSError("the database is down"), True, 1011, "error"),
        (CallRefused("no such patient"), False, 4403, "refused: no such patient"),
    ],
)
async def test_a_task_that_raises_beside_the_answer_is_no_hang_up(
    autojump_clock, error, swallowed, code, reason
):
    async def look_up():
        await trio.sleep(1)
        raise error

    async def handle(call):
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(look_up)
                await call.answer()
        except* OSError:
            if not swallowed:
                raise
            await trio.sleep(100)

    async with memory_call(handler=handle) as client:
        closed = await client.closed()
        assert trio.current_time() < 2.1
    assert closed.code == code and closed.reason.startswith(reason)
    assert client.of("close")[0]["reason"] == "error"


async def test_a_handler_that_cancels_its_own_call_hangs_up(autojump_clock):
    async def handle(call):
        with trio.move_on_after(1):
            await call.answer()

    async with memory_call(handler=handle) as client:
        closed = await client.closed()
    assert (closed.code, closed.reason) == (1000, "hang_up")


async def test_a_caller_on_hold_is_not_idle_until_the_hold_is_over(autojump_clock):
    @function_tool
    async def work() -> str:
        """Take long."""
        await trio.sleep(25)
        return "done"

    async with memory_call(graph_with(work), limits={"idle_timeout": 8}) as client:
        client.send(type="text", text="Go.")
        finished = await client.until("playback_finished")
        assert (await client.closed()).reason.startswith("idle")
        assert trio.current_time() - finished["t"] == pytest.approx(8, abs=0.6)


async def test_an_agent_that_is_kept_on_hold_is_idle_only_once_the_line_stops(autojump_clock):
    graph = scripted_graph(options={"hold_turns": True})
    async with memory_call(graph, limits={"idle_timeout": 4}) as client:
        for _ in range(100):
            await trio.sleep(0.1)
            client.socket.send(bytes(3200))
        assert (await client.closed()).reason.startswith("idle")
        assert trio.current_time() == pytest.approx(14, abs=0.3)


async def test_a_caller_who_ignores_a_tools_question_is_idle(autojump_clock):
    @function_tool
    async def work() -> str:
        """Ask."""
        return str(await AskYesNo("Shall I?"))

    async with memory_call(graph_with(work), limits={"idle_timeout": 4}) as client:
        client.send(type="text", text="Go.")
        assert (await client.closed()).reason.startswith("idle")
        assert trio.current_time() < 8


async def test_a_handler_that_is_still_writing_holds_no_slot_but_delays_a_drain(autojump_clock):
    async def handle(call):
        await call.answer()
        await trio.sleep(20)

    async with memory_call(handler=handle, limits={"max_calls": 1}) as client:
        await client.until("call_started")
        with pytest.raises(Refusal, match="as many calls"):
            client.worker.admission.check()
        client.send(type="hang_up")
        await client.until("close")
        client.worker.admission.check()
        await client.worker.drain()
        assert trio.current_time() == pytest.approx(20, abs=0.1)


async def test_a_big_event_is_shortened_and_the_call_goes_on(autojump_clock):
    @function_tool
    async def work() -> str:
        """Fetch a page."""
        return "é" * 20_000

    limits = {"send_buffer": 1 << 16}
    async with memory_call(graph_with(work), all_events=True, limits=limits) as client:
        client.send(type="text", text="Go.")
        await client.until("playback_finished")
    [event] = client.of("function_tools_executed")
    assert event["truncated"] and event["function_call_outputs"][0]["output"].startswith("éé")
    assert len(json.dumps(event)) < 1 << 14


def test_a_long_history_keeps_its_end_and_any_message_fits():
    history = [{"text": f"turn {n}"} for n in range(5000)]
    close = json.loads(fit({"type": "close", "reason": "idle", "history": history}, 4000))
    assert (close["reason"], close["history"][-1]) == ("idle", history[-1])
    assert len(fit({"type": "custom", "data": dict.fromkeys(map(str, range(9999)))}, 100)) < 100


async def test_refused_messages_are_not_charged(autojump_clock):
    async with memory_call() as client:
        for _ in range(60):
            client.send(type="dtmf", digit="1")
        await trio.sleep(0.25)
        client.send(type="dtmf", digit="2")
        await client.until("dtmf_received", digit="2")
    assert len(client.of("dtmf_received")) == 31


async def test_a_providers_error_is_logged_with_its_cause_and_call(autojump_clock, caplog):
    class Refusing(ScriptedLLM):
        async def generate(self, request, chunks):
            raise ProviderError("the key was refused (401)", retryable=False)

    caplog.handler.setFormatter(JSONFormatter())
    with caplog.at_level(logging.WARNING):
        async with memory_call(scripted_graph(llm=Refusing())) as client:
            started = await client.until("call_started")
            client.send(type="text", text="Hello.")
            shown = await client.until("error")
    [line] = [json.loads(line) for line in caplog.text.splitlines() if "(401)" in line]
    assert line["call_id"] == started["call_id"] and "401" not in shown["message"]
