"""Short ways to script a call. Typed turns and a quick voice keep the times round."""

from contextlib import asynccontextmanager

from trio_agent import LLM, Agent, AgentTask, function_tool
from trio_agent.providers.scripted import ScriptedTTS

QUICK = {"ttfb": 0.1, "seconds_per_word": 0.1}
OKAY = {"text": "Okay."}


def typing(*lines, every=5.0, **more):
    action = [{"at": 1 + every * n, "do": "text", "text": text} for n, text in enumerate(lines)]
    return {"tts": QUICK, "action": action, "reply": [OKAY], **more}


def says(start, text, length=1.0, **more):
    return {"start": start, "end": start + length, "text": text, **more}


def calls(on, *names, text=""):
    return {"on": on, "text": text, "calls": [{"name": name} for name in names]}


def with_tool(body, base=Agent, **settings):
    return base(tools=[function_tool(name="work", **settings)(body)])


def spoken(result):
    return [line.partition(": ")[2] for line in result.lines if line.startswith("assistant")]


def texts(request):
    return [
        getattr(item, "text", None) or getattr(item, "output", "call") for item in request.items
    ]


def errors(result):
    return [(event.source, event.message) for event in result.find("error")]


class Echo(AgentTask[str]):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        self.complete(new_message.text)


class Voice(ScriptedTTS):
    """Notes when it is open, and what it is asked to speak in."""

    def __init__(self, fails_to_open=False):
        super().__init__(**QUICK)
        self.is_open, self.languages, self._fails_to_open = False, [], fails_to_open

    @asynccontextmanager
    async def open(self, call):
        if self._fails_to_open:
            raise OSError("no route")
        self.is_open = True
        try:
            yield self
        finally:
            self.is_open = False

    async def synthesize(self, text, chunks, language):
        assert self.is_open
        self.languages.append(language)
        await super().synthesize(text, chunks, language)


class AnsweringLLM(LLM):
    """`answer(request)` gives the text, and may wait or fail."""

    def __init__(self, answer):
        self.requests, self._answer = [], answer

    async def generate(self, request, chunks):
        self.requests.append(request)
        await chunks.send(await self._answer(request))
