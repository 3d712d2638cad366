"""Short ways to script a caller."""

from trio_agent import Agent, ToolError

QUICK = {"ttfb": 0.1, "seconds_per_word": 0.1}


def says(start, text, length=1.0, **more):
    return {"start": start, "end": start + length, "text": text, **more}


def calls(on, *names):
    return {"on": on, "calls": [{"name": name} for name in names]}


def script(*turns, **more):
    """A turn every six seconds. `#` ends keys that are pressed, and None is a turn left out."""
    timed = [(3.0 + 6 * n, turn) for n, turn in enumerate(turns) if turn is not None]
    keys = [{"at": at, "do": "keys", "text": turn} for at, turn in timed if turn.endswith("#")]
    user = [says(at, turn) for at, turn in timed if not turn.endswith("#")]
    return {"tts": QUICK, "user": user, "action": keys, "until": 6.0 * len(turns) + 30} | more


def spoken(result):
    return [line.partition(": ")[2] for line in result.lines if line.startswith("assistant")]


class Asker(Agent):
    """Awaits tasks on entering, and keeps what comes of each."""

    def __init__(self, *tasks, **settings):
        super().__init__(**settings)
        self.tasks, self.outcomes = tasks, []

    async def on_enter(self):
        for task in self.tasks:
            try:
                self.outcomes.append(await task)
            except ToolError as error:
                self.outcomes.append(f"{type(error).__name__}: {error.reason}")
