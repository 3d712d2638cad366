"""Dialling out, over loopback sockets to the stand-in."""

import httpx
import pytest
import trio
from attrs import evolve
from phones_kit import DESK, NUMBER, person, said, serving, until

from trio_agent import Agent, ConfigError
from trio_agent.server import Limits, TwilioAccount


async def test_a_call_carries_its_own_data_and_ends_with_the_agent(autojump_clock):
    async def handle(call):
        assert call.params["to"] == NUMBER
        greeting = f"{call.params['name']}, {call.userdata}."
        async with call.open_session(Agent(greeting=greeting)) as session:
            await until(lambda: said(session, "assistant"))

    async with serving(handle) as (carrier, server):
        carrier.numbers[NUMBER] = lambda phone: phone.say("Hello?")
        result = await server.dial("+1 (555) 555-0101", params={"name": "Jo & Co"}, userdata=7)
        assert (server.calls, carrier.live) == (0, [])
    assert (result.status, result.answered_by, result.session.userdata) == ("answered", "human", 7)
    assert carrier.phones[0].heard == "Jo & Co, 7."


@pytest.mark.parametrize("callbacks", ["in_order", "reversed_twice"])
@pytest.mark.parametrize("loses_answers", [False, True])
@pytest.mark.parametrize("status", ["busy", "no_answer", "failed", "answered"])
async def test_each_outcome_rings_once(autojump_clock, status, loses_answers, callbacks):
    async with serving() as (carrier, server):
        carrier.loses_answers, carrier.callbacks = loses_answers, callbacks
        if status != "failed":
            carrier.numbers[NUMBER] = person if status == "answered" else status
        result = await server.dial(NUMBER, Agent(greeting="Hi."), ring_timeout=2)
        assert trio.current_time() < 5
        await trio.sleep(1)
        assert (result.status, len(carrier.phones), carrier.live) == (status, 1, [])


@pytest.mark.parametrize(("loses_answers", "status"), [(False, "no_answer"), (True, "failed")])
async def test_with_no_callbacks_the_wait_is_bounded(autojump_clock, loses_answers, status):
    async with serving() as (carrier, server):
        carrier.numbers[NUMBER] = "no_answer"
        carrier.callbacks, carrier.loses_answers = "lost", loses_answers
        result = await server.dial(NUMBER, ring_timeout=1)
    assert (result.status, result.may_have_rung, len(carrier.phones)) == (status, True, 1)


async def test_ringing_holds_a_slot_and_its_own_stream_is_let_in(autojump_clock):
    async with serving(limits=Limits(max_calls=1, max_load=None)) as (carrier, server):
        carrier.numbers[NUMBER], carrier.ring_time = person, 2
        async with trio.open_nursery() as nursery:
            nursery.start_soon(server.dial, NUMBER, Agent(greeting="Hi."))
            await until(lambda: carrier.live)
            second = await server.dial(DESK)
            nursery.start_soon(server.drain)
    assert (second.status, second.may_have_rung, second.detail[:4]) == ("failed", False, "full")
    assert [phone.heard for phone in carrier.phones] == ["Hi."]


@pytest.mark.parametrize("loses_answers", [False, True])
@pytest.mark.parametrize("ringing", [True, False])
async def test_cancelling_hangs_up(autojump_clock, ringing, loses_answers):
    async with serving() as (carrier, server):
        carrier.numbers[NUMBER] = "no_answer" if ringing else lambda phone: phone.wait_ended()
        carrier.loses_answers = loses_answers
        with trio.move_on_after(1):
            await server.dial(NUMBER)
        assert server.calls == 0
        assert carrier.phones[0].status == ("canceled" if ringing else "completed")


async def test_a_handler_that_fails_leaves_nobody_on_the_line(autojump_clock):
    async def handle(call):
        raise KeyError("a fault")

    async with serving(handle) as (carrier, server):
        carrier.numbers[NUMBER] = lambda phone: phone.wait_ended()
        result = await server.dial(NUMBER)
        assert (result.status, result.may_have_rung, carrier.live) == ("failed", True, [])


