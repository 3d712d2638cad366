"""Drives one provider by hand, as the engine would."""

from contextlib import asynccontextmanager

import numpy as np
import trio

from trio_agent.actors.core.channels import CallbackChannel
from trio_agent.actors.core.runtime import CallContext, open_runtime
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.messages.chat import ChatMessage, LLMRequest, ToolSchema

PATIENCE = 30
CLOCK = ToolSchema("clock", "Tell the time.", {"type": "object", "properties": {}})


@asynccontextmanager
async def opened(provider):
    with trio.fail_after(4 * PATIENCE):
        async with open_runtime() as runtime:
            await provider.prepare(runtime)
            async with provider.open(CallContext(runtime, "call", [0.0])) as serving:
                yield serving


async def until(holds):
    with trio.fail_after(PATIENCE):
        while not holds():  # noqa: ASYNC110
            await trio.sleep(0.005)


def into(items):
    async def add(item):
        items.append(item)

    return CallbackChannel(add)


def channel_of(items):
    sender, receiver = trio.open_memory_channel(len(items))
    with sender:
        for item in items:
            sender.send_nowait(item)
    return receiver


def user(text, **fields):
    return ChatMessage("user", text, **fields)


def assistant(text, **fields):
    return ChatMessage("assistant", text, **fields)


async def generate(llm, *items, chunks=None, **fields):
    chunks = [] if chunks is None else chunks
    await llm.generate(LLMRequest(items or (user("Hi"),), **fields), into(chunks))
    return chunks


async def synthesize(tts, *sentences, language=None):
    chunks = []
    await tts.synthesize(channel_of(sentences), into(chunks), language)
    return chunks


async def transcribe(stt, items, language=None):
    transcripts = []
    await stt.transcribe(channel_of(items), into(transcripts), language)
    return transcripts


def only(kind, chunks):
    return [chunk for chunk in chunks if isinstance(chunk, kind)]


def text_of(chunks):
    return "".join(only(str, chunks))


def samples_of(chunks):
    return np.concatenate([frame.samples for frame in only(AudioFrame, chunks)])


def frames(*pieces, start=0.0):
    samples = np.concatenate(pieces)
    return [
        AudioFrame(samples[at : at + 1600], 16000, start + at / 16000)
        for at in range(0, len(samples), 1600)
    ]
