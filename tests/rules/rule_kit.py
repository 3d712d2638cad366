"""Shorthand for the rule tests.

With the scripted defaults, `HI` commits at 2.5 and its reply is heard from 2.7. A greeting is heard
from 0.2, at half a second a word.
"""

from contextlib import asynccontextmanager

import trio

from trio_agent import LLM, STT, TTS, VAD, AudioFrame, OverlapAnswer, OverlapDetector
from trio_agent.providers.scripted import ScriptedLLM, ScriptedTTS
from trio_agent.testing import Reply, Utterance

_NUMBERS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
)


def now():
    """The engine spends nanoseconds on putting the messages of one instant in order."""
    return round(trio.current_time(), 6)


def count_to(number):
    return " ".join(_NUMBERS.split()[:number])


def says(start, end, text=None, **more):
    return Utterance(start=start, end=end, text=text, **more)


def calls(on, *names, text="", **more):
    return Reply(on=on, text=text, calls=[{"name": name} for name in names], **more)


def llm_that_says(text, **more):
    return ScriptedLLM(replies=[Reply(text=text, **more)])


HI = says(1, 2, "Hi.")
OKAY = Reply(text="Okay.")
EXCHANGE = {"user": [HI], "reply": [OKAY]}
GREETING = {"agent": {"greeting": count_to(20)}}
ADAPTIVE = {**GREETING, "stt": {"aligned": True}, "overlap": {}}


class Listener:
    """Notes what a VAD or an STT is given, a list for each time that it is started."""

    def __init__(self):
        self.runs, self.opened = [], 0

    @asynccontextmanager
    async def open(self, call):
        self.call, self.opened = call, self.opened + 1
        yield self

    async def listen(self, audio, out):
        self.runs.append([])
        async for item in audio:
            self.runs[-1].append(item)
            await self.hear(item, out)

    async def hear(self, item, out):
        pass

    def frames(self, run=0):
        return [item for item in self.runs[run] if isinstance(item, AudioFrame)]


class SpyVAD(Listener, VAD):
    async def detect(self, audio, events):
        await self.listen(audio, events)


class SpySTT(Listener, STT):
    async def transcribe(self, audio, transcripts, language):
        self.language = language
        await self.listen(audio, transcripts)


class SpyTTS(TTS):
    """Notes each piece of text with its time, and hums as the scripted voice does."""

    def __init__(self):
        self.pieces, self.times, self.languages = [], [], []

    async def synthesize(self, text, chunks, language):
        self.languages.append(language)
        sender, receiver = trio.open_memory_channel(1000)
        with sender:
            async for piece in text:
                self.pieces.append(piece)
                self.times.append(now())
                sender.send_nowait(piece)
        await ScriptedTTS().synthesize(receiver, chunks, language)


class TokenLLM(LLM):
    """Sends these tokens. A number among them is a wait."""

    def __init__(self, *tokens):
        self._tokens = tokens

    async def generate(self, request, chunks):
        for token in self._tokens:
            if isinstance(token, str):
                await chunks.send(token)
            else:
                await trio.sleep(token)


class SpyDetector(OverlapDetector):
    """Notes its questions. `answer(question)` gives the verdict, and may wait or fail."""

    def __init__(self, answer=None):
        self.questions, self._answer = [], answer

    async def judge(self, question):
        self.questions.append(question)
        await trio.lowlevel.checkpoint()
        return OverlapAnswer(await self._answer(question) if self._answer else False)
