"""Pipecat's own client, unchanged, in Chromium."""

import runpy
from pathlib import Path

import pytest
from browser_kit import MENU, SAYS, microphone_flags, open_page, server_in_a_thread
from server_kit import texts

from trio_agent import Agent
from trio_agent.server import sign_token

pytest.importorskip("aiortc")
SECRET = "a secret of at least thirty-two bytes"

# The default media manager loads a script from Daily, which a test cannot reach.
CLIENT = """() => {
  window.seen = {};
  const keep = (name) => [name, (data) => (seen[name] ??= []).push(data ?? null)];
  const names = ["onUserTranscript", "onBotOutput", "onBotTtsText", "onBotStartedSpeaking",
    "onBotStoppedSpeaking", "onUserStartedSpeaking", "onServerMessage", "onError"];
  const callbacks = Object.fromEntries(names.map(keep));
  callbacks.onTrackStarted = (track, who) => {
    if (!who?.local && track.kind === "audio")
      Object.assign(new Audio(), { srcObject: new MediaStream([track]) }).play();
  };
  const mediaManager = new Pipecat.WavMediaManager();
  const transport = new Pipecat.SmallWebRTCTransport({ mediaManager });
  window.client = new Pipecat.PipecatClient({ transport, enableMic: true, callbacks });
}"""
ENERGY = """async () => [...(await client.transport.pc.getStats()).values()]
  .find((each) => each.type === "inbound-rtp" && each.kind === "audio").totalAudioEnergy"""


def open_client(browser, server, bundle):
    page, _ = open_page(browser, server.url + "/healthz")
    page.set_default_timeout(45_000)
    page.add_script_tag(path=bundle)
    page.evaluate(CLIENT)
    return page


def test_a_spoken_call_with_a_barge_in(launch_chromium, client_bundle, tmp_path):
    parts = [(3.0, 1.6), (3.0, 0.8), (3.2, 1.5), (1.0, 0.0)]
    browser = launch_chromium(*microphone_flags(tmp_path / "caller.wav", *parts))
    with server_in_a_thread() as server:
        page = open_client(browser, server, client_bundle("pipecat"))
        ready = page.evaluate("client.connect({ webrtcRequestParams: { endpoint: '/api/offer' } })")
        page.wait_for_function("seen.onBotOutput?.some(({ text }) => text.includes('What name'))")
        energy, seen = page.evaluate(ENERGY), page.evaluate("seen")
        page.evaluate("client.disconnect()")
        _, session = server.sessions.get(timeout=30)
    assert ready["version"] == "2.1.0" and energy > 0.01 and "onError" not in seen
    assert [each["text"] for each in seen["onUserTranscript"] if each["final"]] == SAYS[::2]
    shown = [each["text"] for each in seen["onBotOutput"] if each["spoken_status"] == "new"]
    heard = texts(session.history)[1]
    assert MENU.startswith(heard) and heard != MENU and shown[0] == heard
    assert len(seen["onBotStartedSpeaking"]) >= 2 and len(seen["onUserStartedSpeaking"]) >= 3
    assert session.close_reason == "hang_up"


def test_start_text_keys_messages_and_a_reconnection(launch_chromium, client_bundle, tmp_path):
    calls, keys = [], []

    async def handle(call):
        calls.append(call)
        call.transport.send_server_message({"table": call.params["table"]})

        @call.transport.on_client_message
        async def reply(kind, data):
            if kind == "bye":
                call.session.close()
            return {"asked": kind, "sum": sum(data)}

        async with call.open_session(Agent(greeting="Welcome.")) as session:
            session.on("dtmf_received", lambda event: keys.append(event.digit))
            await session.wait_closed()

    browser = launch_chromium(*microphone_flags(tmp_path / "quiet.wav", (1.0, 0.0)))
    with server_in_a_thread(handler=handle, token=SECRET) as server:
        page = open_client(browser, server, client_bundle("pipecat"))
        page.evaluate(
            """(token) => client.startBotAndConnect({ endpoint: "/start",
              headers: new Headers({ authorization: `Bearer ${token}` }),
              requestData: { createDailyRoom: false, body: { table: 4 } } })""",
            sign_token(SECRET, claims={"user": "7"}),
        )
        page.wait_for_function("seen.onBotOutput")
        assert page.evaluate("client.sendClientRequest('add', [1, 2])") == {
            "asked": "add",
            "sum": 3,
        }
        for is_new in ("false", "true"):
            page.evaluate(f"client.transport.attemptReconnection({is_new})")
            page.wait_for_function("client.transport.dc.readyState === 'open'")
        page.evaluate("client.sendText('Hello again.')")
        page.wait_for_function("seen.onBotOutput.some(({ text }) => text.includes('tonight'))")
        page.evaluate("client.sendDTMF('4#')")
        for _ in range(300):  # A goodbye would overtake keys that wait behind audio.
            if len(keys) < 2:
                page.wait_for_timeout(100)
        page.evaluate("client.sendClientMessage('bye', [])")
        page.wait_for_function("client.transport.dc.readyState === 'closed'")
        seen = page.evaluate("seen")
    [call] = calls
    assert (call.claims, keys, seen["onServerMessage"]) == (
        {"user": "7"},
        ["4", "#"],
        [{"table": "4"}],
    )
    assert texts(call.session.history)[:2] == ["Welcome.", "Hello again."]


def test_the_example_bot_serves_a_frontend_on_another_origin(launch_chromium, client_bundle):
    bot = runpy.run_path(Path(__file__).parents[2] / "examples/from_pipecat/bot.py")["bot"]
    browser = launch_chromium(
        "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"
    )
    with (
        server_in_a_thread() as frontend,
        server_in_a_thread(handler=bot, origins=frontend.url) as server,
    ):
        page = open_client(browser, frontend, client_bundle("pipecat"))
        request = {"endpoint": f"{server.url}/api/offer", "requestData": {"name": "Ada"}}
        page.evaluate("(webrtcRequestParams) => client.connect({ webrtcRequestParams })", request)
        assert page.evaluate("client.sendClientRequest('hours')") == {"opens": "18:00"}
        page.wait_for_function("seen.onBotTtsText?.some(({ text }) => text === 'Ada,')")
