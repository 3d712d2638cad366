"""Two workers behind one address, and the `call` command in its own process."""

import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from functools import partial

import httpx
import pytest
import trio
from phones_kit import DESK, NUMBER, llm, until

from trio_agent import Agent
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.server import Limits, open_server
from trio_agent.testing.carrier import open_carrier, tone_graph


class Receptionist(Agent):
    async def on_enter(self):
        await self.session.send_dtmf("1")
        await self.session.send_dtmf("2")
        await self.session.transfer(DESK, briefing="Sam.", question="OK?")


async def accepts(phone):
    await phone.say("Hello?")
    # Repeated, since a busy machine can garble the question.
    while phone.status == "in-progress" and not phone.joined_with:
        await trio.sleep(2.5)
        phone.press("1")


@asynccontextmanager
async def two_workers(carrier, **settings):
    def worker():
        limits = Limits(max_calls=1, max_load=None)
        return open_server(
            lambda call: call.answer(Receptionist()),
            tone_graph(llm()),
            port=0,
            settings=carrier.settings(limits=limits, **settings),
        )

    carrier.numbers |= {NUMBER: lambda phone: phone.say("Hello?"), DESK: accepts}
    async with worker() as first, worker() as second:
        yield first, second


async def check_joined(carrier, *workers):
    await until(lambda: carrier.phones[0].joined_with and not any(w.calls for w in workers))
    assert (carrier.phones[0].keys, len(carrier.phones), len(carrier.live)) == ("12", 2, 2)


@pytest.mark.parametrize("direction", ["in", "out"])
async def test_every_later_request_may_reach_the_other_worker(autojump_clock, direction):
    async def balance(outer):
        port = next(ports, workers[1].port)
        inner = await trio.open_tcp_stream("127.0.0.1", port)

        async def pump(source, sink):
            with suppress(trio.BrokenResourceError):
                async for data in source:
                    await sink.send_all(data)
            both.cancel_scope.cancel()

        async with inner, trio.open_nursery() as both:
            both.start_soon(pump, outer, inner)
            both.start_soon(pump, inner, outer)

    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    settings = {"public_url": url} if direction == "out" else {}
    async with (
        open_carrier() as carrier,
        open_service_nursery() as nursery,
        two_workers(carrier, **settings) as workers,
    ):
        ports = iter([workers[0].port] * (direction == "in"))
        await nursery.start(trio.serve_listeners, balance, [listener])
        if direction == "in":
            carrier.call(url)
        else:
            assert (await workers[0].dial(NUMBER)).session.close_reason == "transferred"
            carrier.numbers[DESK] = "busy"
        await check_joined(carrier, *workers)
        if direction == "out":
            began = trio.current_time()
            assert (await workers[0].dial(DESK)).status == "busy"
            assert trio.current_time() < began + 2


async def test_behind_haproxy_while_full_in_real_time(system_program, request):
    with socket.create_server(("127.0.0.1", 0)) as free:
        front = f"127.0.0.1:{free.getsockname()[1]}"
    command = [system_program("haproxy"), "-f", request.config.rootpath / "deploy" / "haproxy.cfg"]
    async with (
        open_carrier() as carrier,
        open_service_nursery() as nursery,
        two_workers(carrier, public_url=f"http://{front}") as workers,
    ):
        names = {f"WORKER_{n}": f"127.0.0.1:{each.port}" for n, each in enumerate(workers, 1)}
        environment = os.environ | names | {"FRONTEND": front}
        nursery.start_soon(partial(trio.run_process, command, env=environment, check=False))
        async with httpx.AsyncClient(trust_env=False, verify=False) as client:
            with trio.fail_after(20):
                while not await is_up(client, front):  # noqa: ASYNC110
                    await trio.sleep(0.1)
        carrier.numbers["+15555550103"], carrier.ring_time = "no_answer", 1.5
        async with open_service_nursery() as ringing:
            ringing.start_soon(lambda: workers[1].dial("+15555550103", ring_timeout=100))
            await until(lambda: carrier.phones)
            with trio.fail_after(90):
                result = await workers[0].dial(NUMBER)
        assert (result.session.close_reason, carrier.phones[1].keys) == ("transferred", "12")
        assert carrier.phones[1].joined_with is carrier.phones[2]


async def is_up(client, front):
    try:
        return (await client.get(f"http://{front}/readyz")).is_success
    except httpx.HTTPError:
        return False


async def call_command(folder, environment, *arguments):
    (folder / "graph.py").write_text(
        "from trio_agent import Agent\n"
        "from trio_agent.testing.carrier import tone_graph\n"
        "graph = tone_graph(agent=lambda: Agent(voicemail='Ring us.'))\n"
    )
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("TWILIO", "LIVEKIT"))}
    done = await trio.run_process(
        [sys.executable, "-m", "trio_agent", "call", *arguments],
        cwd=folder,
        env=clean | environment,
        stdin=subprocess.DEVNULL,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


async def test_the_call_command_in_real_time(tmp_path):
    async def machine(phone):
        await phone.say("Leave a message after the tone.")
        await phone.beep()

    async with open_carrier() as carrier:
        carrier.numbers |= {NUMBER: machine, DESK: "busy"}
        status, out, _ = await call_command(tmp_path, carrier.environment, NUMBER, "graph.py")
        assert (status, out.splitlines()[-1]) == (0, "answered by machine: ended as voicemail")
        assert "assistant: Ring us." in out
        status, out, _ = await call_command(tmp_path, carrier.environment, DESK, "graph.py")
        assert (status, out.strip(), carrier.live) == (1, "busy", [])


@pytest.mark.parametrize(("number", "cause"), [("0101", "country code"), (NUMBER, "TWILIO_AUTH")])
async def test_the_call_command_names_a_mistake(tmp_path, number, cause):
    status, _, error = await call_command(tmp_path, {}, number)
    assert (status, cause in error, "Traceback" in error) == (2, True, False)
