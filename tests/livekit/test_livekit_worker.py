"""The server as a worker that LiveKit hands rooms to."""

import os
import signal
import sys

import pytest
import trio
from livekit.protocol import agent as protocol
from livekit.protocol.rtc import TrackSubscribed
from livekit_caller import tone
from livekit_kit import Answering, ending, eventually, metric, said

from trio_agent import ConfigError, aio
from trio_agent.server import CallRefused
from trio_agent.trace import read_trace, replay
from trio_agent.transports.livekit import LiveKitRoom

pytestmark = pytest.mark.realtime


@pytest.fixture(autouse=True)
def frequent_reports(monkeypatch):
    monkeypatch.setattr("trio_agent.server._protocols.livekit.dispatch._REPORT_EVERY", 0.05)


async def job_history(project, room, *expected):
    jobs = project.stand_in.jobs
    await eventually(lambda: len(jobs.get(room, {}).get("history", ())) >= len(expected))
    assert jobs[room]["history"] == list(expected)


async def test_a_named_job_brings_its_metadata_and_is_counted_recorded_and_replayed(
    project, tmp_path
):
    handler, name = Answering(), project.room
    async with project.serve(handler, agent_name=name, out=tmp_path) as server:
        attributes = {"plan": "gold", "from": "+15550100", "metadata": "forged"}
        caller = await project.call(agent_name=name, metadata='{"order": 7}', attributes=attributes)
        session = await handler.session()
        await aio.run(caller.publication.wait_for_subscription)
        await aio.run(caller.say, tone(1.0))
        await eventually(lambda: len(caller.said()) == 2 and caller.sounds)
        await aio.run(caller.leave)
        assert await ending(session) == "hang_up"
        await server.drain()
        assert await metric(server, 'calls_started_total{transport="livekit"}') == 1
        assert await metric(server, "turn_latency_seconds_count") == 1

    [call] = handler.calls
    assert call.kind == "livekit" and isinstance(session.transport, LiveKitRoom)
    assert call.claims["metadata"] == call.params["metadata"] == '{"order": 7}'
    assert (call.params["identity"], call.params["plan"]) == ("ada", "gold")
    assert "from" not in call.params
    assert said(session) == [("user", "hello there"), ("assistant", "Hello.")]
    assert (await trio.to_thread.run_sync(replay, read_trace(tmp_path / call.id))).same


async def test_a_job_that_ends_before_its_session_opens_leaves_no_session_running(staged):
    handler, started = Answering(), trio.Event()

    async def answer_late(call):
        started.set()
        await eventually(lambda: staged.stand_in.present(staged.room) == ["ada"])
        await handler(call)

    async with staged.serve(answer_late):
        await staged.call()
        await started.wait()
        await aio.run(staged.stand_in.terminate, staged.room)
        assert await ending(await handler.session()) == "hang_up"


async def test_a_full_worker_refuses_and_says_so_and_a_drain_lets_the_call_finish(staged, nursery):
    handler = Answering()
    async with staged.serve(handler, limits={"max_calls": 1}) as server:
        [worker] = staged.stand_in.workers
        assert worker.registration.allowed_permissions.can_update_metadata
        await eventually(lambda: worker.reports)
        assert (worker.reports[0].status, worker.reports[0].load) == (protocol.WS_AVAILABLE, 0)
        caller = await staged.call(room="first")
        session = await handler.session()
        await aio.run(staged.stand_in.dispatch, "second")
        await job_history(staged, "second", "refused")
        await eventually(lambda: worker.reports[-1].status == protocol.WS_FULL)
        assert (worker.reports[-1].load, worker.reports[-1].job_count) == (1, 1)
        assert await metric(server, 'calls_refused_total{reason="full"}') == 1

        nursery.start_soon(server.drain)
        await eventually(lambda: worker.reports[-1].draining)
        await aio.run(caller.type, "still there?")
        await eventually(lambda: ("assistant", "Hello.") in caller.said())
        session.close()
        await job_history(staged, "first", "accepted", "JS_RUNNING", "JS_SUCCESS")
        assert staged.stand_in.present("first") == ["ada"]


async def test_a_lost_socket_is_replaced_while_the_call_goes_on(staged):
    handler, server = Answering(), staged.stand_in
    async with staged.serve(handler):
        caller = await staged.call()
        session, [first] = await handler.session(), server.workers
        await aio.run(server.drop_workers)
        [second] = await eventually(lambda: [w for w in server.workers if w is not first])
        assert await eventually(lambda: second.migrated) == [server.jobs[staged.room]["id"]]
        await aio.run(caller.type, "hello")
        await eventually(caller.said)
        server.jobs[staged.room]["worker"] = second
        await aio.run(server.terminate, staged.room)
        assert await ending(session) == "hang_up"


async def test_a_job_that_leads_to_no_call_frees_its_slot(staged, monkeypatch):
    monkeypatch.setattr("trio_agent.server._protocols.livekit.calls._ASSIGNMENT_TIMEOUT", 1.0)
    handler, stand_in = Answering(), staged.stand_in
    async with staged.serve(handler, limits={"idle_timeout": 0.3}, agent_name="desk") as server:
        await aio.run(stand_in.dispatch, "empty", "desk")
        await job_history(staged, "empty", "accepted", "JS_RUNNING", "JS_SUCCESS")
        stand_in.assigns = False
        await aio.run(stand_in.dispatch, "unassigned", "desk")
        await eventually(lambda: server.calls == 0)
        for reason in ("no_caller", "not_assigned"):
            assert await metric(server, f'calls_ended_total{{reason="{reason}"}}') == 1
    assert handler.calls == []


