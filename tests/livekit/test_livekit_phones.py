"""Phone callers through LiveKit SIP. A participant of kind "sip" plays each phone."""

import asyncio

import pytest
import trio
from aiohttp import web
from livekit_caller import Caller, tone
from livekit_kit import Answering, ending, eventually, said, scripted_graph
from livekit_server import twirp_error

from trio_agent import Agent, ConfigError, TrioAgentError, aio
from trio_agent.phones import TransferFailed

pytestmark = pytest.mark.realtime

ATTRIBUTES = {
    "sip.phoneNumber": "+15550100",
    "sip.trunkPhoneNumber": "+15550199",
    "sip.h.x-account": "42",
    "sip.callStatus": "active",
}


def ring_in(project):
    return project.call("phone", kind="sip", attributes=ATTRIBUTES)


def pick_up(project):
    """Whoever is rung answers."""
    phones = []

    async def ring(request, token):
        await (phone := Caller()).join(project.url, token)
        project.callers.append(phone)
        phones.append(phone)

    project.stand_in.ring = ring
    return phones


def requests(project, method):
    return [body for name, body in project.stand_in.requests if name == method]


async def test_a_phone_brings_its_number_and_keys_and_is_hung_up_on(staged):
    handler = Answering()
    async with staged.serve(handler):
        phone = await ring_in(staged)
        session = await handler.session()
        for code, digit in [(4, "4"), (11, "#")]:
            await aio.run(phone.me.publish_dtmf, code=code, digit=digit)
        await eventually(lambda: said(session))
        await session.transport.send_dtmf("*A")
        await eventually(lambda: phone.keys == [(10, "*"), (12, "A")])
        session.close()
        assert await eventually(lambda: phone.left) == "PARTICIPANT_REMOVED"
    params = handler.calls[0].params
    assert (params["from"], params["to"]) == ("+15550100", "+15550199")
    assert params["sip.h.x-account"] == "42"
    assert "4" in said(session)[0][1]


async def test_a_refused_transfer_keeps_the_caller_and_a_good_one_does_not_hang_up(staged):
    handler, failing = Answering(), staged.stand_in.failing
    async with staged.serve(handler):
        await ring_in(staged)
        session = await handler.session()
        failing["TransferSIPParticipant"] = lambda: twirp_error(403, "permission_denied")
        with pytest.raises(TrioAgentError, match="permission_denied"):
            await session.transfer("+15550123")
        failing.clear()
        await session.transfer("+15550123")
        assert await ending(session) == "transferred"
    assert requests(staged, "TransferSIPParticipant")[1].transfer_to == "tel:+15550123"
    assert requests(staged, "RemoveParticipant") == []


async def test_a_dialled_call_is_greeted_and_its_room_gets_no_second_agent(staged):
    async def hang_up_when_greeted():
        [phone] = await eventually(lambda: phones)
        await aio.run(phone.publication.wait_for_subscription)
        await aio.run(phone.say, tone(0.6))
        await eventually(lambda: phone.sounds)
        await aio.run(phone.leave)

    phones, handler = pick_up(staged), Answering(greeting="Good morning.")
    async with (
        staged.serve(handler, scripted_graph(says=["hello?"]), sip_trunk_id="ST_1") as server,
        trio.open_nursery() as nursery,
    ):
        nursery.start_soon(hang_up_when_greeted)
        result = await server.dial("+15550123", params={"row": "3"}, via="livekit")
    assert (result.status, result.session.close_reason) == ("answered", "hang_up")
    [request], [call] = requests(staged, "CreateSIPParticipant"), handler.calls
    assert (request.sip_trunk_id, request.sip_call_to) == ("ST_1", "+15550123")
    assert request.wait_until_answered and request.ringing_timeout.seconds == 30
    assert (call.params["row"], call.params["to"]) == ("3", "+15550123")
    assert staged.stand_in.jobs[request.room_name]["history"] == ["unwanted"]
    assert staged.stand_in.rooms == {}


async def test_calls_that_are_not_answered_are_told_apart_and_never_rung_twice(staged):
    async def ring(request, token):
        return int(request.sip_call_to[-3:])

    staged.stand_in.ring = ring
    async with staged.serve() as server:
        with pytest.raises(ConfigError, match="LIVEKIT_SIP_TRUNK_ID"):
            await server.dial("+15550123", Agent(), via="livekit")
    async with staged.serve(sip_trunk_id="ST_1") as server:
        results = [await server.dial(f"+15550{n}", Agent(), via="livekit") for n in (486, 480, 404)]
        staged.stand_in.failing["CreateSIPParticipant"] = lambda: web.Response(status=504)
        results.append(await server.dial("+15550123", Agent(), via="livekit"))
    assert [(each.status, each.may_have_rung) for each in results] == [
        ("busy", False),
        ("no_answer", True),
        ("failed", False),
        ("failed", True),
    ]
    assert len(requests(staged, "CreateSIPParticipant")) == 4
    assert staged.stand_in.rooms == {}


async def test_cancelling_a_call_that_rings_hangs_up(staged):
    async def ring(request, token):
        await asyncio.sleep(60)

    staged.stand_in.ring = ring
    async with staged.serve(sip_trunk_id="ST_1") as server:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: server.dial("+15550123", Agent(), via="livekit"))
            await eventually(lambda: requests(staged, "CreateSIPParticipant"))
            assert server.calls == 1
            nursery.cancel_scope.cancel()
        assert server.calls == 0 and staged.stand_in.rooms == {}


async def test_a_warm_transfer_that_fails_returns_and_one_that_works_ends_together(
    staged, monkeypatch
):
    async def be_the_colleague(count):
        await eventually(lambda: len(colleagues) == count)
        colleague = colleagues[-1]
        await aio.run(colleague.publication.wait_for_subscription)
        await aio.run(colleague.say, tone(0.6))
        await eventually(lambda: ("assistant", "Yes?") in colleague.said())
        await aio.run(colleague.me.publish_dtmf, code=1, digit="1")

    async def transfer(count):
        nursery.start_soon(be_the_colleague, count)
        await session.transfer("+15550123", briefing="Refund.", question="Yes?", back="")

    monkeypatch.setattr("trio_agent.transports.livekit._api._WATCH_EVERY", 0.1)
    colleagues, handler, stand_in = pick_up(staged), Answering(), staged.stand_in
    graph = scripted_graph(says=["hello?"])
    async with staged.serve(handler, graph, sip_trunk_id="ST_1"), trio.open_nursery() as nursery:
        phone = await ring_in(staged)
        session = await handler.session()
        stand_in.failing["MoveParticipant"] = lambda: twirp_error(501, "unimplemented")
        with pytest.raises(TransferFailed):
            await transfer(1)
        await eventually(lambda: colleagues[0].left)
        assert session.close_reason is None and phone.sounds

        stand_in.failing.clear()
        await transfer(2)
        assert await ending(session) == "transferred"
        both = sorted(["phone", colleagues[1].me.identity])
        await eventually(lambda: stand_in.present(staged.room) == both)
        assert ("assistant", "Refund.") not in phone.said()
        await aio.run(phone.leave)
        assert await eventually(lambda: colleagues[1].left) == "PARTICIPANT_REMOVED"
