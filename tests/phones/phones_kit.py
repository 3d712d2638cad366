"""Calls with no carrier, and calls through the stand-in. Both run on the mock clock."""

from contextlib import asynccontextmanager

import numpy as np
import trio

from trio_agent import AudioFrame, HangUp, Keypress, PushTransport, open_session
from trio_agent.actors.core.channels import open_service_nursery
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.server import open_server
from trio_agent.testing.carrier import Phone, open_carrier, tone_graph

NUMBER, DESK = "+15555550101", "+15555550102"


def llm(*replies):
    return ScriptedLLM(replies=[*replies, {"on": "*", "text": "Noted."}])


def said(session, role):
    return [item.text for item in session.history if getattr(item, "role", "") == role]


def music(seconds, rate=8000, seed=0):
    """Chords with overtones, and a new one every 0.4 s."""
    random, time = np.random.default_rng(seed), np.arange(round(0.4 * rate)) / rate
    chords = []
    for _ in range(round(seconds / 0.4)):
        pitches = 220 * 2 ** (random.choice([0, 2, 4, 5, 7, 9, 12, 14], 3, replace=False) / 12)
        partials = [np.sin(2 * np.pi * p * n * time) / n for p in pitches for n in (1, 2, 3)]
        chords.append(0.06 * sum(partials) * np.exp(-2 * time))
    return AudioFrame.from_floats(np.concatenate(chords), rate)


class Wire(PushTransport):
    """A transport that knows nothing of carriers."""

    sample_rate = 8000

    def __init__(self):
        super().__init__()
        self.phone, self._unplayed = Phone(NUMBER, DESK, "in-progress"), np.zeros(0, np.int16)

    @asynccontextmanager
    async def open(self, call):
        async with open_service_nursery() as nursery:
            nursery.start_soon(self._carry)
            yield self
        self.phone.hang_up()

    def play(self, frame):
        self._unplayed = np.concatenate([self._unplayed, frame.samples])

    async def send_dtmf(self, keys):
        self.phone.keys += keys

    async def _carry(self):
        while self.phone.status == "in-progress":
            await trio.sleep(0.02)
            heard, self._unplayed = self._unplayed[:160], self._unplayed[160:]
            self.push(AudioFrame(self.phone._exchange(heard), 8000))
            while self.phone._pressed:
                self.push(Keypress(self.phone._pressed.popleft()))
        self.push(HangUp())


async def answered(agent, script, graph=None, **more):
    """Run a call with detection on until the script ends. Returns its session, phone and events."""
    wire, events = Wire(), []
    options = {"voicemail.detect": True}
    graph = graph or tone_graph(llm())
    async with open_session(agent, wire, graph, options=options, **more) as session:
        reader = session.events()
        with trio.fail_after(90):
            await script(wire.phone)
        wire.phone.hang_up()
        events = [event async for event in reader]
    return session, wire.phone, events


def of(events, kind):
    return [event for event in events if event.type == kind]


@asynccontextmanager
async def serving(handler=None, graph=None, **settings):
    graph = graph or tone_graph(llm())
    async with (
        open_carrier() as carrier,
        open_server(handler, graph, port=0, settings=carrier.settings(**settings)) as server,
    ):
        with trio.fail_after(400):
            yield carrier, server


async def until(condition):
    with trio.fail_after(120):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(0.02)


async def person(phone):
    await phone.say("Hello?")
    await phone.listen()
    phone.hang_up()
