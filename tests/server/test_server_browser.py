"""Whole calls in Chromium, with a generated recording as the microphone.

Set SCREENSHOT=docs/images/browser.png to renew the picture in the manual.
"""

import json
import os
import re

import pytest
from browser_kit import MENU, SAYS, microphone_flags, open_page, server_in_a_thread

from trio_agent.server import sign_token

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=45_000)
SECRET = "a secret of at least thirty-two bytes"


@pytest.mark.parametrize("kind", ["websocket", "webrtc"])
def test_a_whole_call(launch_chromium, tmp_path, kind):
    """A question, a cough that pauses the answer, words that cut it, and then typing."""
    if kind == "webrtc":
        pytest.importorskip("aiortc")
    parts = [(2.5, 1.6), (3.0, 0.8), (3.2, 1.5), (1.0, 0.0)]
    browser = launch_chromium(*microphone_flags(tmp_path / "caller.wav", *parts))
    with server_in_a_thread() as server:
        page, seen = open_page(
            browser, server.url + "/#transport=websocket" * (kind == "websocket")
        )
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
        call, session = server.sessions.get(timeout=30)
    assert marks[:2] == ["paused", "resumed"] and marks[-1] == "cut"
    cut = next(item for item in session.history if getattr(item, "role", "") == "assistant")
    assert cut.interrupted and MENU.startswith(cut.text) and captioned == cut.text
    assert (call.kind, session.close_reason) == (kind, "hang_up")
    assert all(url.startswith(server.url) for url in seen.urls) and not seen.errors
    if kind == "websocket":
        # The latency itself may be zero, since a fake speaker can run ahead of real time.
        assert session.transport._playback._delays, "no position was in audio that was sent"
        assert "position" in [json.loads(m)["type"] for m in seen.sent if isinstance(m, str)]


def test_a_refusal_is_shown_and_typing_needs_no_microphone(launch_chromium):
    browser, markup = launch_chromium(), "<img src=x onerror=alert(1)> & <b>co</b>"
    with server_in_a_thread(token=SECRET) as server:
        page, _ = open_page(browser, server.url)
        page.get_by_label("Message").fill(markup)
        page.keyboard.press("Enter")
        expect(page.locator("#notice")).to_contain_text("This link's token is missing")
        expect(page.get_by_label("Message")).to_have_value(markup)

        page, seen = open_page(browser, f"{server.url}/?table=4#token={sign_token(SECRET)}")
        page.get_by_label("Message").fill(markup)
        page.keyboard.press("Enter")
        expect(page.locator(".turn.agent")).to_contain_text("See you tonight.")
        expect(page.locator(".turn.user")).to_have_text(markup)
        page.close()
        call, _ = server.sessions.get(timeout=30)
    assert call.params == {"table": "4"} and not seen.errors
