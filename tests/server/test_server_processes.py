"""Real processes: the command, the ASGI application under uvicorn, and the load script."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
from server_kit import dial, get, refusal, tone
from test_server_twilio import signed, start

from trio_agent.cli import main
from trio_agent.server._hosts import listener

HERE = Path(__file__).parent
BEARER = {"Authorization": "Bearer secret"}
GRAPH = 'vad = "energy"\nstt = "scripted"\nllm = "scripted"\ntts = "scripted"\noverlap = false\n'


@asynccontextmanager
async def running(nursery, folder, *arguments, **env):
    """Run a Python module until it logs its address."""
    log = folder / "log"
    with log.open("w") as output:
        command = [sys.executable, "-m", *map(str, arguments), "--port", "0"]
        options = {"stdout": output, "stderr": output, "env": os.environ | env, "check": False}
        process = await nursery.start(partial(trio.run_process, command, **options))
    with trio.fail_after(120):
        while not (found := re.search(r"http://127.0.0.1:\d+", log.read_text())):
            assert process.poll() is None, log.read_text()
            await trio.sleep(0.05)
        yield SimpleNamespace(url=found[0], process=process, log=log)


@pytest.fixture
def graph_file(tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH)
    return tmp_path / "graph.toml"


async def wait_until_draining(server, prefix=""):
    while (await get(server, f"{prefix}/readyz")).status_code != 503:  # noqa: ASYNC110
        await trio.sleep(0.02)


@pytest.mark.parametrize("first", [signal.SIGTERM, signal.SIGINT])
async def test_ctrl_c_or_a_second_sigterm_hangs_up(nursery, tmp_path, graph_file, first):
    command = ["trio_agent", "serve", graph_file, "--out", tmp_path / "calls"]
    async with running(nursery, tmp_path, *command) as server, dial(server) as client:
        call_id = (await client.until("call_started"))["call_id"]
        server.process.send_signal(first)
        if first == signal.SIGTERM:
            await wait_until_draining(server)
            client.send(type="dtmf", digit="1")
            await client.until("dtmf_received")
            server.process.terminate()
        assert (await client.closed()).code == 1001
        assert await server.process.wait() == 0
    lines = [json.loads(line) for line in server.log.read_text().splitlines()]
    assert [line["reason"] for line in lines if "reason" in line] == ["server_shutdown"]
    assert (tmp_path / "calls" / call_id / "call.wav").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "192.0.2.1"], "TRIO_AGENT_TOKEN"),
        (["--max-calls", "0"], "max_calls"),
        (["--origin", "example.com"], "example.com"),
        (["--sign", "60"], "TRIO_AGENT_TOKEN"),
    ],
)
def test_bad_flags_exit_2(flags, cause, graph_file, capsys, monkeypatch):
    monkeypatch.setattr(listener, "_bind", lambda *_: pytest.fail("it went on to bind"))
    monkeypatch.setattr("trio_agent.cli.serve._log_as_json", lambda level: None)
    assert main(["serve", str(graph_file), *flags]) == 2
    assert cause in capsys.readouterr().err


def uvicorn(nursery, tmp_path, name="app", **env):
    return running(
        nursery, tmp_path, "uvicorn", f"server_asgi_app:{name}", "--app-dir", HERE, **env
    )


async def test_mounted_routes_hold_a_call_and_drain_on_sigterm(nursery, tmp_path):
    async with uvicorn(nursery, tmp_path) as server:
        async with dial(server, "/api/voice/ws", BEARER) as client:
            call_id = (await client.until("call_started"))["call_id"]
            server.process.terminate()
            await wait_until_draining(server, "/api/voice")
            assert (await refusal(server, "/api/voice/ws", BEARER))[0] == 503
            for _ in range(100):
                client.socket.send(tone(0.01).tobytes())
            await client.until("playback_started")
            assert (await get(server, "/ping")).json() == "pong"
            await client.until("playback_finished")
            assert len(client.audio) == pytest.approx(16000, abs=320)
        await server.process.wait()
    assert f"saved {call_id} hang_up True" in server.log.read_text()
    assert "Traceback" not in server.log.read_text()


async def test_mounted_routes_have_the_same_guards_even_with_no_lifespan(nursery, tmp_path):
    async with uvicorn(nursery, tmp_path, NO_LIFESPAN="1") as server:
        await get(server, "/ping")
        page = await get(server, "/api/voice", follow_redirects=True)
        assert (page.url.path, "<title>" in page.text) == ("/api/voice/", True)
        assert (await get(server, "/api/voice/static/page.js")).status_code == 200
        assert (await refusal(server, "/api/voice/ws"))[0] == 401
        foreign = BEARER | {"Origin": "https://example.net"}
        assert (await refusal(server, "/api/voice/ws", foreign))[0] == 403
        assert (await refusal(server, "/api/voice/twilio"))[0] == 403
        async with dial(server, "/api/voice/ws", BEARER) as client:
            client.socket.send(bytes(4097))
            assert (await client.closed()).code == 1009
        url = server.url.replace("http", "wss") + "/api/voice/twilio"
        async with dial(server, "/api/voice/twilio", signed(url)) as client:
            start(client)
            client.send(event="stop")
            assert (await client.closed()).reason == "hang_up"
    assert "Traceback" not in server.log.read_text()


async def test_the_application_also_runs_alone(nursery, tmp_path):
    async with uvicorn(nursery, tmp_path, "voice") as server:
        assert (await get(server, "/readyz")).status_code == 200
        server.process.send_signal(signal.SIGINT)
        await server.process.wait()
    assert "Application shutdown complete" in server.log.read_text()


@pytest.mark.parametrize("check", ["scale-out", "leaks", "overload"])
def test_the_small_load_run(check, system_program):
    if check == "scale-out":
        system_program("haproxy")
    command = [
        sys.executable,
        HERE.parents[1] / "benchmarks" / "load.py",
        "--small",
        "--only",
        check,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "  ok  " in result.stdout, result.stdout + result.stderr
