"""Reads each reply as it is written, and cuts one that promises money."""

import re

PROMISE = re.compile(r"\b(refund|guarantee)", re.IGNORECASE)
INSTEAD = "I can't promise that, but a colleague can look into it."


async def guard(inbox, session):
    async for sentence in inbox:
        if PROMISE.search(sentence):
            session.interrupt(force=True)
            session.say(INSTEAD)
            session.emit("guardrail", {"sentence": sentence})
