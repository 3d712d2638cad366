import pytest
from traced_calls import BARGE_IN, record, rewrite

from trio_agent.trace import read_trace, write_report

MARKUP = '</p></script><img src=x onerror="document.title=1"> $story &amp; <b>'


@pytest.fixture
def open_page(launch_chromium):
    """Fails the test on a script error, or on any request but the page's own."""
    page, problems = launch_chromium().new_page(), []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type != "error" or problems.append(message.text))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def open_page(path):
        page.goto(path.as_uri())
        return page

    yield open_page
    assert not problems


def test_the_page_explains_a_call(busy_call, open_page):
    page = open_page(busy_call.path.with_name("report.html"))
    page.wait_for_function("() => document.querySelector('audio').readyState >= 2")
    assert page.evaluate("audio.duration") == pytest.approx(busy_call.duration, abs=0.2)
    for lane in range(6):
        assert page.locator(".lane").nth(lane).locator("div").count()
    for kind, reason in [
        ("drop", "backchannel"),
        ("pause", "overlap_detector"),
        ("resume", "false_interruption"),
        ("cut", "user_words"),
    ]:
        assert reason in page.locator(f"li.{kind}").first.inner_text()

    cut_reply = page.locator("li.agent", has=page.locator("del"))
    heard, unheard = cut_reply.locator(".heard"), cut_reply.locator("del")
    whole = "Your table is booked for tonight, and it is by the window."
    assert f"{heard.inner_text()} {unheard.inner_text()}" == whole
    looks = [
        each.evaluate("e => getComputedStyle(e).textDecorationLine") for each in (heard, unheard)
    ]
    assert looks == ["none", "line-through"]
    parts = [each.get_attribute("title") for each in cut_reply.locator(".latency i").all()]
    assert "end of turn: 0.50 s" in parts and "first audio: 0.20 s" in parts

    assert page.locator("dd").all_inner_texts() == ["0:24", "3", "1", "1", "1", "1.15 s"]

    page.fill("input", "0:11")
    page.press("input", "Enter")
    assert "The agent pauses: the overlap detector" in page.inner_text("#now")
    assert 11 < page.evaluate("audio.currentTime") < 12
    page.evaluate("audio.play()")
    page.wait_for_function("() => document.querySelector('#now b').textContent > '0:11.6'")


def test_both_waveforms_show_their_own_side(barge_in, open_page):
    page = open_page(barge_in.path.with_name("report.html"))
    is_loud = (
        """([t, y]) => canvas.getContext('2d').getImageData(t * zoom, y, 1, 1).data[3] > 200"""
    )
    loud = {t: [page.evaluate(is_loud, [t, y]) for y in (38, 266)] for t in (1.2, 1.8, 2.7)}
    assert loud == {1.2: [True, False], 1.8: [False, False], 2.7: [False, True]}


def test_markup_stays_text(tmp_path, open_page):
    scenario = {
        "call": {"id": MARKUP},
        "user": [{"start": 0.5, "end": 1.5, "text": MARKUP}],
        "reply": [{"text": MARKUP, "calls": [{"name": MARKUP, "arguments": MARKUP}], "times": 1}],
    }
    record(scenario, tmp_path)
    page = open_page(tmp_path / "report.html")
    assert page.inner_text("li.caller p") == page.inner_text("li.agent .heard") == MARKUP
    assert page.title() == f"Call {MARKUP}"
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_a_long_call_without_audio_can_be_searched(tmp_path, open_page):
    _, trace = record(BARGE_IN, tmp_path / "call")

    def an_hour_later(records):
        moved = ("t", "start", "end")
        return [
            {k: v + 3600 if k in moved and v is not None else v for k, v in each.items()}
            for each in records
        ]

    page = open_page(
        write_report(read_trace(rewrite(trace, tmp_path / "trace.jsonl", an_hour_later)))
    )
    assert "no audio" in page.inner_text(".note")
    page.fill("input", "1:00:04")
    page.press("input", "Enter")
    assert "cut off" in page.inner_text("#now")
    assert 0 < page.locator(".mark.cut").bounding_box()["x"] < page.viewport_size["width"]
