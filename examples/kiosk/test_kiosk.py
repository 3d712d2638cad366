import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import kiosk
import numpy as np
import pytest
import soundfile
import trio

from trio_agent import Agent, Graph, Recording, SkippingClock, TextLines, open_session
from trio_agent.testing import Reply, Scenario, Utterance, open_simulation

MODELS = ["silero", "moonshine-base", "whisper-tiny", "smollm2-360m", "en_US-ljspeech-medium"]


async def key_held(*spans, until):
    began = trio.current_time()
    for span in spans:
        for is_down, time in zip((True, False), span, strict=True):
            await trio.sleep_until(began + time)
            yield is_down
    await trio.sleep_until(began + until)


async def test_only_what_is_said_with_the_key_down_is_a_turn(autojump_clock):
    scenario = Scenario(
        options=Graph.load(kiosk.GRAPH).options,
        user=[
            Utterance(start=0, end=2, text="private chatter"),
            Utterance(start=3.2, end=4, text="Where is"),
            Utterance(start=8, end=9, text="the cafe?"),
            Utterance(start=10, end=12, text="more chatter"),
        ],
        reply=[Reply(on="Where is the cafe?", text="On the first floor.")],
    )
    async with open_simulation(scenario, kiosk.Guide()) as call:
        await kiosk.push_to_talk(call.session, key_held((3, 9.1), until=20))
    call.result.check(
        history=[
            "assistant (interrupted): Hold the button*",
            "user: Where is the cafe?",
            "assistant: On the first floor.",
        ],
        no_events=[{"type": "user_input_transcribed", "transcript": "*chatter*"}],
    )


async def test_the_button_reports_presses_and_releases(tmp_path):
    os.mkfifo(device := tmp_path / "button")
    writer = os.open(device, os.O_RDWR)
    for kind, value in [(4, 57), (1, 1), (0, 0), (1, 2), (1, 0)]:
        os.write(writer, kiosk.LINUX_INPUT_EVENT.pack(0, 0, kind, 57, value))
    key = kiosk.button(device)
    assert [await anext(key), await anext(key)] == [True, False]
    os.close(writer)
    assert [more async for more in key] == []


@pytest.fixture
def offline_folder(tmp_path, monkeypatch):
    """A folder with the kiosk's models and no others, on a machine that cannot connect."""
    download = [sys.executable, "-m", "trio_agent", "models", "download", *MODELS]
    (folder := tmp_path / "models").mkdir()
    for path in re.findall("is ready in (.*)", subprocess.check_output(download, text=True)):
        (folder / Path(path).name).symlink_to(path)
    monkeypatch.setenv("TRIO_AGENT_MODELS", str(folder))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    return folder


async def spoken(text, folder):
    graph = Graph(stt=None, llm=None, tts={"variation": 0})
    async with open_session(Agent(greeting=text), TextLines([]), graph, record=folder) as session:
        await session.wait_closed()
    return soundfile.read(folder / "call.wav")[0][:, 1]


@pytest.mark.models
def test_it_runs_offline_and_hears_nothing_while_the_key_is_up(offline_folder, tmp_path):
    async def main():
        room = np.random.default_rng(0).normal(0, 0.001, 24000 * 24)
        chatter = await spoken("My secret word is banana.", tmp_path / "chatter")
        question = await spoken("When does the museum open?", tmp_path / "question")
        for start, sound in [(0, chatter), (8, question), (20, chatter)]:
            room[start * 24000 :][: len(sound)] += sound
        soundfile.write(tmp_path / "room.wav", room, 24000)
        key = key_held((6, 16), until=60)
        return await kiosk.run(Recording(tmp_path / "room.wav"), key, tmp_path / "call")

    session = trio.run(main, clock=SkippingClock())
    _, question, reply = [item for item in session.history if item.type == "message"]
    assert "museum open" in question.text.lower() and "banana" not in question.text.lower()
    assert reply.role == "assistant" and reply.text
    heard = np.flatnonzero(soundfile.read(tmp_path / "call" / "call.wav")[0][:, 0]) / 24000
    assert 5.5 < heard[0] < heard[-1] < 19
    assert sorted(path.name for path in offline_folder.iterdir()) == sorted(MODELS)
