"""The agent's process for `over_webrtc.py`. It prints its port, and reads the trial's origin."""

import argparse
import asyncio
import gc
import math
import sys
import threading
from socket import create_server

import workload as w
from meter import now, pin


class Timetable:
    """Stands in for the meter's `Call`. Opus shifts the samples, so the STT goes by the clock."""

    origin = math.inf

    def __init__(self, index: int, args: argparse.Namespace) -> None:
        frames = round((w.WARM_UP + args.seconds) / w.FRAME)
        first_tick = index // w.PHASES % w.START_FRAMES
        turns = reversed(w.timetable(index, args.calls, frames))
        self._finals = [(first_tick + turn.end + w.TRANSCRIPT_AFTER) * w.FRAME for turn in turns]

    def stt_read(self, samples: int) -> bool:
        is_due = self._finals and now() >= self.origin + self._finals[-1]
        return bool(is_due and self._finals.pop())

    def turn_ended(self) -> None:
        pass


def announce(port: int) -> None:
    def read_origin() -> None:
        Timetable.origin = float(sys.stdin.readline())

    gc.collect()
    gc.freeze()
    print(port, flush=True)
    threading.Thread(target=read_origin, daemon=True).start()


def serve_ours(args: argparse.Namespace) -> None:
    import ours
    import trio

    from trio_agent import Agent
    from trio_agent.server import Limits, Settings, open_server
    from trio_agent.server._protocols.webrtc.routes import import_libraries

    async def handle(call) -> None:
        graph = ours.graph_for(Timetable(int(call.params["index"]), args), shared)
        await call.answer(Agent(w.INSTRUCTIONS), graph)

    async def main() -> None:
        settings = Settings(token=None, ice_servers=(), limits=Limits(max_load=None))
        async with open_server(handle, shared, port=0, settings=settings) as server:
            announce(server.port)
            await trio.sleep_forever()

    shared = ours.shared_graph(args.vad)
    import_libraries()
    trio.run(main)


def serve_pipecat(args: argparse.Namespace) -> None:
    """As its development runner does it, with RTVI messages going to the client, as ours do."""
    import uvicorn
    import with_pipecat
    from fastapi import BackgroundTasks, FastAPI
    from loguru import logger
    from pipecat.transports.base_transport import TransportParams
    from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
    from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport
    from pipecat.workers.runner import WorkerRunner

    logger.remove()
    logger.add(sys.stderr, level="ERROR")
    app, make_worker = FastAPI(), with_pipecat.PipelineWorker
    with_pipecat.PipelineWorker = lambda *a, **k: make_worker(*a, **k | {"enable_rtvi": True})

    async def run(connection: SmallWebRTCConnection, index: int) -> None:
        params = TransportParams(audio_in_enabled=True, audio_out_enabled=True)
        line = SmallWebRTCTransport(connection, params)
        worker = with_pipecat.build(Timetable(index, args), line.input(), line.output(), args.vad)
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        await runner.run()

    @app.post("/api/offer")
    async def offer(body: dict, index: int, tasks: BackgroundTasks) -> dict:
        connection = SmallWebRTCConnection(ice_servers=[])
        await connection.initialize(sdp=body["sdp"], type=body["type"])
        tasks.add_task(run, connection, index)
        return connection.get_answer()

    listener = create_server(("127.0.0.1", 0))
    announce(listener.getsockname()[1])
    asyncio.run(uvicorn.Server(uvicorn.Config(app, log_level="error")).serve([listener]))


if __name__ == "__main__":
    parser = w.trial_parser(__doc__)
    parser.add_argument("--framework", choices=["ours", "pipecat"])
    arguments = parser.parse_args()
    pin(arguments.core)
    (serve_ours if arguments.framework == "ours" else serve_pipecat)(arguments)
