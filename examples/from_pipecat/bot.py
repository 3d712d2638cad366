"""A Pipecat bot, moved across. Its frontend on port 5173 is left as it was."""

import trio

from trio_agent import Agent, Graph
from trio_agent.server import Call, Settings, serve


async def bot(call: Call) -> None:
    @call.transport.on_client_message
    async def reply(kind: str, data: object) -> object:
        return {"opens": "18:00"} if kind == "hours" else None

    name = call.params.get("name", "there")
    await call.answer(Agent("You take bookings.", greeting=f"Hello {name}, how can I help?"))


async def main() -> None:
    graph = Graph(stt="deepgram/nova-3", llm="openai/gpt-5.4-mini", tts="cartesia")
    await serve(bot, graph, port=7860, settings=Settings(origins=["http://localhost:5173"]))


if __name__ == "__main__":
    trio.run(main)
