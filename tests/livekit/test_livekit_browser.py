"""`livekit-client` in Chromium. The browser has the main thread, and Trio another."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import trio
from livekit_kit import (
    COUNTING,
    PATIENCE,
    Answering,
    open_project,
    said,
    scripted_graph,
    with_next_word,
)

FLAGS = [
    "--autoplay-policy=no-user-gesture-required",
    # Otherwise it names its addresses by multicast DNS.
    "--disable-features=WebRtcHideLocalIpsWithMdns",
]


@contextmanager
def serving(handler, graph):
    ready, done = Future(), threading.Event()

    async def serve():
        async with open_project() as project, project.serve(handler, graph) as server:
            ready.set_result((project, server))
            await trio.to_thread.run_sync(done.wait)

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(trio.run, serve)
        try:
            yield ready.result(PATIENCE)
        finally:
            done.set()
            running.result()


def test_the_stock_client_talks_barges_in_and_types(launch_chromium, client_bundle):
    def until(condition):
        page.wait_for_function(condition, timeout=PATIENCE * 1000, polling=50)

    replies = {"count": COUNTING, "please stop": "Stopped.", "typed": "Read."}
    handler, graph = Answering(), scripted_graph(replies, says=["count", "please stop"])
    page = launch_chromium(*FLAGS).new_page()
    with serving(handler, graph) as (project, server):
        page.goto(f"{server.url}/healthz")
        page.add_script_tag(path=client_bundle("livekit"))
        page.add_script_tag(path=Path(__file__).with_name("livekit_page.js"))
        page.evaluate("join", {"url": project.url, "token": project.token()})
        until("seen.states.includes('listening')")
        page.evaluate("say(1.5)")
        until("seen.loud > 20")
        page.evaluate("say(1.5)")
        until("seen.streams.length === 4 && !seen.isLoud")
        page.evaluate("room.localParticipant.sendText('typed', { topic: 'lk.chat' })")
        until("seen.streams.length === 5 && Object.keys(seen.segments).length === 5")
        seen = page.evaluate("seen")
        page.evaluate("room.disconnect()")

    history = said(handler.sessions[0])
    cut = history[1][1]
    assert [text for _, text in history] == [
        "count",
        cut,
        "please stop",
        "Stopped.",
        "typed",
        "Read.",
    ]
    assert COUNTING.startswith(cut) and len(cut.split()) < 20
    assert sorted(seen["streams"]) == sorted(seen["segments"].values())
    assert sorted(seen["streams"]) in [
        sorted([role, shown if text == cut else text] for role, text in history if text != "typed")
        for shown in with_next_word(cut)
    ]
    assert "speaking" in seen["states"]
