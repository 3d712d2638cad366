"""`LiveKitRoom` with a caller on LiveKit's own SDK."""

from contextlib import asynccontextmanager

import pytest
import trio
from livekit import rtc
from livekit_caller import tone
from livekit_kit import COUNTING, ending, eventually, said, scripted_graph, with_next_word

from trio_agent import Agent, TrioAgentError, aio, open_session
from trio_agent.transports.livekit import LiveKitRoom, RpcError

pytestmark = pytest.mark.realtime


def room_of(project, **options):
    return LiveKitRoom(project.url, project.token("agent", kind="agent"), **options)


@asynccontextmanager
async def talking(project, graph=None, room=None, agent=None, **options):
    caller, room = await project.call(), room or room_of(project)
    async with open_session(
        agent or Agent(), room, graph or scripted_graph(), **options
    ) as session:
        await eventually(lambda: caller.state in ("listening", "speaking"))
        await aio.run(caller.publication.wait_for_subscription)
        yield caller, room, session


async def test_a_spoken_call_with_a_barge_in_keeps_only_what_was_heard(project):
    graph = scripted_graph(
        {"count": COUNTING, "please stop": "Stopped."}, says=["count", "please stop"]
    )
    async with talking(project, graph) as (caller, _, session):
        await aio.run(caller.say, tone(0.8))
        await eventually(lambda: len(caller.sounds) > 60)
        await aio.run(caller.say, tone(1.5))
        await eventually(lambda: ("assistant", "Stopped.") in caller.said())
        await eventually(lambda: caller.state == "listening")
        agent_track = next(iter(caller.agent.track_publications.values()))
        await aio.run(caller.leave)
        assert await ending(session) == "hang_up"

    history = said(session)
    cut = history[1][1]
    assert [text for _, text in history] == ["count", cut, "please stop", "Stopped."]
    assert COUNTING.startswith(cut) and 2 <= len(cut.split()) < 20
    # Each word is half a second of sound, and "Stopped." is one more.
    assert len(caller.sounds) * 0.02 == pytest.approx(0.5 * (len(cut.split()) + 1), abs=1.0)
    reply = next(each for each in caller.captions if each["text"].startswith("w0"))
    assert reply["text"] in with_next_word(cut)
    assert set(caller.said()) ^ set(history) <= {("assistant", cut), ("assistant", reply["text"])}
    assert {"listening", "speaking"} <= set(caller.states)
    assert reply["pieces"] >= 2
    assert agent_track.source == rtc.TrackSource.SOURCE_MICROPHONE
    assert reply["lk.transcribed_track_id"] == agent_track.sid
    assert caller.captions[0]["lk.transcribed_track_id"] == caller.publication.sid
    assert len({each["lk.segment_id"] for each in caller.captions}) == 4


async def test_a_noise_pauses_the_speech_and_it_goes_on_whole(project):
    words = "one two three four five six"
    graph = scripted_graph({"*": words}, says=[""])
    options = {"interruption.false_interruption_timeout": 0.5, "interruption.min_duration": 0.2}
    async with talking(project, graph, options=options) as (caller, _, session):
        events = session.events()
        await aio.run(caller.type, "count")
        await eventually(lambda: caller.sounds)
        await aio.run(caller.say, tone(0.6))
        await eventually(lambda: ("assistant", words) in caller.said())
        session.close()
        kinds = [event.type async for event in events]
    assert kinds.index("playback_paused") < kinds.index("playback_resumed")
    assert said(session) == [("user", "count"), ("assistant", words)]
    assert len(caller.sounds) * 0.02 == pytest.approx(3.0, abs=0.7)


async def test_data_text_attributes_and_remote_calls_go_both_ways(project, caplog):
    async def double(request):
        if request.payload == "refuse":
            raise RpcError(2001, "not today")
        return f"{request.caller_identity}:{2 * int(request.payload)}"

    async def ask(payload):
        ask = caller.me.perform_rpc
        return await aio.run(ask, destination_identity="agent", method="double", payload=payload)

    async def offer_colour():
        caller.me.register_rpc_method("colour", lambda call: f"{call.payload} blue")

    room = room_of(project)
    room.register_rpc_method("double", double)
    room.subscribe_text("forms")
    async with talking(project, room=room) as (caller, _, _):
        messages = room.messages()
        await aio.run(caller.me.publish_data, b"\xff1", topic="clicks")
        first = await messages.receive()
        assert (first.sender, first.topic, first.data) == ("ada", "clicks", b"\xff1")
        await aio.run(caller.me.send_text, "é" * 20_000, topic="forms")
        assert (await messages.receive()).text == "é" * 20_000

        await room.publish_data("hi", topic="cards", to="ada")
        await room.send_text("a note", topic="notes")
        room.set_attributes({"mood": "calm"})
        await eventually(lambda: caller.data == [("cards", b"hi")])
        await eventually(lambda: [each["text"] for each in caller.captions] == ["a note"])
        await eventually(lambda: caller.agent.attributes.get("mood") == "calm")

        assert await ask("21") == "ada:42"
        with pytest.raises(rtc.RpcError) as refused:
            await ask("refuse")
        with pytest.raises(rtc.RpcError) as crashed:
            await ask("secret")
        assert (refused.value.code, refused.value.message) == (2001, "not today")
        assert crashed.value.code == 1500 and "secret" not in crashed.value.message
        assert "the RPC method double failed" in caplog.text
        await aio.run(offer_colour)
        assert await room.perform_rpc("colour", "dark") == "dark blue"
        with pytest.raises(RpcError) as unknown:
            await room.perform_rpc("missing")
        assert unknown.value.code == 1400
    assert [each async for each in messages] == []
    with pytest.raises(TrioAgentError, match="not in the room"):
        await room.publish_data("late")


