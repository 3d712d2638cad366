"""Run one size of the benchmark on trio-agent, and print the result as JSON."""

import argparse
import json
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
    def __init__(self, call: Call, waits_for_mark: bool) -> None:
        self._call, self._waits_for_mark = call, waits_for_mark

    async def transcribe(self, audio, transcripts, language):
        async for item in audio:
            if isinstance(item, AudioFrame) and self._call.stt_read(self._count(item.samples)):
                await transcripts.send(Transcript(w.QUESTION))

    def _count(self, samples) -> int:
        """The server makes up silence until a caller starts, so callers mark their first sample."""
        if not self._waits_for_mark:
            return len(samples)
        marked = np.flatnonzero(samples)
        self._waits_for_mark = not len(marked)
        return len(samples) - int(marked[0]) if len(marked) else 0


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


def graph_for(call: Call, shared: Graph, *, over_socket: bool = False) -> Graph:
    vad = {} if shared.providers["vad"] else {"vad": TimedVAD(call)}
    return shared.with_providers(stt=ReadingSTT(call, over_socket), **vad)


async def in_process(args: argparse.Namespace) -> None:
    async def answer(line: Line, graph: Graph, task_status) -> None:
        async with open_session(Agent(w.INSTRUCTIONS), line, graph, runtime=runtime) as session:
            task_status.started()
            await session.wait_closed()

    shared = shared_graph(args.vad)
    async with open_runtime(tune_gc=True) as runtime, trio.open_nursery() as nursery:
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
    """The callers are in another process. They judge the output, and this one the input."""
    from trio_agent.server import Limits, Settings, open_server

    async def handle(incoming) -> None:
        call = trial.calls[int(incoming.params["index"])]
        await incoming.answer(Agent(w.INSTRUCTIONS), graph_for(call, shared, over_socket=True))

    shared = shared_graph(args.vad)
    limits = Limits(max_load=None, max_calls=args.calls)
    settings = Settings(token=None, twilio=None, limits=limits)
    async with open_server(handle, shared, host="127.0.0.1", port=0, settings=settings) as server:
        trial = Trial(args)
        script = Path(__file__).with_name("socket_callers.py")
        command = [sys.executable, script, *sys.argv[1:], "--port", str(server.port)]
        callers = await trio.lowlevel.open_process(command, stdout=subprocess.PIPE)
        unread = bytearray()
        trial.begin(await _read_json(callers.stdout, unread))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_mark_after_warm_up, trial)
            spoken = await _read_json(callers.stdout, unread)
            trial.finish(trial.cost() | trial.heard() | spoken)


async def _mark_after_warm_up(trial: Trial) -> None:
    await trio.sleep(max(0.0, trial.measured_from - now()))
    trial.mark()


async def _read_json(stream: trio.abc.ReceiveStream, unread: bytearray):
    while b"\n" not in unread:
        if not (data := await stream.receive_some()):
            raise RuntimeError("the load generator stopped without a result")
        unread += data
    line, _, unread[:] = unread.partition(b"\n")
    return json.loads(line)


def parser() -> argparse.ArgumentParser:
    parser = w.trial_parser(__doc__)
    parser.add_argument("--websockets", action="store_true", help="through the server, on loopback")
    parser.add_argument("--callers-core", type=int, help="pin their load generator to this core")
    return parser


if __name__ == "__main__":
    arguments = parser().parse_args()
    if arguments.voice == w.VOICE and not w.VOICE.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("prepare.py")], check=True)
    pin(arguments.core)
    trio.run(over_websockets if arguments.websockets else in_process, arguments)
