"""One trial over direct WebRTC. This process is the callers, and prints the result as JSON.

Times are taken as packets reach the caller, so no player's buffer is in them.
`--framework socket` gives the same figures for our WebSocket.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import aiortc
import av
import httpx
import numpy as np
import workload as w
from frameworks import PIPECAT
from meter import Call, Trial, now, pin

from trio_agent.server._protocols.webrtc.opus import Decoder, Encoder

HERE = Path(__file__).parent
JITTER_BUFFER_MS = 60
"""A trial holds if 99% of the agent's packets are less late than this."""


class Microphone(aiortc.MediaStreamTrack):
    """Gives encoded packets, which costs the callers' core little."""

    kind = "audio"

    def __init__(self, trial: Trial, call: Call) -> None:
        super().__init__()
        self._trial, self._call, self._encoder = trial, call, Encoder(w.RATE_IN)
        self._sent, self._number = 0, call.first_tick

    async def recv(self) -> av.Packet:
        due = self._trial.origin + (self._number + 1 + self._call.phase / w.PHASES) * w.FRAME
        if due - now() > 1.5 * w.FRAME:
            await asyncio.sleep(w.FRAME - now() % w.FRAME)
            pcm = self._trial.sounds.frame(w.TALK + self._sent)
        else:
            await asyncio.sleep(due - now())
            pcm, self._number = self._call.frame(self._number), self._number + 1
        packet = av.Packet(self._encoder.encode(np.frombuffer(pcm, "<i2")))
        packet.pts, packet.time_base = self._sent * 960, Fraction(1, 48000)
        self._sent += 1
        return packet


async def dial(trial: Trial, index: int, port: int) -> aiortc.RTCPeerConnection:
    call, decoder = trial.calls[index], Decoder(w.RATE_IN)

    async def hear(packet, arrival_time_ms) -> None:
        samples = np.frombuffer(decoder.decode(packet.payload), "<i2")
        if len(samples) and samples.max() > 2000:
            call.play(len(samples) / w.RATE_IN)

    async def keep_alive() -> None:
        channel.send(
            json.dumps({"label": "rtvi-ai", "type": "client-ready", "id": "1", "data": {}})
        )
        opened.set()
        while channel.readyState == "open":
            channel.send(f"ping: {now()}")
            await asyncio.sleep(1)

    connection, opened = aiortc.RTCPeerConnection(aiortc.RTCConfiguration([])), asyncio.Event()
    connection.addTransceiver(Microphone(trial, call)).receiver._handle_rtp_packet = hear
    channel = connection.createDataChannel("chat")
    channel.on("open", keep_alive)
    await connection.setLocalDescription()
    offer = {"sdp": connection.localDescription.sdp, "type": "offer"}
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        answer = await client.post(f"http://127.0.0.1:{port}/api/offer?index={index}", json=offer)
    sdp = answer.raise_for_status().json()["sdp"]
    await connection.setRemoteDescription(aiortc.RTCSessionDescription(sdp, "answer"))
    await asyncio.wait_for(opened.wait(), 30)
    return connection


def usage(pid: int) -> tuple[float, float]:
    """Processor seconds so far, and resident megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def converse(args: argparse.Namespace, server: subprocess.Popen) -> dict:
    trial, port = Trial(args), int(server.stdout.readline())
    _, memory_before = usage(server.pid)
    connections = [await dial(trial, index, port) for index in range(args.calls)]
    trial.begin(now() + 3.0)
    print(trial.origin, file=server.stdin, flush=True)
    await asyncio.sleep(trial.measured_from - now())
    (cpu_before, _), began = usage(server.pid), now()
    await asyncio.sleep(args.seconds)
    (cpu, memory), seconds, spoken = usage(server.pid), now() - began, trial.spoken()
    is_whole = bool(spoken["turns"]) and set(spoken["turns"]) <= {"begun", "whole", "cut"}
    is_whole &= all(each.connectionState == "connected" for each in connections)
    return spoken | {
        "calls": args.calls,
        "holds": is_whole and spoken["output"]["p99_ms"] < JITTER_BUFFER_MS,
        "cpu_ms": 1000 * (cpu - cpu_before) / seconds / args.calls,
        "memory_mb": (memory - memory_before) / args.calls,
    }


def over_socket(args: argparse.Namespace, flags: list[str]) -> dict:
    cores = [] if args.callers_core is None else ["--callers-core", str(args.callers_core)]
    command = [sys.executable, HERE / "ours.py", "--websockets", *flags, *cores]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return result | {"memory_mb": result["memory_mb"] / args.calls}


def main() -> None:
    parser = w.trial_parser(__doc__)
    parser.add_argument("--framework", choices=["ours", "pipecat", "socket"], default="ours")
    parser.set_defaults(vad="silero", noise=True)
    args = parser.parse_args()
    flags = ["--calls", args.calls, "--seconds", args.seconds, "--vad", args.vad, "--noise"]
    flags += ["--voice", args.voice, *([] if args.core is None else ["--core", args.core])]
    flags = [str(each) for each in flags]
    if args.framework == "socket":
        return print(json.dumps(over_socket(args, flags)))
    python = PIPECAT.python if args.framework == "pipecat" else sys.executable
    command = [python, HERE / "over_webrtc_agent.py", "--framework", args.framework, *flags]
    server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    try:
        pin(args.callers_core)
        result = asyncio.new_event_loop().run_until_complete(converse(args, server))
        print(json.dumps(result), flush=True)
        code = 0
    except Exception:
        sys.excepthook(*sys.exc_info())
        code = 1
    finally:
        server.kill()
        server.wait()
    os._exit(code)  # aiortc's decoder threads would keep the process alive.


if __name__ == "__main__":
    main()
