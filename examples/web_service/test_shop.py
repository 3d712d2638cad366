"""The shop under a real uvicorn."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

GRAPH = """
vad = "energy"
stt = { use = "scripted", says = ["one thousand and one"] }
tts = { use = "scripted", seconds_per_word = 0.05 }
llm = false
turn_model = false
overlap = false
"""
# 20 ms each, at 16 kHz.
SILENCE, SOUND = bytes(640), (b"\x00\x20" * 32 + b"\x00\xe0" * 32) * 5


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "graph.toml").write_text(GRAPH)
    env = {key: value for key, value in os.environ.items() if key != "TRIO_AGENT_TOKEN"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(listener.fileno())],
            cwd=Path(__file__).parent,
            env=env | {"SHOP_GRAPH": str(tmp_path / "graph.toml")},
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            yield client
        server.terminate()
        server.wait(30)
    finally:
        server.kill()


def test_the_other_routes_answer_all_through_a_call(shop):
    assert shop.get("/orders/9999").status_code == 404
    # On a busy machine, a server that has just started may turn calls away for a moment.
    assert any(shop.get("/voice/readyz").is_success or time.sleep(0.1) for _ in range(300))
    said, audio = [], bytearray()

    def listen(until):
        """The web route is asked after every message of the call."""
        while not said or until not in said[-1]:
            message = call.recv(30)
            assert shop.get("/orders/1002").json() == {"status": "being packed"}
            if isinstance(message, bytes):
                audio.extend(message)
            elif (item := json.loads(message).get("item")) and item["role"] == "assistant":
                said.append(item["text"])

    with connect(f"ws://127.0.0.1:{shop.base_url.port}/voice/ws", proxy=None) as call:
        listen("order number?")
        for frame in [SOUND] * 25 + [SILENCE] * 25:
            call.send(frame)
            time.sleep(0.02)
        listen("Is that right?")
        call.send(json.dumps({"type": "text", "text": "Yes."}))
        listen("another order?")
        call.send(json.dumps({"type": "text", "text": "No, thanks."}))
        listen("Goodbye.")
        last = [json.loads(message) for message in call if isinstance(message, str)][-1]
    assert said[2] == "That order is on its way."
    assert len(audio) / 32000 == pytest.approx(0.05 * len(" ".join(said).split()), abs=0.05)
    assert (last["type"], last["reason"]) == ("close", "done")