async def test_a_callback_with_no_signature_changes_nothing(autojump_clock):
    async with serving() as (carrier, server), trio.open_nursery() as nursery:
        carrier.numbers[NUMBER] = "no_answer"
        nursery.start_soon(server.dial, NUMBER)
        await until(lambda: carrier.live)
        [call] = server._worker.calls.values()
        form = {"CallSid": carrier.phones[0].sid, "CallStatus": "busy"}
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            answer = await client.post(await call._address("status"), data=form)
        assert (answer.status_code, server.calls) == (403, 1)
        nursery.cancel_scope.cancel()


async def test_a_refusal_by_the_api_is_a_failure_that_did_not_ring(autojump_clock):
    async with serving() as (carrier, server):
        wrong = evolve(carrier.settings().twilio, auth_token="not-the-token")
        server._worker.settings = carrier.settings(twilio=wrong)
        result = await server.dial(NUMBER)
    assert (result.status, result.may_have_rung, carrier.phones) == ("failed", False, [])
    assert "HTTP 401" in result.detail


REAL = {"auth_token": "t", "account_sid": "AC1", "from_number": DESK}


@pytest.mark.parametrize(
    ("account", "arguments", "cause"),
    [
        (None, {}, "TWILIO_AUTH_TOKEN"),
        (REAL | {"account_sid": ""}, {}, "TWILIO_ACCOUNT_SID"),
        (REAL | {"from_number": ""}, {}, "TWILIO_FROM_NUMBER"),
        (REAL, {}, "--public-url"),
        (REAL, {"to": "555 0101"}, "country code"),
        (REAL, {"ring_timeout": 0}, "ring_timeout"),
        (REAL, {"via": "twillio"}, "Did you mean 'twilio'"),
        (REAL, {"agent": Agent}, "an Agent"),
    ],
)
async def test_mistakes_are_named_before_anything_rings(account, arguments, cause):
    async with serving(twilio=account and TwilioAccount(**account)) as (_, server):
        with pytest.raises(ConfigError, match=cause):
            await server.dial(**{"to": NUMBER} | arguments)


class Presser(Agent):
    async def on_enter(self):
        await self.session.send_dtmf("1w2#")
        self.session.say("Done.")


@pytest.mark.parametrize("loses_answers", [False, True])
async def test_a_conversation_outlives_the_socket_that_keys_close(autojump_clock, loses_answers):
    async def handle(call):
        sessions.append(await call.answer(Presser()))

    sessions = []
    async with serving(handle, limits=Limits(max_calls=1, max_load=None)) as (carrier, server):
        carrier.loses_answers = loses_answers
        phone = carrier.call(server.url)
        assert (await phone.listen(), phone.keys) == ("Done.", "1w2#")
        await phone.say("Thanks.")
        assert await phone.listen() == "Noted."
        phone.hang_up()
        await until(lambda: sessions)
    assert [(said(each, "user"), each.close_reason) for each in sessions] == [
        (["Thanks."], "hang_up")
    ]


async def test_a_hang_up_between_two_sockets_ends_the_session(autojump_clock):
    async with serving(lambda call: call.answer(Presser())) as (carrier, server):
        phone = carrier.call(server.url)
        await trio.sleep(0.5)
        assert (server.calls, phone.keys) == (1, "")
        phone.hang_up()
        await until(lambda: not server.calls)
        assert trio.current_time() < 16


async def test_the_manuals_test_passes(autojump_clock, request):
    manual = (request.config.rootpath / "docs" / "phones.md").read_text("utf-8")
    [example], names = [part for part in manual.split("```") if "open_carrier()" in part], {}
    exec(example.removeprefix("python"), names)
    await names["test_a_message_is_left"](autojump_clock)
