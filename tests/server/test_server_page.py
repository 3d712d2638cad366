"""What a newcomer does to the call page, in Chromium."""

import json
import re
from importlib import resources

import pytest
from browser_kit import microphone_flags, open_page, server_in_a_thread

from trio_agent import Agent, function_tool
from trio_agent.actors.messages.latency import LATENCY_PARTS
from trio_agent.server import CallRefused
from trio_agent.server._protocols.webrtc import routes

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=45_000)


@pytest.fixture
def browser(launch_chromium, tmp_path):
    return launch_chromium(*microphone_flags(tmp_path / "quiet.wav", (1.0, 0.0)))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def type_in(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def talk(page):
    button(page, "Talk").click()
    expect(page.locator("#state")).to_have_text("Listening")


def live_microphones(page):
    return page.evaluate("microphones.filter((track) => track.readyState === 'live').length")


@pytest.mark.parametrize("fragment", ["", "#transport=websocket"])
def test_hanging_up_on_a_hung_server_is_at_once_and_keeps_typed_text(browser, fragment):
    with server_in_a_thread() as server:
        page, seen = open_page(browser, f"{server.url}/{fragment}")
        talk(page)
        expect(page.locator("#hint")).to_contain_text("Say something")
        server.hang()
        type_in(page, "Anyone there?")
        expect(page.locator(".turn.user")).to_have_text("Anyone there?")
        assert live_microphones(page) == 1
        button(page, "Hang up").click()
        assert (page.locator("#state").inner_text(), live_microphones(page)) == ("Ready", 0)
        assert page.get_by_label("Message").input_value() == "Anyone there?"
    assert not seen.errors


def test_captions_outlast_a_double_click_a_new_call_and_a_server_that_is_down(browser):
    with server_in_a_thread(replies=[{"on": "*", "text": "Noted."}]) as server:
        page, seen = open_page(browser, server.url)
        talk(page)
        type_in(page, "First.")
        expect(page.locator(".turn.agent")).to_contain_text("Replied in")
        button(page, "Hang up").dblclick()
        assert (page.locator("#state").inner_text(), live_microphones(page)) == ("Ready", 0)
        type_in(page, "Second.")
        expect(page.locator(".turn.agent p")).to_have_text(["Noted.", "Noted."])
        expect(page.locator("#state")).to_have_text("Waiting for text")
        assert page.evaluate("microphones.length") == 1
        plain, _ = open_page(browser, f"{server.url}/#transport=websocket")
    expect(page.locator("#notice")).to_have_text("The server is shutting down.")
    for each in (page, plain):
        button(each, "Talk").click()
        expect(each.locator("#notice")).to_have_text("The server cannot be reached.")
        assert live_microphones(each) == 0
    expect(page.locator(".turn.user")).to_have_text(["First.", "Second."])
    assert not seen.errors


@pytest.mark.parametrize("fragment", ["", "#transport=websocket"])
def test_a_handlers_refusal_is_a_plain_sentence(browser, fragment):
    async def refuse(call):
        raise CallRefused("we do not know you")

    with server_in_a_thread(handler=refuse) as server:
        page, _ = open_page(browser, f"{server.url}/{fragment}")
        button(page, "Talk").click()
        expect(page.locator("#notice")).to_have_text("We do not know you.")


def test_the_keyboard_mutes_and_hangs_up_and_every_control_fits_a_phone(browser):
    @function_tool
    async def find_table() -> str:
        """Look."""
        return "free"

    calls = [{"name": "find_table", "arguments": {}}]
    replies = [{"on": "Table?", "text": "Looking.", "calls": calls}, {"text": "Seven.\nEight."}]
    with server_in_a_thread(lambda: Agent(tools=[find_table]), replies) as server:
        page, seen = open_page(browser, server.url)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("Listening")
        page.keyboard.press("Tab")
        page.keyboard.press("Space")
        expect(page.locator("#state")).to_have_text("Muted")
        assert page.evaluate("microphones[0].enabled") is False
        for key in ["Tab", "Tab", *"Table?", "Enter"]:
            page.keyboard.press(key)
        lines = page.locator(".turn p, .aside")
        expect(lines).to_have_text(["Table?", "Looking.", "Using find table", "Seven. Eight."])
        assert lines.last.inner_text() == "Seven.\nEight."
        for width, height in [(320, 568), (390, 844), (844, 340), (667, 320), (568, 280)]:
            page.set_viewport_size({"width": width, "height": height})
            for control in [button(page, "Hang up"), button(page, "Unmute"), page.locator("form")]:
                expect(control).to_be_in_viewport(ratio=1)
            assert page.locator("#captions").bounding_box()["height"] > 150
        page.evaluate("captions.scrollTop = 0")
        type_in(page, "Seven.")
        expect(page.locator(".turn.user").last).to_be_in_viewport(ratio=0.9)
        for key in ["Shift+Tab"] * 3 + ["Enter"]:
            page.keyboard.press(key)
        expect(page.locator("#state")).to_have_text("Ready")
    assert not seen.errors


@pytest.mark.parametrize("trouble", ["no extra", "no UDP"])
def test_the_page_falls_back_to_the_socket(browser, monkeypatch, trouble):
    def import_module(name, package):
        raise ImportError(name="aiortc")

    def drop_candidates(route):
        if route.request.method != "POST":
            return route.continue_()
        answer = route.fetch().json()
        return route.fulfill(json=answer | {"sdp": re.sub("a=candidate.*\n", "", answer["sdp"])})

    if trouble == "no extra":
        monkeypatch.setattr(routes, "import_module", import_module)
    with server_in_a_thread(limits={"max_calls": 1}) as server:
        page, seen = open_page(browser, server.url)
        page.route("**/api/offer", drop_candidates)
        type_in(page, "Hello?")
        expect(page.locator(".turn.agent")).to_contain_text("Thank")
        page.close()
        call, _ = server.sessions.get(timeout=30)
    assert call.kind == "websocket" and not seen.errors


def test_the_page_names_the_parts_of_latency_as_the_report_does():
    script = (resources.files("trio_agent.server") / "static" / "captions.js").read_text("utf-8")
    parts = json.loads(re.search(r"LATENCY_PARTS = (\{.*?\});", script, re.S)[1])
    assert list(parts.items()) == list(LATENCY_PARTS.items())
