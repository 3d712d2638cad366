"""A web service with the voice routes mounted, for uvicorn to run."""

import asyncio
import os

from fastapi import FastAPI
from server_kit import scripted_graph, steady

from trio_agent import aio
from trio_agent.server import ASGIApp, TwilioAccount


async def save(call_id, reason):
    await asyncio.sleep(0.2)
    same_loop = asyncio.get_running_loop() is app.state.loop
    print("saved", call_id, reason, same_loop, flush=True)


async def handle(call):
    session = await call.answer()
    await aio.run(save, call.id, session.close_reason)


limits = {"max_message_size": 4096}
settings = steady(limits, token="secret", twilio=TwilioAccount(auth_token="test-auth-token"))
voice = ASGIApp(handle, scripted_graph(), settings=settings)
app = FastAPI(lifespan=None if os.environ.get("NO_LIFESPAN") else voice.lifespan)
app.mount("/api/voice", voice)


@app.get("/ping")
async def ping():
    app.state.loop = asyncio.get_running_loop()
    return "pong"
