"""From a caller's first sound to the agent's silence, in Chromium, over WebRTC and the WebSocket.

python benchmarks/barge_in.py --barge-ins 20

Both ends are read from the call page's own level meter, every 40 ms, so the time includes the
browser's capture, its jitter buffer and its player. It needs chromium and the dev extra.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
import soundfile
import trio
from playwright.sync_api import sync_playwright

from trio_agent import AudioFrame, Graph, SentenceTTS
from trio_agent.providers.scripted import ScriptedLLM, ScriptedSTT
from trio_agent.server import Limits, Settings, open_server

RATE, CYCLE, SPOKEN = 24000, 3.53, 0.9
"""The cycle is no multiple of a packet or of the meter's step, so their phases average out."""
MEASURE = """async (count) => {
  const { Call } = await import("./static/call.js");
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  const raw = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  navigator.mediaDevices.getUserMedia = () => open({ audio: raw });
  const times = [];
  let began = null, wasLoud = false;
  return new Promise((resolve, reject) => {
    const call = new Call({ event() {}, notice: reject, ended: reject, levels({ user, agent }) {
      if (user > 0.05 && !wasLoud && agent > 0.05) began = performance.now();
      wasLoud = user > 0.05;
      if (began === null || agent > 0.02) return;
      times.push(performance.now() - began);
      began = null;
      if (times.length === count) resolve(times), call.hangUp();
    } });
    call.open({ microphone: true });
  });
}"""
FLAGS = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --autoplay-policy=no-user-gesture-required "
    "--use-fake-ui-for-media-stream --use-fake-device-for-media-stream"
)


def hum(seconds: float, pitch: float) -> np.ndarray:
    return 0.3 * np.sin(2 * np.pi * pitch * np.arange(round(seconds * RATE)) / RATE)


class HummingTTS(SentenceTTS):
    async def speak(self, sentence, chunks, language):
        await chunks.send(AudioFrame.from_floats(hum(10, 330), RATE))


def measure(url: str, count: int) -> dict[str, list[float]]:
    times = {}
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        sound = Path(folder) / "caller.wav"
        soundfile.write(sound, np.concatenate([hum(CYCLE - SPOKEN, 0), hum(SPOKEN, 220)]), RATE)
        flags = [*FLAGS.split(), f"--use-file-for-fake-audio-capture={sound}"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        for kind in ("websocket", "webrtc"):
            page = browser.new_page()
            page.goto(f"{url}/#transport={kind}")
            times[kind] = page.evaluate(MEASURE, count)
            page.close()
    return times


async def main(count: int) -> None:
    kinds = []

    async def handle(call) -> None:
        kinds.append(call.kind)
        await call.answer()

    graph = Graph(
        vad="energy",
        stt=ScriptedSTT(says=["wait a moment"] * (3 * count + 10)),
        llm=ScriptedLLM(replies=[{"on": "*", "text": "Here is a long answer."}]),
        tts=HummingTTS(),
        turn_model=False,
        overlap=False,
    )
    settings = Settings(token=None, ice_servers=(), limits=Limits(max_load=None))
    async with open_server(handle, graph, port=0, settings=settings) as server:
        times = await trio.to_thread.run_sync(measure, server.url, count)
    if kinds != list(times):
        raise SystemExit(f"the page made these calls: {kinds}")
    result = {
        kind: {"mean_ms": round(statistics.mean(ms)), "range_ms": [round(min(ms)), round(max(ms))]}
        for kind, ms in times.items()
    }
    later = result["webrtc"]["mean_ms"] - result["websocket"]["mean_ms"]
    print(json.dumps(result | {"barge_ins": count, "webrtc_later_by_ms": later}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--barge-ins", type=int, default=10, help="over each transport")
    arguments = parser.parse_args()
    if arguments.barge_ins < 1:
        parser.error("--barge-ins must be 1 or more")
    trio.run(main, arguments.barge_ins)
