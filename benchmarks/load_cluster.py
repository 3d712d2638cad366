"""Real worker and HAProxy processes on loopback, for the load script."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

HERE = Path(__file__).parent


async def until(condition, what: str, timeout: float = 60.0):
    deadline = time.monotonic() + timeout
    while not (value := await condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        await asyncio.sleep(0.05)
    return value


async def get(port: int, path: str) -> tuple[int, str]:
    """The status is 0 if nothing answers."""
    with suppress(OSError, IndexError):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        head, _, body = (await asyncio.wait_for(reader.read(), 30)).partition(b"\r\n\r\n")
        writer.close()
        return int(head.split()[1]), body.decode()
    return 0, ""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command: list[str], env: dict[str, str], log=None):
    plain = {name: value for name, value in os.environ.items() if name != "TRIO_AGENT_TOKEN"}
    process = subprocess.Popen(command, env=plain | env, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Worker:
    def __init__(self, process: subprocess.Popen, port: int, log: Path) -> None:
        self.process, self.port, self._log = process, port, log

    async def metrics(self) -> dict[str, float]:
        _, text = await get(self.port, "/metrics")
        families = text_string_to_metric_families(text)
        return {each.name: each.value for family in families for each in family.samples}

    async def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"the worker stopped:\n{self._log.read_text()}")
        return (await get(self.port, "/readyz"))[0] == 200

    async def is_empty(self) -> bool:
        return (await self.metrics())["trio_agent_calls"] == 0

    async def has_exited(self) -> bool:
        return self.process.poll() is not None

    def logged(self) -> list[dict]:
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def call_ids(self) -> set[str]:
        return {line["call_id"] for line in self.logged() if "call_id" in line}


@asynccontextmanager
async def open_worker(*flags: str, port: int | None = None, extra_work: float = 0.0):
    port = port or free_port()
    graph = str(HERE / "load_graph.py")
    command = [sys.executable, "-m", "trio_agent", "serve", graph, "--port", str(port), *flags]
    with (
        tempfile.NamedTemporaryFile() as log,
        running(command, {"LOAD_EXTRA_WORK": str(extra_work)}, log) as process,
    ):
        worker = Worker(process, port, Path(log.name))
        await until(worker.is_ready, "a worker to start")
        yield worker


def find_haproxy() -> str | None:
    return shutil.which("haproxy") or shutil.which("haproxy", path="/usr/sbin")


@asynccontextmanager
async def open_haproxy(first: Worker, second: Worker):
    """Run the shipped configuration, and yield its port."""
    program, port = find_haproxy(), free_port()
    if program is None:
        raise SystemExit("this check needs haproxy")
    ports = {"FRONTEND": port, "WORKER_1": first.port, "WORKER_2": second.port}
    command = [program, "-db", "-q", "-f", str(HERE.parent / "deploy" / "haproxy.cfg")]

    async def is_up() -> bool:
        return (await get(port, "/healthz"))[0] == 200

    with running(command, {name: f"127.0.0.1:{value}" for name, value in ports.items()}):
        await until(is_up, "HAProxy to start")
        yield port
