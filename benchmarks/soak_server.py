"""The soak's server, whose providers fail now and then. It reports in lines of JSON on stdout.

Each line on stdin asks for a sample of what the process holds, and the end of stdin stops it.
"""

import asyncio
import ctypes
import gc
import json
import logging
import os
import random
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import attrs
import trio

from trio_agent import LLM, Agent, ProviderError, aio
from trio_agent.server import Limits, LiveKitAccount, Settings, open_server
from trio_agent.testing.carrier import ToneSTT, ToneTTS, tone_graph

REPLY = ("That is noted. ", "What else can I do?")
OPTIONS = {f"timeouts.{name}": 4 for name in ("llm_first_token", "tts_first_audio", "stream_idle")}
HANG = 6.0
"""Longer than those deadlines."""
IDLE_TIMEOUT = 60.0
FAULT_RATE, RECORDED_SHARE = 0.03, 0.3
UNREPORTED = ("metrics_collected", "agent_transcript", "overlapping_speech")


def report(kind: str, **fields) -> None:
    print(json.dumps({"report": kind, **fields}), flush=True)


async def maybe_fail(chance: random.Random, stage: str) -> None:
    if chance.random() < FAULT_RATE:
        hangs = chance.random() < 0.4
        report("fault", name=f"{stage} {'hang' if hangs else 'error'}")
        await trio.sleep(HANG if hangs else 0)
        raise ProviderError("a staged fault")


class FaultyLLM(LLM):
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance

    async def generate(self, request, chunks):
        for sentence in REPLY:
            await maybe_fail(self._chance, "llm")
            await trio.sleep(0.1)
            await chunks.send(sentence)


class FaultyTTS(ToneTTS):
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance

    async def speak(self, sentence, chunks, language):
        await maybe_fail(self._chance, "tts")
        await super().speak(sentence, chunks, language)


class FaultySTT(ToneSTT):
    def __init__(self, chance: random.Random) -> None:
        self._chance = chance

    async def transcribe(self, audio, transcripts, language):
        await super().transcribe(audio, _FaultySender(transcripts, self._chance), language)


@attrs.frozen
class _FaultySender:
    transcripts: trio.abc.SendChannel
    chance: random.Random

    async def send(self, transcript) -> None:
        await maybe_fail(self.chance, "stt")
        await self.transcripts.send(transcript)


@attrs.frozen
class Handler:
    chance: random.Random
    recordings: Path

    async def __call__(self, call) -> None:
        caller = call.params["identity" if call.kind == "livekit" else "from"]
        is_recorded = self.chance.random() < RECORDED_SHARE
        # The server records every call or none, and the soak wants both in one process.
        call = call if is_recorded else attrs.evolve(call, record=None)
        async with call.open_session(Agent(), options=OPTIONS) as session:
            async for event in session.events():
                if event.type not in UNREPORTED:
                    report("event", caller=caller, event=event.to_dict())
        folder = self.recordings / call.id
        size = sum(each.stat().st_size for each in folder.glob("*")) if is_recorded else None
        shutil.rmtree(folder, ignore_errors=True)
        report("ended", caller=caller, recorded_bytes=size)


def count_tasks(task: trio.lowlevel.Task) -> int:
    children = (child for nursery in task.child_nurseries for child in nursery.child_tasks)
    return 1 + sum(map(count_tasks, children))


async def count_asyncio_tasks() -> int:
    return len(asyncio.all_tasks())


class _HeapSizes(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def heap_in_use() -> int:
    """From glibc. Resident memory also counts what the allocator keeps for later."""
    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = _HeapSizes
    sizes = ask().sizes
    mapped, allocated = sizes[4], sizes[7]
    return mapped + allocated


async def sample() -> dict[str, float]:
    asyncio_tasks, files = await aio.run(count_asyncio_tasks), []
    gc.collect()
    for name in os.listdir("/proc/self/fd"):
        with suppress(FileNotFoundError):
            files.append(os.readlink(f"/proc/self/fd/{name}"))
    pages = int((await trio.Path("/proc/self/statm").read_text()).split()[1])
    sockets = sum(each.startswith("socket:") for each in files)
    return {
        "memory_mb": round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, 1),
        "heap_mb": round(heap_in_use() / 1e6, 1),
        "objects": len(gc.get_objects()),
        "trio_tasks": count_tasks(trio.lowlevel.current_root_task()),
        "asyncio_tasks": asyncio_tasks,
        "threads": len(os.listdir("/proc/self/task")),
        "sockets": sockets,
        "other_files": len(files) - sockets,
    }


async def main(seed: int, recordings: Path) -> None:
    chance = random.Random(seed)
    graph = tone_graph(FaultyLLM(chance), stt=FaultySTT(chance), tts=FaultyTTS(chance))
    settings = Settings(
        token=None,
        ice_servers=(),
        limits=Limits(max_load=None, idle_timeout=IDLE_TIMEOUT),
        livekit=LiveKitAccount.from_environment(),
        out=recordings,
    )
    async with open_server(Handler(chance, recordings), graph, port=0, settings=settings) as server:
        report("listening", url=server.url)
        async for _ in trio.lowlevel.FdStream(os.dup(0)):
            report("sample", held=await sample(), calls=server.calls, cpu=time.process_time())


if __name__ == "__main__":
    logging.basicConfig(format="server %(asctime)s %(name)s: %(message)s")
    logging.root.handlers[0].addFilter(lambda record: "a staged fault" not in record.getMessage())
    logging.getLogger("livekit").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        trio.run(main, int(sys.argv[1]), Path(folder))
