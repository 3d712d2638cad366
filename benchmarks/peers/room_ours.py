"""The benchmark's agent on trio-agent. It takes rooms and sockets, and prints its port."""

import gc
import logging

import trio
import workload as w
from ours import shared_graph
from room_speech import Finals

from trio_agent import STT, Agent, AudioFrame, Transcript
from trio_agent.server import Limits, LiveKitAccount, Settings, open_server


class ListeningSTT(STT):
    async def transcribe(self, audio, transcripts, language):
        finals = Finals()
        async for item in audio:
            if isinstance(item, AudioFrame) and finals.is_due(item.samples, item.sample_rate):
                await transcripts.send(Transcript(w.QUESTION))


async def handle(call) -> None:
    await call.answer(Agent(w.INSTRUCTIONS))


async def main() -> None:
    graph = shared_graph("silero").with_providers(stt=ListeningSTT())
    account = LiveKitAccount.from_environment()
    settings = Settings(token=None, limits=Limits(max_load=None), livekit=account)
    async with open_server(handle, graph, port=0, settings=settings) as server:
        gc.freeze()  # As `trio-agent serve` does.
        print(server.port, flush=True)
        await trio.sleep_forever()


if __name__ == "__main__":
    logging.getLogger("livekit").setLevel(logging.CRITICAL)
    trio.run(main)
