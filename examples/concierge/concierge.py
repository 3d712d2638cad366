"""A restaurant's concierge, on the microphone. It needs OPENAI_API_KEY."""

import trio

from trio_agent import Agent, Graph, LocalAudio, ToolError, events, function_tool, open_session

graph = Graph(llm="openai/gpt-5.4-mini")  # Every other stage is the local default.


class Concierge(Agent):
    instructions = "You take restaurant bookings. Keep answers short."

    async def on_enter(self) -> None:
        self.session.say("Hello, how can I help?")

    @function_tool
    async def book_table(self, people: int, time: str) -> str:
        """Book a table for tonight."""
        if people > 8:
            raise ToolError("Our largest table seats eight.")
        return f"Booked for {people} at {time}."


async def main() -> None:
    async with open_session(Concierge(), LocalAudio(), graph) as session:
        async for event in session.events():
            if isinstance(event, events.ConversationItemAdded) and event.item.type == "message":
                print(f"{event.item.role}: {event.item.text}")


if __name__ == "__main__":
    trio.run(main)
