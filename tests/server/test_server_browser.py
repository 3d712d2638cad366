"""Whole calls in Chromium, with a generated recording as the microphone.

Set SCREENSHOT=docs/images/browser.png to renew the picture in the manual.
"""

import json
import os
import queue
import re
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import trio
from server_kit import scripted_graph, steady

from trio_agent import Agent
from trio_agent.actors.messages.audio import AudioFrame
from trio_agent.actors.ports import SentenceTTS
from trio_agent.providers.scripted import ScriptedLLM
from trio_agent.server import open_server, sign_token

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=45_000)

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
def server_in_a_thread(**settings):
    sessions, started, stop = queue.Queue(), queue.Queue(), threading.Event()

    async def handle(call):
        async with call.open_session(Agent()) as session:
            await session.wait_closed()
        sessions.put((call, session))

    async def main():
        options = {"interruption.false_interruption_timeout": 0.5}
        llm = ScriptedLLM(replies=REPLIES)
        graph = scripted_graph(says=SAYS, llm=llm, tts=BabblingTTS(), options=options)
        async with open_server(handle, graph, port=0, settings=steady(**settings)) as server:
            started.put(server.url)
            await trio.to_thread.run_sync(stop.wait)

    thread = threading.Thread(target=trio.run, args=[main])
    thread.start()
    try:
        yield SimpleNamespace(url=started.get(timeout=60), sessions=sessions)
    finally:
        stop.set()
        thread.join()


def open_page(browser, url):
    page = browser.new_page(viewport={"width": 1120, "height": 700}, device_scale_factor=1.5)
    seen = SimpleNamespace(urls=[], errors=[], sent=[])
    page.on("request", lambda request: seen.urls.append(request.url))
    page.on("pageerror", lambda error: seen.errors.append(error))
    page.on("websocket", lambda socket: socket.on("framesent", lambda m: seen.sent.append(m)))
    page.goto(url)
    return page, seen


def test_a_whole_call(launch_chromium, tmp_path):
    """A question, a cough that pauses the answer, words that cut it, and then typing."""
    parts = [(1.5, 1.6), (3.0, 0.8), (3.2, 1.5), (1.0, 0.0)]
    sound = [each for gap, length in parts for each in (babble(gap, 120) * 0, babble(length, 120))]
    soundfile.write(tmp_path / "caller.wav", np.concatenate(sound), 24000)
    browser = launch_chromium(
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={tmp_path / 'caller.wav'}%noloop",
    )
    with server_in_a_thread() as server:
        page, seen = open_page(browser, server.url)
        page.get_by_role("button", name="Talk").click()
        expect(page.locator(".turn.user").first).to_have_text(SAYS[0])
        expect(page.locator(".turn.agent").nth(1)).to_contain_text("Replied in")
        page.get_by_label("Message").fill("Okafor, with a k.")
        page.keyboard.press("Enter")
        expect(page.locator(".turn.agent").nth(2)).to_contain_text("See you tonight")
        if path := os.environ.get("SCREENSHOT"):
            page.screenshot(path=path)
        marks = [text.partition(":")[0] for text in page.locator("mark").all_inner_texts()]
        first = page.locator(".turn.agent p").first
        captioned = first.evaluate("p => [...p.childNodes].map(node => node.data ?? '').join('')")
        expect(page.locator("#last-latency")).to_have_text(re.compile(r"\d\.\d\d s"))
        page.get_by_role("button", name="Hang up").click()
        expect(page.locator("#state")).to_have_text("Ready")
        _, session = server.sessions.get(timeout=30)
    assert marks[:2] == ["paused", "resumed"] and marks[-1] == "cut"
    cut = next(item for item in session.history if getattr(item, "role", "") == "assistant")
    assert cut.interrupted and MENU.startswith(cut.text) and captioned.startswith(cut.text)
    assert session.close_reason == "hang_up"
    # The latency itself may be zero, since a fake speaker can run ahead of real time.
    assert session.transport._playback._delays, "no reported position was in audio that was sent"
    assert "position" in [json.loads(each)["type"] for each in seen.sent if isinstance(each, str)]
    assert all(url.startswith(server.url) for url in seen.urls) and not seen.errors


def test_a_refusal_is_shown_and_typing_needs_no_microphone(launch_chromium):
    browser, markup = launch_chromium(), "<img src=x onerror=alert(1)> & <b>co</b>"
    with server_in_a_thread(token="secret") as server:
        page, _ = open_page(browser, server.url)
        page.get_by_label("Message").fill(markup)
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("needs a bearer token or a signed token")
        expect(page.get_by_label("Message")).to_have_value(markup)

        page, seen = open_page(browser, f"{server.url}/?table=4#token={sign_token('secret')}")
        page.get_by_label("Message").fill(markup)
        page.keyboard.press("Enter")
        expect(page.locator(".turn.agent")).to_contain_text("See you tonight.")
        expect(page.locator(".turn.user")).to_have_text(markup)
        page.close()
        call, _ = server.sessions.get(timeout=30)
    assert call.params == {"table": "4"} and not seen.errors
