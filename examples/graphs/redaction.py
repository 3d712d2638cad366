"""An actor is an async function between two channels."""

import re

from attrs import evolve
from trio.abc import ReceiveChannel, SendChannel

from trio_agent import Transcript


def hide(text: str) -> str:
    return re.sub(r"\d", "#", text)


async def redact(inbox: ReceiveChannel[Transcript], outbox: SendChannel[Transcript]) -> None:
    async for transcript in inbox:
        words = tuple(evolve(word, text=hide(word.text)) for word in transcript.words)
        await outbox.send(evolve(transcript, text=hide(transcript.text), words=words))