async def test_a_refusal_a_crash_and_a_limit_each_leave_the_room(staged):
    async def handler(call):
        if call.params["room"] == "refused":
            raise CallRefused("closed today")
        if call.params["room"] == "crashed":
            raise RuntimeError("a bug")
        reasons.append((await call.answer()).close_reason)

    reasons, endings = [], {"refused": "SUCCESS", "crashed": "FAILED", "idle": "SUCCESS"}
    async with staged.serve(handler, limits={"idle_timeout": 2}):
        for room, status in endings.items():
            await staged.call(room=room)
            await job_history(staged, room, "accepted", "JS_RUNNING", f"JS_{status}")
            await eventually(lambda room=room: staged.stand_in.present(room) == ["ada"])
    assert reasons == ["idle"]


async def test_a_server_that_is_not_there_stops_the_start(staged, monkeypatch):
    monkeypatch.setattr("trio_agent.server._protocols.livekit.dispatch._START_PATIENCE", 0)
    staged.url += "/elsewhere"
    with pytest.raises(ConfigError, match=r"cannot register with LiveKit at ws://.*404"):
        async with staged.serve():
            pass


async def test_the_command_names_a_wrong_secret(staged, tmp_path):
    staged.secret = "a wrong secret that is long enough for HS256"
    async with staged.run_command(tmp_path) as (process, log):
        assert await eventually(process.poll) == 2
    assert "refused LIVEKIT_API_KEY or LIVEKIT_API_SECRET" in log.read_text()
    assert "Traceback" not in log.read_text() and staged.secret not in log.read_text()


@pytest.mark.parametrize("first_is_heard", [True, False])
async def test_a_room_that_connects_while_the_last_one_ends_is_heard(
    staged, tmp_path, first_is_heard
):
    server = staged.stand_in
    async with staged.run_command(tmp_path, "--max-load", "0"):
        first = await staged.call(room="first", kind="standard" if first_is_heard else "egress")
        await eventually(lambda: first.state == ("speaking" if first_is_heard else "initializing"))
        await trio.sleep(0.5)
        server.holds_agents = True
        second = await staged.call(room="second")
        await eventually(lambda: server.held_agents)
        await aio.run(server.delete_room, "first")
        await trio.sleep(1.5)
        server.holds_agents = False
        await eventually(lambda: second.state == "speaking")
        await aio.run(second.say, tone(1.5))
        await eventually(lambda: "user" in dict(second.said()))


def resources(pid):
    with open(f"/proc/{pid}/statm") as memory:
        megabytes = int(memory.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return len(os.listdir(f"/proc/{pid}/task")), len(os.listdir(f"/proc/{pid}/fd")), megabytes


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
async def test_fifty_calls_leave_no_thread_or_socket_and_little_memory_behind(staged, tmp_path):
    """Five agents share each caller, which spares the test most of its own connections."""
    server, endings = staged.stand_in, ["left", "terminated", "dropped", "deleted"]

    async def five_calls(number, how):
        room = f"room-{number}"
        caller = await staged.call(room=room, listens=False)
        jobs = [await aio.run(server.dispatch, room, "desk") for _ in range(5)]
        await eventually(lambda: len(server.present(room)) == 6)
        peers = list(server.rooms[room].peers.values())
        if how != "terminated while joining":
            await eventually(lambda: all(peer.info.tracks for peer in peers))
            # This stands for a listener, for whom each agent waits before it greets.
            for peer in peers[1:]:
                subscribed = TrackSubscribed(track_sid=peer.info.tracks[0].sid)
                await aio.run(peer.send, track_subscribed=subscribed)
            states = [peer.info.attributes for peer in peers[1:]]
            await eventually(
                lambda: all(each.get("lk.agent.state") == "speaking" for each in states)
            )
        for job in jobs:
            if how.startswith("terminated"):
                await aio.run(server.terminate, room, job)
            elif how == "dropped":
                await aio.run(server.drop, room, f"agent-{job}", "DISCONNECT")
        await (aio.run(server.delete_room, room) if how == "deleted" else aio.run(caller.leave))
        await eventually(lambda: log.read_text().count('"call ended"') == 5 * (number + 1))

    command = staged.run_command(tmp_path, "--agent-name", "desk", "--max-load", "0")
    async with command as (process, log):
        await five_calls(0, "left")  # The SDK's shared threads, and the allocator's pools.
        await trio.sleep(1)
        threads, files, megabytes = resources(process.pid)
        for number, how in enumerate(["terminated while joining", *endings * 2, "left"], 1):
            await five_calls(number, how)
        with trio.move_on_after(30):
            while (now := resources(process.pid))[0] > threads or now[1] > files:  # noqa: ASYNC110
                await trio.sleep(0.1)
        assert now[0] <= threads and now[1] <= files
        # The allocator may keep what five calls at once took, which is 4 MB each.
        assert now[2] < megabytes + 35
        process.send_signal(signal.SIGTERM)
        await eventually(lambda: process.poll() is not None)
        assert process.returncode == 0
