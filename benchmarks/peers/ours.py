"""Run one size of the benchmark on trio-agent, and print the result as JSON."""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np
import trio
import workload as w
from meter import Call, Trial, now, pin

from trio_agent import (
    LLM,
    STT,
    Agent,
    AudioFrame,
    Graph,
    PushTransport,
    SentenceTTS,
    SpeechEnded,
    Transcript,
    open_runtime,
    open_session,
)
from trio_agent.actors.core.runtime import tuned_collector
from trio_agent.providers.energy import EnergyVAD

OPTIONS = {
    "turn_detection": "vad",
    "endpointing.min_delay": 0.0,
    "interruption.mode": "vad",
    "interruption.min_duration": w.MIN_INTERRUPTION,
    "interruption.resume_false_interruption": False,
    "preemptive_generation.enabled": False,
    "user_away_timeout": False,
}


class ReadingSTT(STT):
    def __init__(self, call: Call) -> None:
        self._call = call

    async def transcribe(self, audio, transcripts, language):
        async for item in audio:
            if isinstance(item, AudioFrame) and self._call.stt_read(len(item.samples)):
                await transcripts.send(Transcript(w.QUESTION))


class FixedLLM(LLM):
    async def generate(self, request, chunks):
        for token in w.TOKENS:
            await chunks.send(token)


class HummingTTS(SentenceTTS):
    async def speak(self, sentence, chunks, language):
        for pcm in w.answer_chunks():
            await chunks.send(AudioFrame(np.frombuffer(pcm, np.int16), w.RATE_OUT))


class TimedVAD(EnergyVAD):
    def __init__(self, call: Call) -> None:
        super().__init__(threshold=w.LOUD, min_silence=w.SILENCE)
        self._call = call

    async def detect(self, audio, events):
        await super().detect(audio, _TimedEvents(self._call, events))


class _TimedEvents:
    def __init__(self, call: Call, events) -> None:
        self._call, self._events = call, events

    async def send(self, event) -> None:
        if isinstance(event, SpeechEnded):
            self._call.turn_ended()
        await self._events.send(event)


class Line(PushTransport):
    sample_rate, lead = w.RATE_OUT, w.LEAD

    def __init__(self, call: Call) -> None:
        self._call = call
        super().__init__()

    def deliver(self, number: int) -> None:
        samples = np.frombuffer(self._call.frame(number), np.int16)
        self.push(AudioFrame(samples, w.RATE_IN))

    def play(self, frame):
        self._call.play(frame.duration)


def shared_graph(vad: str) -> Graph:
    detector = False
    if vad == "silero":
        from trio_agent.providers.local import SileroVAD

        detector = SileroVAD(min_speech=w.MIN_SPEECH, min_silence=w.SILENCE)
    stages = {"stt": False, "turn_model": False, "overlap": False}
    return Graph(vad=detector, llm=FixedLLM(), tts=HummingTTS(), options=OPTIONS, **stages)


def graph_for(call: Call, shared: Graph) -> Graph:
    vad = {} if shared.providers["vad"] else {"vad": TimedVAD(call)}
    return shared.with_providers(stt=ReadingSTT(call), **vad)


async def in_process(args: argparse.Namespace) -> None:
    async def answer(line: Line, graph: Graph, task_status) -> None:
        async with open_session(Agent(w.INSTRUCTIONS), line, graph, runtime=runtime) as session:
            task_status.started()
            await session.wait_closed()

    shared = shared_graph(args.vad)
    async with open_runtime() as runtime, trio.open_nursery() as nursery:
        await shared.prepare(runtime)
        trial = Trial(args)
        lines = [Line(call) for call in trial.calls]
        for call, line in zip(trial.calls, lines, strict=True):
            await nursery.start(answer, line, graph_for(call, shared))
        for due, number, indexes in trial.ticks():
            await trio.sleep(max(0.0, due - now()))
            for index in indexes:
                lines[index].deliver(number)
        trial.finish()


async def over_websockets(args: argparse.Namespace) -> None:
    from trio_agent.server import Limits, Settings, open_server

    async def handle(incoming) -> None:
        call = trial.calls[int(incoming.params["index"])]
        await incoming.answer(Agent(w.INSTRUCTIONS), graph_for(call, shared))

    shared = shared_graph(args.vad)
    limits = Limits(max_load=None, max_calls=args.calls)
    settings = Settings(token=None, twilio=None, limits=limits)
    async with open_server(handle, shared, host="127.0.0.1", port=0, settings=settings) as server:
        trial = Trial(args)
        await trio.to_thread.run_sync(trial.serve_callers, server.port)


if __name__ == "__main__":
    arguments = w.trial_parser(__doc__).parse_args()
    if arguments.voice == w.VOICE and not w.VOICE.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("prepare.py")], check=True)
    pin(arguments.core)
    # As `trio-agent serve` does.
    with tuned_collector():
        trio.run(over_websockets if arguments.websockets else in_process, arguments)