async def test_only_the_chosen_participant_is_heard_and_the_choice_can_change(project):
    bo = await project.call("bo")
    room = room_of(project, participant="ada")
    async with talking(project, scripted_graph(says=["bo speaks"]), room) as (ada, _, session):
        await aio.run(bo.type, "ignored")
        await aio.run(ada.type, "x" * 4001)
        await aio.run(ada.type, "from ada")
        await eventually(lambda: len(said(session)) == 2)
        with pytest.raises(TrioAgentError, match="'cy' is not in the room"):
            await room.listen_to("cy")
        await room.listen_to("bo")
        assert room.caller.identity == "bo"
        await aio.run(ada.leave)
        await aio.run(bo.publication.wait_for_subscription)
        await aio.run(bo.say, tone(1.0))
        await eventually(lambda: ("user", "bo speaks") in bo.said())
        await aio.run(bo.leave)
        assert await ending(session) == "hang_up"
    assert [text for role, text in said(session) if role == "user"] == ["from ada", "bo speaks"]


async def test_a_mute_and_a_republished_track_do_not_end_the_call(project):
    async def mute():
        caller.track.mute()

    async with talking(project, scripted_graph(says=["one", "two"])) as (caller, _, session):
        await aio.run(caller.say, tone(20))
        await eventually(lambda: session.user_state == "speaking")
        await aio.run(mute)
        await eventually(lambda: len(said(session)) == 2)
        await aio.run(caller.unpublish)
        await aio.run(caller.publish)
        await aio.run(caller.say, tone(20))
        await eventually(lambda: session.user_state == "speaking")
        await aio.run(caller.unpublish)
        await eventually(lambda: len(said(session)) == 4)
    assert [text for _, text in said(session)] == ["one", "Hello.", "two", "Hello."]


@pytest.mark.parametrize("who", ["ada", "agent"])
async def test_a_call_goes_on_after_a_reconnection(staged, who):
    async with talking(staged) as (caller, _, session):
        server, sid = staged.stand_in, staged.stand_in.rooms[staged.room].peers[who].info.sid
        peers = server.rooms[staged.room].peers
        await aio.run(server.drop, staged.room, who)
        await eventually(lambda: who in peers and peers[who].info.sid != sid)
        await eventually(lambda: all(peer.info.tracks for peer in list(peers.values())))
        await eventually(lambda: caller.state == "listening")
        await aio.run(caller.say, tone(20))
        await eventually(lambda: session.user_state == "speaking")
        await aio.run(caller.unpublish)
        await eventually(lambda: caller.sounds and ("assistant", "Hello.") in caller.said())


async def test_a_caller_who_never_comes_back_heard_nothing_after_they_went(staged, monkeypatch):
    monkeypatch.setattr("trio_agent.transports.livekit._transport.RECONNECT_TIMEOUT", 3.0)
    async with talking(staged, agent=Agent(greeting=COUNTING)) as (caller, _, session):
        await eventually(lambda: len(caller.sounds) > 40)
        await aio.run(staged.stand_in.drop, staged.room, "ada", "DISCONNECT")
        gone_at = session._parts.call.now()
        assert await ending(session) == "connection_lost"
    [(_, heard)] = said(session)
    # By the agent's clock, since a busy machine delays what the caller gets.
    [began] = [i.metrics["started_speaking_at"] for i in session.history if i.type == "message"]
    assert 0.5 * len(heard.split()) == pytest.approx(gone_at - began, abs=1.5)


async def test_a_bad_token_and_an_empty_room_are_named(project):
    token = project.token("agent")[:-4] + "AAAA"
    with pytest.raises(TrioAgentError, match=r"cannot join the room at ws.*401") as caught:
        async with open_session(Agent(), LiveKitRoom(project.url, token), scripted_graph()):
            pass
    assert token not in str(caught.value)
    with pytest.raises(TrioAgentError, match="for 'ada'"):
        room = room_of(project, participant="ada", caller_timeout=0.2)
        async with open_session(Agent(), room, scripted_graph()):
            pass


async def test_a_session_that_is_cancelled_while_it_joins_leaves_the_room(staged):
    async def join():
        async with open_session(Agent(), room_of(staged), scripted_graph()):
            pass

    async with trio.open_nursery() as nursery:
        nursery.start_soon(join)
        await eventually(lambda: staged.stand_in.present(staged.room))
        nursery.cancel_scope.cancel()
    await eventually(lambda: not staged.stand_in.present(staged.room))
