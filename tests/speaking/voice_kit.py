"""A voice that notes what it is given, and an LLM that streams what it is told to."""

import numpy as np
import trio

from trio_agent import LLM, AudioFrame, SentenceTTS, Word
from trio_agent.testing import Action, simulate

RATE = 24000
TYPED = {"action": [Action(at=1, do="text", text="Go on.")]}


def now():
    return round(trio.current_time(), 6)


def level(value, seconds, rate=RATE):
    return AudioFrame(np.full(round(seconds * rate), value, np.int16), rate)


class Voice(SentenceTTS):
    """Half a second for each word that it is given."""

    def __init__(self, **traits):
        self.pieces, self.times = [], []
        vars(self).update(traits)

    async def speak(self, sentence, chunks, language):
        self.pieces.append(sentence)
        self.times.append(now())
        for index, word in enumerate(sentence.split()):
            await chunks.send(Word(word, index / 2, index / 2 + 0.5))
            await chunks.send(level(8000, 0.5))

    @property
    def text(self):
        return " ".join(self.pieces)


class Stream(LLM):
    """A float among the chunks is a wait, and an exception is raised."""

    def __init__(self, *chunks, endless=False):
        self._chunks, self._endless = chunks, endless

    async def generate(self, request, chunks):
        while True:
            for chunk in self._chunks:
                if isinstance(chunk, Exception):
                    raise chunk
                await (trio.sleep if isinstance(chunk, float) else chunks.send)(chunk)
            if not self._endless:
                return


async def reply(*chunks, agent=None, voice=None, script=TYPED, **more):
    voice = voice or Voice()
    result = await simulate(script, agent, providers={"llm": Stream(*chunks), "tts": voice}, **more)
    return voice, result


def captions(result):
    return "".join(event.text for event in result.find("agent_transcript"))
