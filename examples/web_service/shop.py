"""A web service that also takes calls. Run `uvicorn shop:app`, and open /voice/ in a browser."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiosqlite
from fastapi import FastAPI, HTTPException

from trio_agent import Agent, Graph, aio
from trio_agent.server import ASGIApp, Call
from trio_agent.tasks import AskDigits, AskYesNo, NoAnswer

SAMPLE_ORDERS = """
CREATE TABLE orders (number TEXT PRIMARY KEY, status TEXT);
INSERT INTO orders VALUES ('1001', 'on its way'), ('1002', 'being packed');
"""


async def find_status(number: str) -> str | None:
    """Asyncio code, which the web route and the agent share along with its connection."""
    rows = await app.state.db.execute_fetchall(
        "SELECT status FROM orders WHERE number = ?", [number]
    )
    return rows[0][0] if rows else None


class OrderLine(Agent):
    async def on_enter(self) -> None:
        try:
            await self.look_up_an_order()
            while await AskYesNo("Is there another order?"):
                await self.look_up_an_order()
        except NoAnswer:
            self.session.say("Please try our website.")
        self.session.say("Goodbye.")
        self.session.close(reason="done")

    async def look_up_an_order(self) -> None:
        number = await AskDigits("What is your order number?", length=4)
        status = await aio.run(find_status, number)
        self.session.say(f"That order is {status}." if status else "I can't find that order.")


async def answer(call: Call) -> None:
    await call.answer(OrderLine())


graph = Graph.load(os.environ.get("SHOP_GRAPH", Path(__file__).with_name("graph.toml")))
voice = ASGIApp(answer, graph)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with aiosqlite.connect(":memory:") as app.state.db:
        await app.state.db.executescript(SAMPLE_ORDERS)
        async with voice.lifespan():
            yield


app = FastAPI(lifespan=lifespan)
app.mount("/voice", voice)


@app.get("/orders/{number}")
async def order(number: str) -> dict[str, str]:
    if (status := await find_status(number)) is None:
        raise HTTPException(404, "no such order")
    return {"status": status}
