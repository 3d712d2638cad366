import asyncio
import contextvars
import threading

import pytest
import trio
import trio.testing

from trio_agent import aio
from trio_agent.actors.core.clock import SkippingClock
from trio_agent.actors.errors import TrioAgentError


async def current_loop():
    return asyncio.get_running_loop()


async def test_arguments_go_in_and_the_result_comes_out():
    assert await aio.run(asyncio.sleep, 0, result="rested") == "rested"


@pytest.mark.parametrize("kind", [KeyError, SystemExit])
async def test_an_error_comes_out_and_the_loop_survives(kind):
    async def fail():
        raise kind("no such patient")

    loop = await aio.run(current_loop)
    with pytest.raises(kind, match="no such patient"):
        await aio.run(fail)
    assert await aio.run(current_loop) is loop


async def test_a_connection_outlasts_the_call_that_made_it():
    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    async def ask(reader, writer):
        writer.write(b"hello\n")
        answer = await reader.readline()
        writer.close()
        server.close()
        return answer

    server = await aio.run(asyncio.start_server, shout, "127.0.0.1", 0)
    pair = await aio.run(asyncio.open_connection, *server.sockets[0].getsockname())
    assert await aio.run(ask, *pair) == b"HELLO\n"


async def cancel_once_started(work):
    started, results = threading.Event(), []

    async def call():
        results.append(await aio.run(work, started))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(call)
        await trio.to_thread.run_sync(started.wait)
        nursery.cancel_scope.cancel()
    return results


async def test_cancelling_waits_for_the_task_to_unwind():
    steps = []

    async def transaction(started):
        try:
            started.set()
            await asyncio.sleep(600)
        finally:
            await asyncio.sleep(0.05)
            steps.append("rolled back")

    assert await cancel_once_started(transaction) == []
    assert steps == ["rolled back"]


async def test_work_that_finishes_despite_a_cancel_is_not_lost():
    async def commit(started):
        started.set()
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            return "booked"

    assert await cancel_once_started(commit) == ["booked"]


async def test_nothing_starts_in_a_cancelled_scope():
    started = []
    with trio.CancelScope() as scope:
        scope.cancel()
        await aio.run(started.append, "work")
    assert scope.cancelled_caught
    assert not started


async def test_a_cancel_from_the_asyncio_side_is_an_ordinary_error():
    async def give_up():
        raise asyncio.CancelledError

    with pytest.raises(TrioAgentError, match="cancelled from the asyncio side"):
        await aio.run(give_up)


async def test_a_coroutine_object_gets_advice():
    with pytest.raises(TypeError, match=r"aio.run\(fetch, url\)"):
        await aio.run(asyncio.sleep(0))


async def test_context_variables_carry_over():
    tenant = contextvars.ContextVar("tenant")

    async def read():
        return tenant.get()

    tenant.set("clinic")
    assert await aio.run(read) == "clinic"


@pytest.mark.parametrize(
    "make_clock", [SkippingClock, lambda: trio.testing.MockClock(autojump_threshold=0)]
)
def test_a_test_clock_waits_for_asyncio_and_then_skips_again(make_clock):
    async def main():
        with trio.fail_after(120):
            await aio.run(asyncio.sleep, 0.05)
        took = trio.current_time()
        await trio.sleep(86400)
        return took

    assert 0.04 < trio.run(main, clock=make_clock()) < 120


def test_the_loop_and_its_tasks_end_with_the_run():
    async def leave_a_task():
        return asyncio.create_task(asyncio.sleep(600)), threading.current_thread()

    task, thread = trio.run(aio.run, leave_a_task)
    assert task.cancelled()
    assert task.get_loop().is_closed()
    assert not thread.is_alive()
