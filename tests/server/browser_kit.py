"""A server in a thread, and a page that calls it."""

import queue
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import soundfile
import trio
from server_kit import scripted_graph, steady

from trio_agent import Agent, AudioFrame, SentenceTTS
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.server import open_server

WATCH_MICROPHONES = """
window.microphones = [];
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await open(wanted);
  microphones.push(...stream.getAudioTracks());
  return stream;
};
"""
MENU = (
    "We have a table at seven by the window, and one at half past eight on the terrace, where we "
    "also serve the tasting menu with five courses and a wine for each of them, or there is the "
    "bar, which takes no bookings but is usually quiet until about nine in the evening."
)
SAYS = ["Do you have a table for two tonight?", "", "Seven by the window, please."]
REPLIES = [
    {"on": SAYS[0], "text": MENU},
    {"on": SAYS[2], "text": "Seven it is. What name shall I put down?"},
    {"on": "*", "text": "Thank you. See you tonight."},
]


def babble(seconds, pitch, rate=24000):
    """Enough like a voice to get through the browser's noise suppression."""
    t = np.arange(round(seconds * rate)) / rate
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.15 * np.sin(2 * np.pi * 1.3 * t))) / rate
    voice = sum(np.sin(k * phase) / k for k in range(1, 16))
    return 0.22 * voice * (0.6 + 0.25 * np.sin(2 * np.pi * 3.7 * t) + 0.15 * np.sin(11 * t))


class BabblingTTS(SentenceTTS):
    async def speak(self, sentence, chunks, language):
        await trio.sleep(0.12)
        await chunks.send(AudioFrame.from_floats(babble(0.25 * len(sentence.split()), 210), 24000))


@contextmanager
def server_in_a_thread(agent=Agent, replies=REPLIES, handler=None, **settings):
    """Inside the block, `hang()` stops its event loop until the block ends."""
    sessions, started, stop = queue.Queue(), queue.Queue(), threading.Event()

    async def handle(call):
        async with call.open_session(agent()) as session:
            await session.wait_closed()
        sessions.put((call, session))

    async def main():
        options = {"interruption.false_interruption_timeout": 0.5}
        llm = ScriptedLLM(replies=replies)
        graph = scripted_graph(says=SAYS, llm=llm, tts=BabblingTTS(), options=options)
        async with open_server(
            handler or handle, graph, port=0, settings=steady(**settings)
        ) as server:
            started.put((server.url, trio.lowlevel.current_trio_token()))
            await trio.to_thread.run_sync(stop.wait)

    thread = threading.Thread(target=trio.run, args=[main])
    thread.start()
    try:
        url, token = started.get(timeout=60)
        yield SimpleNamespace(
            url=url, sessions=sessions, hang=lambda: token.run_sync_soon(stop.wait)
        )
    finally:
        stop.set()
        thread.join()


def open_page(browser, url):
    page = browser.new_page(viewport={"width": 1120, "height": 700}, device_scale_factor=1.5)
    seen = SimpleNamespace(urls=[], errors=[], sent=[])
    page.on("request", lambda request: seen.urls.append(request.url))
    page.on("pageerror", lambda error: seen.errors.append(error))
    page.on("websocket", lambda socket: socket.on("framesent", lambda m: seen.sent.append(m)))
    page.add_init_script(WATCH_MICROPHONES)
    page.goto(url)
    return page, seen


def microphone_flags(path, *parts):
    """Each part is a silence and a sound, in seconds."""
    sound = [each for gap, length in parts for each in (babble(gap, 120) * 0, babble(length, 120))]
    soundfile.write(path, np.concatenate(sound), 24000)
    return (
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={path}%noloop",
        "--autoplay-policy=no-user-gesture-required",
    )
