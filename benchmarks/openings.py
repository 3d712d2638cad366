"""Measures who-answered on synthetic openings, with the default local VAD, STT and voice.

    python benchmarks/openings.py FOLDER [--set tune] [--count 240]

Each opening is played into a real session. Idle time is skipped, and each model takes the processor
time that it needs on one thread. Audio and results stay in FOLDER, so a run that was stopped goes
on where it was.
"""

import argparse
import json
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np
import openings_audio
import soundfile
import trio

from trio_agent import Agent, AudioFrame, Graph, HangUp, SkippingClock, Transport, open_session
from trio_agent.actors.core.runtime import open_runtime

_FRAME = 160
_ONE_THREAD = {"use": "local", "threads": 1}


class ProcessorClock(SkippingClock):
    """Work takes its processor time, so that other programs on the machine change nothing."""

    def current_time(self):
        since = self._running_since
        return self._now + (0.0 if since is None else time.process_time() - since)

    def _set(self, now, *, running):
        self._now, self._running_since = now, time.process_time() if running else None


class Opening(Transport):
    keeps_time = outbound = True
    sample_rate = openings_audio.RATE

    def __init__(self, path):
        self._samples, self._at = soundfile.read(path, dtype="int16")[0], 0

    @asynccontextmanager
    async def open(self, call):
        self._call = call
        yield self

    async def receive(self):
        samples = self._samples[self._at : self._at + _FRAME]
        frame = AudioFrame(samples, self.sample_rate, self._at / self.sample_rate)
        self._at += _FRAME
        await trio.sleep_until(self._call.deadline(frame.end))
        return frame if len(samples) else HangUp()


async def play(paths):
    graph = Graph(stt=_ONE_THREAD, tts=_ONE_THREAD, llm=False, turn_model=False, overlap=False)
    async with open_runtime() as runtime:
        for path in paths:
            facts = json.loads(path.read_text())
            if "verdicts" in facts:
                continue
            agent = Agent(greeting="Hello, this is Acme.", voicemail="Please call Acme back.")
            opening = Opening(path.with_suffix(".wav"))
            async with open_session(agent, opening, graph, runtime=runtime) as session:
                events = [event async for event in session.events()]
            facts["verdicts"] = [each.who for each in events if each.type == "answered_by"]
            facts["spoke_at"] = [each.t for each in events if each.type == "playback_started"]
            heard = [each for each in events if each.type == "user_input_transcribed"]
            facts["heard"] = [each.transcript for each in heard if each.is_final]
            path.write_text(json.dumps(facts))


def report(calls):
    def first(call):
        return (call["verdicts"] or ["no verdict"])[0]

    def spread(times):
        low, middle, high = np.percentile(times or [np.nan], [0, 50, 100])
        return f"{low:.2f} to {high:.2f} s, median {middle:.2f} ({len(times)} calls)"

    for kind in ("hello", "human", "machine", "menu", "screening"):
        print(kind, dict(Counter(first(call) for call in calls if call["kind"] == kind)))
    people = [call for call in calls if call["kind"] in ("hello", "human")]
    machines = [call for call in calls if call["kind"] == "machine"]
    wronged = sum("machine" in call["verdicts"] for call in people)
    missed = sum(first(call) != "machine" for call in machines)
    never = sum("machine" not in call["verdicts"] for call in machines)
    print(f"people ever taken for machines: {wronged} of {len(people)}")
    print(f"machines not known at first: {missed} of {len(machines)}; never known: {never}")
    hellos = [call for call in people if call["kind"] == "hello"]
    waits = [[*call["spoke_at"], np.inf][0] - call["speech_end"] for call in hellos]
    print("from the end of a hello to the greeting:", spread(waits))
    beeped = [
        c for c in machines if "beep_end" in c and "machine" in c["verdicts"] and c["spoke_at"]
    ]
    waits = [call["spoke_at"][-1] - call["beep_end"] for call in beeped]
    print("from the end of a beep to the message:", spread(waits))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=["test", "tune"], default="test")
    parser.add_argument("--count", type=int, default=240)
    args = parser.parse_args()
    folder = args.folder / f"{args.set}-{args.count}"
    openings_audio.make(folder, args.set, args.count)
    paths = sorted(folder.glob("*.json"))
    trio.run(play, paths, clock=ProcessorClock())
    report([json.loads(path.read_text()) for path in paths])


if __name__ == "__main__":
    main()
