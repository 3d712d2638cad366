import pytest
from traced_calls import BARGE_IN, StallingLLM, StreamingTTS, record, rewrite, says

from trio_agent.actors.messages.latency import LATENCY_PARTS
from trio_agent.trace import read_trace, write_report

MARKUP = '</p></script><img src=x onerror="document.title=1"> $story &amp; <b>'


def test_the_page_explains_a_call(busy_call, open_page):
    page = open_page(busy_call.path.with_name("report.html"))
    page.wait_for_function("() => document.querySelector('audio').readyState >= 2")
    assert page.evaluate("audio.duration") == pytest.approx(busy_call.duration, abs=0.2)
    for lane in range(6):
        assert page.locator(".lane").nth(lane).locator("div").count()
    for kind, reason in [
        ("drop", "it was a backchannel"),
        ("pause", "the overlap detector judged"),
        ("resume", "no turn came of the sound"),
        ("cut", "the caller spoke"),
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
    parts = [each.get_attribute("title") for each in cut_reply.locator(".latency .bar i").all()]
    assert "end of turn: 0.50 s" in parts and "TTS: 0.20 s" in parts

    assert page.locator("dd").all_inner_texts() == ["0:24", "3", "1", "1", "1", "0.90 s"]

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
        "options": {"tts_text.filter": False},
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


SIZES = [(1280, 720), (1400, 900), (390, 844), (844, 340), (667, 320)]
ASKS = {"user": [says(0.5, "Hello there.")]}
LONG_WAITS = {
    "tools: 6.00 s": {
        "agents": {"Billing": {"greeting": "Billing here."}},
        "reply": [{"calls": [{"name": "pass_on"}], "duration": 0.6}],
        "tool": [{"name": "pass_on", "handoff": "Billing", "delay": 5.7}],
    },
    "errors: 6.00 s": {"reply": [{"error": "fatal", "ttft": 6.3, "duration": 6.3}]},
}


def is_in_view(locator):
    """Its middle is in the window, and nothing covers it."""
    return locator.evaluate(
        """e => { const r = e.getBoundingClientRect();
        return e.contains(document.elementFromPoint(r.x + r.width / 2, r.y + r.height / 2)) }"""
    )


def test_a_wait_is_shown_across_a_handoff_and_before_the_apology(tmp_path, no_audio, open_page):
    for part, tables in LONG_WAITS.items():
        record({**ASKS, **tables}, tmp_path)
        page = open_page(tmp_path / "report.html")
        page.locator(".latency summary").press("Enter")
        shown = [each.inner_text() for each in page.locator(".latency > span").all()]
        assert shown == ["end of turn: 0.50 s", part, "TTS: 0.20 s"]
        assert (
            page.inner_text(".latency summary") == page.locator("dd").last.inner_text() == "6.70 s"
        )
    assert page.locator("#legend span").all_inner_texts() == list(LATENCY_PARTS.values())


def test_a_stall_is_not_drawn_as_speech(tmp_path, no_audio, open_page):
    stalls = {
        "3.0 s, waiting for the LLM's next words": {"llm": StallingLLM(), "tts": StreamingTTS()},
        "2.1 s, waiting for the TTS's audio": {"tts": StreamingTTS(0.1, 3)},
    }
    for text, providers in stalls.items():
        scenario = {
            **ASKS,
            "options": {"preemptive_generation.enabled": False},
            "reply": [{"text": "This is the first sentence. This is the second."}],
        }
        record(scenario, tmp_path, providers=providers)
        page = open_page(tmp_path / "report.html")
        assert page.inner_text("li.stalled p") == f"The agent falls silent for {text}"
        boxes = page.locator(".lane").last.locator("div")
        drawn = boxes.evaluate_all(
            "all => all.map(e => [e.className, +e.style.getPropertyValue('--d')])"
        )
        assert [name for name, _ in drawn] == ["agent", "stalled", "agent"]
        assert [length for _, length in drawn] == pytest.approx([1, float(text[:3]), 1], abs=0.06)


def test_a_reason_gives_the_options_value_and_no_code(tmp_path, no_audio, open_page):
    record(BARGE_IN, tmp_path, options={"interruption.min_duration": 0.4})
    page = open_page(tmp_path / "report.html")
    said = "The agent pauses: the caller made a sound for 0.4 s (interruption.min_duration)"
    assert page.inner_text("li.pause p") == page.get_attribute(".lane .paused", "title") == said
    assert "_" not in page.inner_text("ol").replace("interruption.min_duration", "")


def test_the_address_holds_the_moment(busy_call, open_page):
    path = busy_call.path.with_name("report.html")
    page = open_page(path)
    page.click("li.cut button")
    now, moment = page.inner_text("#now"), "#" + page.url.partition("#")[2]
    assert moment == f"#{page.inner_text('li.cut button')}"
    for size in SIZES:
        page = open_page(path, moment, size)
        assert page.inner_text("#now") == now
        assert is_in_view(page.locator("audio")) and is_in_view(page.locator("li.cut p")), size
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), size
    for typed, time in {
        "13s": 13,
        "0m 14s": 14,
        "12,5": 12.5,
        " 0:13.5 s": 13.5,
        "x": 13.5,
    }.items():
        page.fill("input", typed)
        page.press("input", "Enter")
        assert page.url.endswith(f"#0:{time:.2f}")
    assert "Type a time" in page.inner_text("#now")


def test_a_failed_tool_says_so_and_details_need_no_mouse(tmp_path, no_audio, open_page):
    scenario = {
        **ASKS,
        "agent": {"instructions": "Be <b>kind</b>."},
        "reply": [{"on": "Hello*", "calls": [{"name": name} for name in "abc"]}],
        "tool": [
            {"name": "a", "error": "No such order."},
            {"name": "b", "delay": 9, "timeout": 2},
            {"name": "c", "returns": "It has left.", "delay": 1},
        ],
    }
    record(scenario, tmp_path)
    page = open_page(tmp_path / "report.html", size=(390, 844))
    assert page.locator("li.failed p").all_inner_texts() == [
        "a fails after 0.00 s: No such order.",
        "b times out after 2.00 s",
    ]
    for row, text in (
        ("li.tool:not(.failed)", "Output: It has left."),
        ("li.setup", "<b>kind</b>"),
    ):
        assert text not in page.inner_text(row)
        page.locator(f"{row} summary").press("Enter")
        assert text in page.inner_text(row)
    page.locator(".lane .failed").first.press("ArrowRight")
    assert page.inner_text("#now span") == "b times out after 2.00 s"


def test_a_cut_counts_every_segment(tmp_path, no_audio, open_page):
    record(
        {**BARGE_IN, "reply": [{"text": ["One two.", "Three four five six."], "times": 1}]},
        tmp_path,
    )
    assert "cut off after 1.60 s" in open_page(tmp_path / "report.html").inner_text("li.cut")
